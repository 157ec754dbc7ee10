"""What each prune or compaction of a session stored."""

from dataclasses import dataclass

from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.copies.facts import Kind
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading.conversation import LONGEST_STUB
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import format_bytes, format_time, usable_time

GENERATION_HEADINGS = ("After", "What it stored", "Changed", "Rows stored", "Bytes stored")


@dataclass
class Generation:
    """One prune or compaction, which stored messages again."""

    first_id: int
    written_at: float | None  # the timestamp of the last new message before it
    changed: int = 0
    rows: int = 0
    bytes: int = 0
    in_place: bool = True

    def cells(self) -> tuple[str, ...]:
        """A row under GENERATION_HEADINGS."""
        extent = "the changed rows" if self.in_place else "every message"
        return (
            format_time(self.written_at),
            extent,
            f"{self.changed:,}",
            f"{self.rows:,}",
            format_bytes(self.bytes),
        )


def generations_of(conn: Connection, copy_map: CopyMap) -> list[Generation]:
    """A generation is an unbroken run of rows whose timestamps were there before."""
    generations: list[Generation] = []
    current = None
    previous_position = -1
    newest_message = 0
    for at in sorted(range(len(copy_map.ids)), key=copy_map.ids.__getitem__):
        row_id = copy_map.ids[at]
        is_copy = copy_map.first_copies[at] != row_id
        is_stored_again = not copy_map.opens[at] and (is_copy or copy_map.kinds[at] == Kind.TOOL)
        if not is_stored_again:
            current = None
            newest_message = row_id
            continue
        # The map is in the order of time, and time runs back where the next generation starts.
        if current is None or at < previous_position:
            timestamp = conn.one("SELECT timestamp FROM messages WHERE id = ?", (newest_message,))
            current = Generation(row_id, usable_time(timestamp))
            generations.append(current)
        previous_position = at
        current.rows += 1
        current.bytes += copy_map.sizes[at]
        if not is_copy:
            current.changed += 1
        # An in-place prune adds only the archived full texts of the results that it shortened.
        if is_copy or copy_map.states[at] != State.ARCHIVED or copy_map.sizes[at] <= LONGEST_STUB:
            current.in_place = False
    return [run for run in generations if run.in_place or run.changed < run.rows]
