"""What a rescue saved and what it lost, counted in the new store."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from hermes_tui.store.health import orphans
from hermes_tui.store.hermes.tables import LEDGERS
from hermes_tui.store.salvage import new_store
from hermes_tui.store.salvage.gap_filling import GapFiller
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import counted


@dataclass
class RescuedSession:
    id: str
    title: str | None
    saved: int
    sources: dict[str, int]  # rows, by where they came from
    missing: int | None  # None where nothing says how many rows there were


@dataclass
class Rescued:
    sessions: list[RescuedSession] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lost_session_rows: int = 0  # with their titles and usage
    damaged_tables: list[str] = field(default_factory=list)  # other than messages

    @property
    def rows(self) -> int:
        return sum(session.saved for session in self.sessions)

    def doubt_every_count(self) -> None:
        """Where no row was known to be missing, some may be all the same."""
        for session in self.sessions:
            if session.missing == 0:
                session.missing = None


def account(
    conn: Connection, remains: Remains, file_name: str, filler: GapFiller, refused: Counter[str]
) -> Rescued:
    """Give a session to the messages that have lost theirs, and then count.

    `remains` are from the file `file_name`. `refused` has the number of rows of each table that
    could be read, but broke one of its constraints.
    """
    rescued = Rescued(lost_session_rows=len(orphans.adopt(conn)))
    rescued.sessions = _sessions(conn, file_name, filler)
    rescued.damaged_tables = [
        table
        for table in remains.tables
        if table not in ("messages", "sessions", new_store.SEQUENCES)
        and (remains.losses[table].spans or refused[table])
    ]
    has_unread_sessions = refused["sessions"] or remains.has_unclaimed_rows("sessions")
    if has_unread_sessions or filler.lacks_sessions():
        rescued.damaged_tables.insert(0, "sessions")

    # Missing rows are counted from the indexes, and only where the table's tree is broken. A row
    # that was lost in any other way is in no count.
    may_have_unread = not filler.lost_messages.is_whole or remains.has_unclaimed_rows("messages")
    if may_have_unread or refused["messages"]:
        rescued.doubt_every_count()
    rescued.notes = list(_notes(rescued, remains, filler))
    return rescued


def _sessions(conn: Connection, file_name: str, filler: GapFiller) -> list[RescuedSession]:
    lost = filler.lost_messages
    unfilled = lost.entries.keys() - filler.filled.keys()
    # By session: how many rows are still missing, and how many each older copy has supplied.
    missing = Counter(lost.values_of(row_id).get("session_id") for row_id in sorted(unfilled))
    filled: dict[str, Counter[str]] = defaultdict(Counter)
    query = f"SELECT id, session_id FROM messages WHERE id {rows.IN_LIST}"
    for row_id, session_id in conn.all(query, [rows.listed(filler.filled)]):
        filled[session_id][filler.filled[row_id]] += 1

    sessions = []
    query = f"""SELECT CAST(id AS TEXT), CAST({conn.features.session_column("title")} AS TEXT),
                       (SELECT count(*) FROM messages WHERE session_id = s.id)
                FROM sessions s ORDER BY started_at"""
    for session_id, title, saved in conn.all(query):
        from_this_file = saved - filled[session_id].total()
        sources = Counter({file_name: from_this_file}) + filled[session_id]  # which drops a zero
        still_missing = missing.pop(session_id, 0)
        sessions.append(RescuedSession(session_id, title, saved, dict(sources), still_missing))
    for session_id, count in missing.items():  # nothing is left of these
        sessions.append(RescuedSession(str(session_id), None, 0, {}, count))
    return sessions


def _notes(rescued: Rescued, remains: Remains, filler: GapFiller) -> Iterator[str]:
    if rescued.lost_session_rows:
        yield (
            f"Sessions whose own row is lost got a new one, with the source “{orphans.SOURCE}”: "
            f"{rescued.lost_session_rows:,}."
        )
    if filler.doubtful_sessions:
        sessions = counted(len(filler.doubtful_sessions), "session")
        yield f"Left out, since you may have deleted them: {sessions} that only an older copy has."
    if remains.inferred:
        tables = " and ".join(remains.inferred)
        yield f"The definition of {tables} is lost. Its columns were told by their order."
    if rescued.damaged_tables:
        yield f"Rows may also be missing from {', '.join(rescued.damaged_tables)}."
    if new_store.has_damaged_ledger(remains):
        yield f"{', '.join(LEDGERS)} are left empty, so that Hermes does no finished work again."
