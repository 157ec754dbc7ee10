"""The bytes of system prompts, by session."""

from collections import Counter
from typing import Any

from hermes_tui.store.features import bytes_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database


async def prompt_bytes(db: Database) -> dict[str, int]:
    """A prompt that sessions share is split evenly among them. Only sessions that have one are listed."""
    features = await db.run(lambda conn: conn.features)
    if "system_prompt" not in features.session_columns:
        return {}
    found = [row async for page in db.in_chunks(_sessions, -(2**63)) for row in page]
    shared = {}
    if "system_prompts" in features.schema:
        shared = {digest: size async for page in db.in_chunks(_shared, -(2**63)) for _, digest, size in page}
    users = Counter(digest for *_, digest in found)
    sizes = ((session, inline + shared.get(digest, 0) // users[digest]) for _, session, inline, digest in found)
    return {session: size for session, size in sizes if size}


def _page(conn: Connection, table: str, columns: str, after: int, size: int) -> tuple[list[Any], int | None]:
    rows = conn.all(f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?", (after, size))
    return rows, rows[-1][0] if len(rows) == size else None


def _sessions(conn: Connection, after: int, size: int) -> tuple[list[Any], int | None]:
    digest = "system_prompt_hash" if "system_prompt_hash" in conn.features.session_columns else "NULL"
    return _page(conn, "sessions", f"CAST(id AS TEXT), {bytes_of('system_prompt')}, {digest}", after, size)


def _shared(conn: Connection, after: int, size: int) -> tuple[list[Any], int | None]:
    return _page(conn, "system_prompts", f"hash, {bytes_of('prompt')}", after, size)
