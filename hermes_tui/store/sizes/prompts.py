"""The bytes of system prompts, by session."""

import json
from collections import Counter, defaultdict
from functools import partial
from sys import intern
from typing import Any

from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import LOWEST_ID


async def prompt_bytes(db: Database) -> dict[str, int]:
    """The bytes of each session's prompt. One that sessions share is split evenly among them."""
    features = await db.run(lambda conn: conn.features)
    sizes = Counter[str]()
    users_by_hash: dict[str, list[str]] = defaultdict(list)

    columns = f"""
        ifnull(CAST(id AS TEXT), ''), {bytes_of(features.session_column("system_prompt"))},
        CAST({features.session_column("system_prompt_hash")} AS TEXT)"""
    read_sessions = partial(_page, table="sessions", columns=columns)
    async for page in db.in_chunks(read_sessions, LOWEST_ID, most=4096):
        for session_id, inline_bytes, prompt_hash in page:
            if inline_bytes:
                sizes[intern(session_id)] = inline_bytes
            if prompt_hash is not None:
                users_by_hash[prompt_hash].append(intern(session_id))

    if features.has_prompt_table:
        columns = f"CAST(hash AS TEXT), {bytes_of('prompt')}"
        read_prompts = partial(_page, table="system_prompts", columns=columns)
        async for page in db.in_chunks(read_prompts, LOWEST_ID):
            for prompt_hash, size in page:
                users = users_by_hash.get(prompt_hash, [])
                for session_id in users:
                    sizes[session_id] += size // len(users)
    return {session_id: size for session_id, size in sizes.items() if size}


def _page(
    conn: Connection, after: int, size: int, table: str, columns: str
) -> tuple[list[Any], int | None]:
    query = f"""
        SELECT json_group_array(json(entry)), max(number) FROM (
            SELECT rowid AS number, json_array({columns}) AS entry FROM {table} s
            WHERE rowid > ? ORDER BY rowid LIMIT ?)"""
    as_json, last = conn.all(query, (after, size))[0]
    page = json.loads(as_json)
    if len(page) < size:
        return page, None
    return page, last
