"""The sessions that only a current Hermes can delete, and what its delete takes with them."""

import re
from collections.abc import Sequence

from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.tables import LOCAL_POLICY, ROUTING
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.text import json_object

_HAS_SPILLOVER = """SELECT 1 FROM messages
    WHERE session_id = ? AND role = 'tool' AND instr(content, 'spillover') LIMIT 1"""


def left_to_hermes(conn: Connection, ids: Sequence[str]) -> set[str]:
    """The sessions under Hermes's delete guard, or of which our delete would leave traces."""
    left = protected(conn, ids)
    if conn.features.has_delete_guard:
        named = _named_by_the_gateway(conn)
        for session_id in set(ids) - left:
            if session_id in named or conn.one(_HAS_SPILLOVER, (session_id,)):
                left.add(session_id)
    return left


def protected(conn: Connection, ids: Sequence[str]) -> set[str]:
    """The sessions whose delete the guard or a foreign key would abort."""
    references = []
    for table, column, action in conn.session_references:
        if action != "CASCADE":
            references.append((table, column))
    if conn.features.has_delete_guard:
        if not conn.features.ledgers:  # a later Hermes, whose guard goes by something else
            return set(ids)
        references += conn.features.ledgers.items()
    referred_to: set[str] = set()
    for table, column in set(references):
        name = quoted(column)
        query = f"SELECT DISTINCT {name} FROM {quoted(table)} WHERE {name} {IN_LIST}"
        referred_to.update(conn.column(query, (listed(ids),)))
    return referred_to


def _named_by_the_gateway(conn: Connection) -> set[str]:
    """Every word of its routes and of the keys in state_meta, and the parts of local chats."""
    texts = []
    if conn.features.has_meta:
        texts += conn.column("SELECT key FROM state_meta")
    if conn.features.has_routing:
        for route in conn.all(f"SELECT * FROM {ROUTING}"):
            texts += route
    words = {word for text in texts for word in re.findall(r"[\w-]+", str(text))}
    return words | local_conversations(conn).keys()


def would_take_more(conn: Connection, ids: Sequence[str]) -> bool:
    """Whether Hermes, asked to delete these, might delete another session with them."""
    local = local_conversations(conn)
    linked = [part for session_id in ids for part in local.get(session_id, [])]
    nearby = sessions.by_id(conn, [*ids, *linked])
    lineage = Lineage([*nearby.values(), *sessions.children_of(conn, ids)])
    for session_id in nearby.keys() & ids:
        if any(member.id not in ids for member in lineage.family(nearby[session_id], local)):
            return True
    return False


def local_conversations(conn: Connection) -> dict[str, list[str]]:
    """For each part of a local conversation, all of its parts. A reset begins a new one there."""
    if not conn.features.has_meta:
        return {}
    by_part: dict[str, list[str]] = {}
    query = "SELECT key, value FROM state_meta WHERE key GLOB ?"
    for key, policy in conn.all(query, (f"{LOCAL_POLICY}*",)):
        parts = [key.removeprefix(LOCAL_POLICY)]
        later = json_object(policy).get("lineage")
        if isinstance(later, list):
            parts += map(str, later)
        by_part |= dict.fromkeys(parts, parts)
    return by_part
