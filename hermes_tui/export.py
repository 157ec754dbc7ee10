"""Write conversations out as Markdown or JSON: each message once, and in full."""

import asyncio
import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from hermes_tui import new_files
from hermes_tui.errors import InputError, os_failure
from hermes_tui.progress import Progress
from hermes_tui.store.reading import conversation
from hermes_tui.store.reading.spoken import reasoning_in
from hermes_tui.store.reading.tool_calls import calls_in
from hermes_tui.store.restoring.unpacked_sessions import UnpackedSessions
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables.messages import Message
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import STRUCTURED, Image, images_in, one_line, printable, readable
from hermes_tui.units import counted, format_time, usable_time

FORMATS = ("md", "jsonl", "json")
_FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}
_SLICE = 1_000_000  # characters written at once, so that a huge text is never encoded whole


class Options(NamedTuple):
    format: str
    path: Path | None = None  # of the file, if it is one; Markdown's images go beside it
    with_tool_output: bool = True


def format_of(path: Path) -> str:
    return _FORMAT_OF_SUFFIX.get(path.suffix.lower(), "md")


def file_name(session: Session, format: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', session.id)[:100]}.{format}"


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """It is private like the store, replaces nothing, and is removed unless written whole."""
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
    sessions: int
    messages: int
    images: int
    warning: str

    def __str__(self) -> str:
        messages = counted(self.messages, "message")
        if not self.images:
            return messages
        return f"{messages} and {counted(self.images, 'image')}"


class _ImageFolder:
    """A new folder beside a Markdown file. It is made when the first image comes."""

    def __init__(self, document: Path) -> None:
        stem = re.sub(r"[^\w.-]+", "_", document.stem)
        self.path = document.with_name(f"{stem}_images")
        number = 1
        while os.path.lexists(self.path):
            number += 1
            self.path = document.with_name(f"{stem}_images_{number}")
        self.saved = 0

    def save(self, image: Image) -> str:
        """Returns the Markdown that shows it."""
        self.saved += 1
        name = f"{self.saved:03}{image.suffix}"
        new_files.write_atomically(self.path / name, [image.decoded()])
        return f"![Image {self.saved}]({self.path.name}/{name})\n\n"


class _Writer:
    def __init__(self, options: Options, out: TextIO) -> None:
        self.messages = 0
        self.images: _ImageFolder | None = None
        if options.path is not None and options.format == "md":
            self.images = _ImageFolder(options.path)
        self._options = options
        self._out = out

    def begin_session(self, session: Session) -> None:
        if self._options.format == "md":
            self._out.write(f"# {session.label}\n\n{session.byline}\n\n")

    def write(self, session: Session, page: list[Message]) -> None:
        for message in page:
            if message["role"] == "tool" and not self._options.with_tool_output:
                continue
            for text in self._render(session, message):
                for start in range(0, len(text), _SLICE):
                    self._out.write(text[start : start + _SLICE])
            if self.images is not None:
                self._out.writelines(map(self.images.save, images_in(message["content"])))
            self.messages += 1

    def _render(self, session: Session, message: Message) -> Iterator[str]:
        if self._options.format == "md":
            yield from _markdown(message)
        elif self._options.format == "jsonl":
            yield from _json(session, message)
            yield "\n"
        else:
            yield ",\n" if self.messages else "[\n"
            yield from _json(session, message)

    def finish(self) -> None:
        if self._options.format == "json":
            self._out.write("\n]\n" if self.messages else "[]\n")


async def export(
    store: Store,
    sessions: Sequence[Session],
    options: Options,
    out: TextIO,
    progress: Progress,
    unpacked: UnpackedSessions | None = None,
) -> Exported:
    """`unpacked` has those of the sessions that come from cold storage."""
    writer = _Writer(options, out)
    async with AsyncExitStack() as stack:
        cold = await stack.enter_async_context(store.cold())
        in_store = await stack.enter_async_context(store.connect())
        sources = dict.fromkeys((session.id for session in sessions), in_store)
        if unpacked:
            elsewhere = await stack.enter_async_context(unpacked.store.connect())
            sources |= dict.fromkeys(unpacked.ids, elsewhere)
        # All are looked up first, so that a damaged page shows before anything is written.
        row_ids = [
            await conversation.conversation_ids(sources[session.id], session.id)
            for session in sessions
        ]
        for session, ids in zip(sessions, row_ids, strict=True):
            progress.begin("Exporting", len(ids))
            writer.begin_session(session)
            async for page in conversation.pages(sources[session.id], ids, cold):
                await asyncio.to_thread(writer.write, session, page)
                progress.done += len(page)
    writer.finish()
    images = writer.images.saved if writer.images else 0
    return Exported(len(sessions), writer.messages, images, cold.problem)


def _json(session: Session, message: Message) -> Iterator[str]:
    row_id = message.pop("_row_id")
    metadata = message.get("display_metadata")
    if isinstance(metadata, dict):
        metadata.pop("model_only", None)  # marks a twin, which here stands for the message itself
        if not metadata:
            del message["display_metadata"]
    message["timestamp"] = usable_time(message.get("timestamp"))
    # Escaped to ASCII, so that nothing in it can steer a terminal.
    encoder = json.JSONEncoder(default=lambda blob: {"base64": base64.b64encode(blob).decode()})
    return encoder.iterencode({"session_id": session.id, "row_id": row_id, **message})


def _markdown(message: Message) -> Iterator[str]:
    role = one_line(str(message["role"]))
    speaker = role.capitalize()
    if message.get("tool_name"):
        speaker += f": {one_line(str(message['tool_name']))}"
    yield f"## {speaker} · {format_time(usable_time(message.get('timestamp')))}\n\n"

    reasoning = reasoning_in(message)
    if reasoning:
        yield from (f"> {line}\n" for line in printable(reasoning).splitlines())
        yield "\n"
    content = message["content"]
    if isinstance(content, list | dict):
        content = STRUCTURED + json.dumps(content)
    elif isinstance(content, bytes):
        content = content.decode("utf-8", "replace")
    if content:
        text = printable(readable(str(content)).replace("\r\n", "\n"))
        yield from _fenced(text) if role == "tool" else (text, "\n\n")
    for call in calls_in(message.get("tool_calls")):
        yield f"Calls {call.name}:\n\n"
        yield from _fenced(printable(call.arguments))


def _fenced(text: str) -> tuple[str, ...]:
    longest_run = max(map(len, re.findall("```+", text)), default=2)
    fence = "`" * (longest_run + 1)
    return fence, "\n", text, f"\n{fence}\n\n"
