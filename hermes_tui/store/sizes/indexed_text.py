"""Bytes of content and tool calls, split as the search indexes treat them."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from hermes_tui.store.sizes.amounts import Amounts


class Text(NamedTuple):
    spoken: int
    spoken_images: int
    tool: int
    tool_heads: int  # the part of `tool` within the indexed prefix
    tool_images: int

    @property
    def images(self) -> int:
        return self.spoken_images + self.tool_images


class TextBySession:
    def __init__(self) -> None:
        self.spoken, self.spoken_images = Amounts(), Amounts()
        self.tool, self.tool_heads, self.tool_images = Amounts(), Amounts(), Amounts()

    def add(self, session_id: str, size: int, head: int, *, tool: bool, image: bool) -> None:
        if tool and image:
            self.tool_images.add(session_id, size)
        elif image:
            self.spoken_images.add(session_id, size)
        elif tool:
            self.tool.add(session_id, size)
            self.tool_heads.add(session_id, head)
        else:
            self.spoken.add(session_id, size)

    def of(self, session_ids: Container[str]) -> Text:
        parts = self.spoken, self.spoken_images, self.tool, self.tool_heads, self.tool_images
        return Text(*(part.total_of(session_ids) for part in parts))

    def images(self) -> Counter[str]:
        return Counter(self.spoken_images) + Counter(self.tool_images)

    def by_session(self) -> Counter[str]:
        return Counter(self.spoken) + Counter(self.tool) + self.images()
