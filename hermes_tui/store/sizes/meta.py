"""The bytes of state_meta, by the start of its keys."""

import re
from collections import Counter
from typing import Any

from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database

# Words and a version. What follows them is an id, which must not get into a bug report.
_PREFIX = re.compile(r"(?:(?:[a-z]{1,20}|v\d)[._]){0,5}(?:[a-z]{1,20}(?::|$))?")


async def meta_bytes(db: Database) -> Counter[str]:
    sizes = Counter[str]()
    if await db.run(lambda conn: conn.features.has_meta):
        async for page in db.in_chunks(_page, ""):
            for key, size in page:
                prefix = match[0] if (match := _PREFIX.match(key)) else ""
                sizes[prefix if prefix == key else f"{prefix}*"] += size
    return sizes


def _page(conn: Connection, after: str, size: int) -> tuple[list[Any], str | None]:
    query = f"""SELECT CAST(key AS TEXT), {bytes_of("key")} + {bytes_of("value")} FROM state_meta
                WHERE key > ? AND key < x'' ORDER BY key LIMIT ?"""
    rows = conn.all(query, (after, size))
    return rows, rows[-1][0] if len(rows) == size and rows[-1][0] > after else None
