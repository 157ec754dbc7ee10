"""Find a text within one conversation."""

from collections.abc import Awaitable, Callable

from hermes_tui.store.reading.outline import Part
from hermes_tui.store.reading.spoken import Spoken

Read = Callable[[range], Awaitable[list[Spoken]]]  # gives the first few of these positions


async def next_with(needle: str, read: Read, count: int, start: int, direction: int) -> int | None:
    """The position of the next message that has `needle`. Past one end, it goes on at the other."""
    needle = needle.lower()
    stretches = [range(start, count), range(start)]
    if direction < 0:
        stretches = [range(start, -1, -1), range(count - 1, start, -1)]
    for unread in stretches:
        while unread:
            page = await read(unread)
            for position, message in zip(unread, page, strict=False):
                is_summary = message.entry.part is Part.COMPACTION
                if not is_summary and needle in message.all_words().lower():
                    return position
            unread = unread[len(page) :]
    return None
