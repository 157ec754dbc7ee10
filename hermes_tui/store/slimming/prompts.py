"""A session's system prompt, which is in its own row or shared through the table of prompts."""

from collections.abc import Iterator

from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, listed

_SHARED = "shared_prompt"  # the name under which cold storage holds a row of system_prompts
_HASH = "system_prompt_hash"
_INLINE = "system_prompt"


def prompt_of(conn: Connection, session_id: str) -> Raw:
    """The values that make it up. Empty if the session has none."""
    columns = _INLINE
    if conn.features.shares_prompts:
        columns += f", {_HASH}, (SELECT prompt FROM system_prompts WHERE hash = {_HASH}) {_SHARED}"
    values = {}
    for row in conn.raw(f"SELECT {columns} FROM sessions WHERE id = ?", (session_id,)):
        values = {name: row[name] for name in row if isinstance(row[name], bytes | bytearray)}
    if _SHARED not in values:
        values.pop(_HASH, None)
    return values


def lacks_prompt(conn: Connection, session_id: str) -> bool:
    query = f"""
        SELECT s.{_INLINE} IS NULL AND {conn.features.session_column(_HASH)} IS NULL
        FROM sessions s WHERE s.id = ?"""
    return bool(conn.one(query, (session_id,)))


def remove_prompt(conn: Connection, session_id: str, values: Raw) -> int:
    """Returns the bytes that this frees. A shared prompt goes later, once no session uses it."""
    rows.update(conn, "sessions", session_id, dict.fromkeys(values.keys() - {_SHARED}))
    return len(values.get(_INLINE, b""))


def set_prompt(conn: Connection, session_id: str, values: Raw) -> None:
    if _SHARED in values:
        digest = values[_HASH]
        if not conn.one("SELECT 1 FROM system_prompts WHERE hash = CAST(? AS TEXT)", (digest,)):
            rows.insert(conn, "system_prompts", {"hash": digest, "prompt": values[_SHARED]})
    rows.update(conn, "sessions", session_id, conn.features.fit_session(values))


def unused_prompts(conn: Connection) -> list[str]:
    """The hashes of shared prompts that no session refers to. Hermes deletes these as well."""
    references = conn.features.prompt_references
    if not references:
        return []
    used = [f"SELECT {column} FROM sessions" for column in references]
    return conn.column(" EXCEPT ".join(["SELECT hash FROM system_prompts", *used]))


def delete_unused_prompts(conn: Connection) -> Iterator[int]:
    """A few at a time, each chosen in the transaction that deletes it. Yields the bytes."""
    while unused := unused_prompts(conn):
        chosen = (listed(unused[:200]),)
        where = f"FROM system_prompts WHERE hash {IN_LIST}"
        size = conn.one(f"SELECT total(length(CAST(prompt AS BLOB))) {where}", chosen)
        if not conn.execute(f"DELETE {where}", chosen).rowcount:
            return
        yield int(size)
