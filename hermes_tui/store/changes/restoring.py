"""Take back the records that our files hold of one session."""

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
from hermes_tui.store.ours.saved_sessions import SavedRecord
from hermes_tui.store.ours.undo_file import UndoWriter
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
    records: Sequence[SavedRecord],
    handlers: Mapping[str, UndoHandler],
    later_job: str = "",
) -> Iterator[Change]:
    """`later_job` names the undo file of a later job on the session, which may be in the way."""
    session_id = records[0].entry.key
    obstacle = ""
    passed_over = Counter[str]()  # rows, by reason
    for record in records:
        if not obstacle:
            try:
                restored = handlers[record.entry.kind](conn, record.read())
            except InTheWayError as error:
                obstacle = str(error)
        if obstacle:
            restored = Restored(passed_over=record.entry.rows, why=obstacle)
        passed_over[restored.why] += restored.passed_over
        yield replace(restored.change, rows=restored.rows, work=1)

    counts = RestoreCounts(unrestored=passed_over.total())
    advice = ""
    if later_job and counts.unrestored:
        advice = f"; undo {later_job} first"
    else:
        counts.settled.append(session_id)
    if obstacle:
        counts.obstructed.append(session_id)
    skipped = [
        Skip(session_id, f"{counted(rows, 'row')} not restored: {why}{advice}")
        for why, rows in passed_over.items()
        if rows
    ]
    yield Change(counts=counts, skipped=skipped, is_last=True)
