"""The bytes of system prompts, by session."""

from collections import defaultdict
from sys import intern
from typing import Any

from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database


async def prompt_bytes(db: Database) -> dict[str, int]:
    """A prompt that sessions share is split evenly among them. Only sessions that have one are listed."""
    features = await db.run(lambda conn: conn.features)
    if "system_prompt" not in features.session_columns:
        return {}
    sizes: dict[str, int] = {}
    users: dict[object, list[str]] = defaultdict(list)  # by the digest of their shared prompt
    async for page in db.in_chunks(_sessions, -(2**63), most=4096):
        for _, session_id, inline, digest in page:
            if inline:
                sizes[intern(session_id)] = inline
            if digest is not None:
                users[digest].append(intern(session_id))
    if "system_prompts" in features.schema:
        async for page in db.in_chunks(_shared, -(2**63)):
            for _, digest, size in page:
                for session_id in users.get(digest, ()):
                    if share := size // len(users[digest]):
                        sizes[session_id] = sizes.get(session_id, 0) + share
    return sizes


def _page(
    conn: Connection, table: str, columns: str, after: int, size: int
) -> tuple[list[Any], int | None]:
    rows = conn.all(
        f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?",
        (after, size),
    )
    return rows, rows[-1][0] if len(rows) == size else None


def _sessions(conn: Connection, after: int, size: int) -> tuple[list[Any], int | None]:
    digest = (
        "system_prompt_hash" if "system_prompt_hash" in conn.features.session_columns else "NULL"
    )
    return _page(
        conn,
        "sessions",
        f"ifnull(CAST(id AS TEXT), ''), {bytes_of('system_prompt')}, {digest}",
        after,
        size,
    )


def _shared(conn: Connection, after: int, size: int) -> tuple[list[Any], int | None]:
    return _page(conn, "system_prompts", f"hash, {bytes_of('prompt')}", after, size)
