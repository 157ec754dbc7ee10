"""Open a file as a source, by what it holds."""

import asyncio
from contextlib import closing
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.progress import Progress
from hermes_tui.store.importing import exports
from hermes_tui.store.importing.json_rows import json_records, opening_of
from hermes_tui.store.importing.source import Source
from hermes_tui.store.importing.stores import open_store_source
from hermes_tui.store.importing.transcripts import Transcript


async def open_source(path: Path, progress: Progress) -> Source:
    """Raises InputError if it holds no sessions. `path` must not be the store that is in use."""
    if path.exists() and _is_json(path):
        return await asyncio.to_thread(_open_json, path)
    return await open_store_source(path, progress)


def _is_json(path: Path) -> bool:
    return path.suffix in (".json", ".jsonl") or opening_of(path).startswith(b'{"')


def _open_json(path: Path) -> Source:
    with closing(json_records(path)) as records:
        _, first = next(records, (0, None))
    if exports.is_exported_session(first) or exports.is_exported_message(first):
        return exports.load_export(path)
    transcript = Transcript(path)
    if not transcript.sizes(""):
        raise InputError(f"{path} holds no messages.")
    return transcript
