"""A file that holds sessions, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from hermes_tui.store.importing.fingerprints import Fingerprint
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.copying import SessionCopy


class Source(ABC):
    """It is only ever read. After `close` it can be read again."""

    # Whether it has its sessions from their start, as a store does. A transcript may be any part.
    has_whole_sessions = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mark = vacuum.change_mark(path)
        self.unread = ""  # what could not be read of it, as a sentence

    @property
    def has_changed(self) -> bool:
        return vacuum.change_mark(self.path) != self.mark

    async def leave_out_copies(self) -> None:  # noqa: B027 (only a store has any)
        """From then on, the rows that a reclaim would delete are not among its fingerprints."""

    @abstractmethod
    def session_ids(self) -> list[str]:
        """A parent comes before its children."""

    @abstractmethod
    def session(self, session_id: str) -> SessionCopy: ...

    @abstractmethod
    def sizes(self, session_id: str) -> dict[int, int]:
        """The bytes of each row, by id and in order. Much quicker than its fingerprint."""

    @abstractmethod
    def rows(self, session_id: str, row_ids: Sequence[int]) -> Iterator[Raw]: ...

    def count_messages(self, row_ids: Sequence[int]) -> int:
        return len(row_ids)

    def fingerprints(self, session_id: str, row_ids: Sequence[int]) -> list[Fingerprint]:
        return [Fingerprint.of(row) for row in self.rows(session_id, row_ids)]

    @abstractmethod
    def close(self) -> None: ...
