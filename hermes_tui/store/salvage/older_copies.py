"""What a rescue can fill its gaps from: older copies of the store, and our own files."""

import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hermes_tui.errors import StoreError
from hermes_tui.store.copies import mending, removal
from hermes_tui.store.ours.saved_sessions import SavedCopy, read_saved_sessions
from hermes_tui.store.ours.undo_file import PROMPT, SESSION, UndoInfo, UndoReader
from hermes_tui.store.salvage.losses import Spans
from hermes_tui.store.salvage.page_file import PageFile
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite.rows import Raw

# The rows of a table. Given rowids, it may leave the others out.
RowsOf = Callable[[str, Spans | None], Iterable[Raw]]


class OlderCopy(NamedTuple):
    name: str
    path: Path  # a store, a zip file with one, or a file of ours
    time: float
    saved_sessions: Sequence[SavedCopy] = ()  # only a file of ours has them


def our_copies(store: Path) -> list[OlderCopy]:
    """The files that hold sessions which were kept, or deleted and perhaps restored since."""
    by_file: dict[UndoInfo, list[SavedCopy]] = defaultdict(list)
    for session in read_saved_sessions(store).values():
        for copy in session.copies:
            by_file[copy.file].append(copy)
    return [
        OlderCopy(file.path.name, file.path, file.created, saved) for file, saved in by_file.items()
    ]


@contextmanager
def open_copy(copy: OlderCopy, like: PageFile, scratch: Path) -> Iterator[Remains]:
    """It is read page by page too, since it may be damaged as well."""
    with ExitStack() as files:
        path = copy.path
        if path.suffix == ".zip":
            files.callback(scratch.unlink, missing_ok=True)
            unzip(path, like.path.name, scratch)  # whatever comes out may do
            path = scratch
        yield Remains(PageFile(path, files, like.stop))


def unzip(archive_path: Path, member: str, target: Path) -> bool:
    """Returns whether the member came out whole."""
    try:
        with (
            zipfile.ZipFile(archive_path) as archive,
            archive.open(member) as packed,
            target.open("wb") as unpacked,
        ):
            shutil.copyfileobj(packed, unpacked)
    except (KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False
    return True


def rows_of_store(remains: Remains, name: str, wanted: Spans | None) -> Iterator[Raw]:
    table = remains.tables.get(name)
    if table is not None:
        for row in remains.rows(table, wanted):
            yield table.named(*row)


def rows_of_our_file(copy: OlderCopy, name: str, _wanted: Spans | None) -> Iterator[Raw]:
    if name == "system_prompts":
        reader = copy.saved_sessions[0].reader
        for entry in reader.index:
            if entry.kind == PROMPT:
                yield from reader.record(entry).rows
        return
    for saved in copy.saved_sessions:
        with suppress(StoreError):  # a damaged record costs only its own session
            if name == "sessions":
                yield from filter(None, [saved.session_row()])
            else:
                for record in saved.records:
                    yield from record.messages()


@dataclass
class OurChanges:
    """What our jobs have done, and an older copy must not take back."""

    deleted_sessions: set[str] = field(default_factory=set)
    # For each copy that a reclaim removed, the row that is equal to it.
    equal_rows: dict[int, int] = field(default_factory=dict)
    timestamps: dict[int, float] = field(default_factory=dict)  # that a reclaim gave, by row id

    @classmethod
    def read(cls, undo_files: Iterable[UndoInfo]) -> "OurChanges":
        changes = cls()
        for info in undo_files:
            if info.records and not info.undone:
                with suppress(StoreError):
                    changes._add(UndoReader(info.path))
        return changes

    def _add(self, reader: UndoReader) -> None:
        for entry in reader.index:
            if entry.kind == SESSION:
                self.deleted_sessions.add(entry.key)
            elif entry.kind == removal.KIND:
                self.equal_rows |= {row["id"]: row["_equal"] for row in reader.record(entry).rows}
            elif entry.kind == mending.KIND:
                self.timestamps |= {row["id"]: row["_mended"] for row in reader.record(entry).rows}
