"""What each prune or compaction of a session stored."""

from dataclasses import dataclass

from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.copies.rule import Kind
from hermes_tui.store.hermes.features import State
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import format_bytes, format_time, usable_time

GENERATION_HEADINGS = ("After", "Commit", "Changed", "Rows stored", "Bytes stored")


@dataclass
class Generation:
    """One commit that stored messages again."""

    first_id: int
    written_at: float | None  # the timestamp of the last new message before it
    changed: int = 0
    rows: int = 0
    bytes: int = 0
    in_place: bool = True

    def cells(self) -> tuple[str, ...]:
        """A row under GENERATION_HEADINGS."""
        path = "in place" if self.in_place else "whole transcript"
        return (
            format_time(self.written_at),
            path,
            f"{self.changed:,}",
            f"{self.rows:,}",
            format_bytes(self.bytes),
        )


def generations_of(conn: Connection, copy_map: CopyMap) -> list[Generation]:
    """A commit shows as an unbroken run of rows whose timestamps were there before."""
    found: list[Generation] = []
    current, previous, newest = None, -1, 0
    for at in sorted(range(len(copy_map.ids)), key=copy_map.ids.__getitem__):
        row_id = copy_map.ids[at]
        copy = copy_map.leaders[at] != row_id
        if copy_map.opens[at] or not (copy or copy_map.kinds[at] == Kind.TOOL):
            current, newest = None, row_id
            continue
        if current is None or at < previous:  # time runs back where the next commit starts
            current = Generation(
                row_id,
                usable_time(conn.one("SELECT timestamp FROM messages WHERE id = ?", (newest,))),
            )
            found.append(current)
        previous = at
        current.changed += not copy
        current.rows += 1
        current.bytes += copy_map.sizes[at]
        current.in_place &= (
            not copy and copy_map.states[at] == State.ARCHIVED and copy_map.sizes[at] > 400
        )
    return [commit for commit in found if commit.in_place or commit.changed < commit.rows]
