"""Take back the records that an undo file holds of one session."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hermes_tui.store.changes.change import (
    Change,
    Counts,
    InTheWayError,
    Restored,
    Skip,
    UndoHandler,
)
from hermes_tui.store.ours.undo_file import Entry, UndoReader, UndoWriter
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import counted


@dataclass
class RestoreCounts(Counts):
    unrestored: int = 0  # rows
    settled: list[str] = field(default_factory=list)  # sessions with nothing left to try
    obstructed: list[str] = field(default_factory=list)  # sessions with something in the way


def restore_records(
    conn: Connection,
    _undo: UndoWriter,
    reader: UndoReader,
    entries: Sequence[Entry],
    handlers: Mapping[str, UndoHandler],
    undo_first: str = "",
) -> Iterator[Change]:
    """Backwards. `undo_first` names the undo file of a later job on this session, which may be what is in the way."""
    session_id, obstacle = entries[0].key, ""
    passed_over = Counter[str]()
    for entry in reversed(entries):
        restored = Restored(passed_over=entry.rows, why=obstacle)
        if not obstacle:
            try:
                restored = handlers[entry.kind](conn, reader.record(entry))
            except InTheWayError as error:
                obstacle = str(error)
                restored = restored._replace(why=obstacle)
        passed_over[restored.why] += restored.passed_over
        yield replace(restored.change, rows=restored.rows, work=1)
    waits = bool(undo_first and passed_over.total())
    advice = f"; undo {undo_first} first" if waits else ""
    reasons = [
        f"{counted(rows, 'row')} not restored: {why}{advice}"
        for why, rows in passed_over.items()
        if rows
    ]
    counts = RestoreCounts(
        unrestored=passed_over.total(),
        settled=[] if waits else [session_id],
        obstructed=[session_id] if obstacle else [],
    )
    yield Change(counts=counts, skipped=[Skip(session_id, reason) for reason in reasons])
