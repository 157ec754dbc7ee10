"""How a change to the store is described, so that the engine can carry it out safely."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.sqlite.connection import Connection


class Skip(NamedTuple):
    session_id: str
    reason: str
    bytes: int = 0


@dataclass
class Counts:
    """Subclass it with numbers and lists, each with a default, for what a job counts."""

    def add(self, more: Self) -> None:
        for name, amount in vars(more).items():
            total = getattr(self, name)
            total += amount  # a list grows in place
            setattr(self, name, total)


@dataclass
class SessionCounts(Counts):
    sessions: int = 0


@dataclass(frozen=True)
class Change:
    """What one short piece of work did. It counts once its transaction is committed."""

    rows: int = 0
    counts: Counts | None = None
    skipped: Sequence[Skip] = ()
    removed_ids: Sequence[int] = ()  # for the check that no other row of the session went
    work: int | None = None  # for the progress bar, where that is not `rows`
    # If so, the edit is not rechecked, where its own work would look like a change by Hermes.
    is_last: bool = False


# A generator that writes, and yields wherever the store is sound and a commit may come.
Changes = Callable[[Connection, UndoWriter], Iterator[Change]]


class Restored(NamedTuple):
    rows: int = 0
    passed_over: int = 0
    why: str = ""
    change: Change = Change()  # anything else to report


# Takes back one record of an undo file.
UndoHandler = Callable[[Connection, Record], Restored]


class InTheWayError(Exception):
    """Why a record cannot come back, nor any earlier one of its session.

    It is raised before any of the record is written.
    """
