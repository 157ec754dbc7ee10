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
                sizes[_family_of(key)] += size
    return sizes


def _family_of(key: str) -> str:
    match = _PREFIX.match(key)
    assert match  # the pattern also matches nothing
    if match[0] == key:
        return key
    return f"{match[0]}*"


def _page(conn: Connection, after: str, size: int) -> tuple[list[Any], str | None]:
    query = f"""
        SELECT CAST(key AS TEXT), {bytes_of("key")} + {bytes_of("value")} FROM state_meta
        WHERE key > ? AND key < x'' ORDER BY key LIMIT ?"""
    rows = conn.all(query, (after, size))
    # A key that is not valid text could come back smaller than it is, and be read for ever.
    if len(rows) < size or rows[-1][0] <= after:
        return rows, None
    return rows, rows[-1][0]
