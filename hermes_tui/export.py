"""Write conversations out as Markdown or JSONL: without copies, and with pruned results in full."""

import asyncio
import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from hermes_tui import new_files
from hermes_tui.errors import InputError, os_failure
from hermes_tui.progress import Progress
from hermes_tui.prune.tokens import calls_of
from hermes_tui.store.reading import conversation
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables.messages import Message
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import STRUCTURED, one_line, printable, readable
from hermes_tui.units import format_time, usable_time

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


async def export(store: Store, sessions: Sequence[Session], format: str, out: TextIO, progress: Progress) -> int:
    """Returns the number of messages written."""
    render = _markdown if format == "md" else _jsonl
    written = 0

    def write(session: Session, page: list[Message]) -> None:
        for text in (text for message in page for text in render(session, message)):
            out.writelines(text[start : start + _SLICE] for start in range(0, len(text), _SLICE))

    async with store.connect() as db:
        # All are looked up first, so that a damaged page shows before anything is written.
        for session, ids in [(session, await conversation.conversation_ids(db, session.id)) for session in sessions]:
            progress.begin("Exporting", len(ids))
            if format == "md":
                out.write(f"# {session.label}\n\n{session.byline}\n\n")
            async for page in conversation.pages(db, ids):
                await asyncio.to_thread(write, session, page)
                written += len(page)
                progress.done += len(page)
    return written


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
