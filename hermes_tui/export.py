"""Write conversations out as Markdown or JSONL: without copies, and with pruned results in full."""

import asyncio
import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple, TextIO

from hermes_tui import new_files
from hermes_tui.errors import InputError, os_failure
from hermes_tui.progress import Progress
from hermes_tui.prune.tokens import calls_of
from hermes_tui.store.reading import conversation
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables.messages import Message
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import STRUCTURED, Image, images_in, one_line, printable, readable
from hermes_tui.units import counted, format_time, usable_time

FORMATS = ("md", "jsonl")
_SLICE = 1_000_000


def file_name(session: Session, format: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', session.id)[:100]}.{format}"


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """Never over an existing file, private like the store, and removed again unless it was written whole."""
    try:
        new_files.create_file(path)
    except FileExistsError:
        raise InputError(f"{path} already exists.", "Choose another name.") from None
    except OSError as error:
        raise os_failure(error) from None
    try:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            yield file
    except BaseException:
        path.unlink()
        raise


class Exported(NamedTuple):
    messages: int
    images: int
    warning: str

    def __str__(self) -> str:
        return counted(self.messages, "message") + f" and {counted(self.images, 'image')}" * bool(
            self.images
        )


class _ImageFolder:
    """Beside a Markdown file. It is made when the first image comes, and never over something that is there."""

    def __init__(self, document: Path) -> None:
        stem = re.sub(r"[^\w.-]+", "_", document.stem)
        names = (document.with_name(f"{stem}_images{f'_{n}' if n > 1 else ''}") for n in count(1))
        self.path = next(path for path in names if not os.path.lexists(path))
        self.saved = 0

    def save(self, image: Image) -> str:
        """Returns the Markdown that shows it."""
        self.saved += 1
        name = f"{self.saved:03}{image.suffix}"
        new_files.write_atomically(self.path / name, [image.decoded()])
        return f"![Image {self.saved}]({self.path.name}/{name})\n\n"


async def export(
    store: Store,
    sessions: Sequence[Session],
    format: str,
    out: TextIO,
    progress: Progress,
    path: Path | None = None,
) -> Exported:
    """`path` is the file that `out` writes, if it is one. Markdown then gets its images as files beside it."""
    render = _markdown if format == "md" else _jsonl
    folder = _ImageFolder(path) if path and format == "md" else None
    written = 0

    def write(session: Session, page: list[Message]) -> None:
        for message in page:
            for text in render(session, message):
                out.writelines(
                    text[start : start + _SLICE] for start in range(0, len(text), _SLICE)
                )
            out.writelines(map(folder.save, images_in(message["content"])) if folder else ())

    async with store.connect() as db, store.cold() as cold:
        # All are looked up first, so that a damaged page shows before anything is written.
        for session, ids in [
            (session, await conversation.conversation_ids(db, session.id)) for session in sessions
        ]:
            progress.begin("Exporting", len(ids))
            if format == "md":
                out.write(f"# {session.label}\n\n{session.byline}\n\n")
            async for page in conversation.pages(db, ids, cold):
                await asyncio.to_thread(write, session, page)
                written += len(page)
                progress.done += len(page)
    return Exported(written, folder.saved if folder else 0, cold.problem)


def _jsonl(session: Session, message: Message) -> Iterator[str]:
    row_id = message.pop("_row_id")
    if isinstance(metadata := message.get("display_metadata"), dict):
        metadata.pop("model_only", None)  # marks a twin, which here stands for the message itself
        if not metadata:
            del message["display_metadata"]
    message["timestamp"] = usable_time(message.get("timestamp"))
    # Escaped to ASCII, so that nothing in it can steer a terminal.
    encoder = json.JSONEncoder(default=lambda blob: {"base64": base64.b64encode(blob).decode()})
    yield from encoder.iterencode({"session_id": session.id, "row_id": row_id, **message})
    yield "\n"


def _markdown(_session: Session, message: Message) -> Iterator[str]:
    role, tool = one_line(str(message["role"])), one_line(str(message.get("tool_name", "")))
    when = format_time(usable_time(message.get("timestamp")))
    yield f"## {role.capitalize()}{f': {tool}' if tool else ''} · {when}\n\n"
    if thinking := message.get("reasoning_content") or message.get("reasoning"):
        yield "".join(f"> {line}\n" for line in printable(str(thinking)).splitlines()) + "\n"
    content = message["content"]
    if isinstance(content, list | dict):
        content = STRUCTURED + json.dumps(content)
    elif isinstance(content, bytes):
        content = content.decode("utf-8", "replace")
    if content:
        text = printable(readable(str(content)).replace("\r\n", "\n"))
        yield from _fenced(text) if role == "tool" else (text, "\n\n")
    for call in calls_of(message):
        function = call["function"] if isinstance(call.get("function"), dict) else call
        yield f"Calls {one_line(str(function.get('name', '?')))}:\n\n"
        yield from _fenced(printable(str(function.get("arguments", ""))))


def _fenced(text: str) -> tuple[str, ...]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
    return fence, "\n", text, f"\n{fence}\n\n"
