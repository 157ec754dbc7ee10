"""The changes that may make a store writable again. None of them changes a message."""

from collections.abc import Iterator
from typing import NamedTuple

from hermes_tui.store.health.miniature import SchemaObject, objects_of
from hermes_tui.store.hermes import audit, definitions, layouts, tables
from hermes_tui.store.hermes.columns import BY_TABLE
from hermes_tui.store.hermes.features import columns_of, quoted
from hermes_tui.store.indexes import cjk
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.text import one_line


class Mend(NamedTuple):
    action: str  # completes "Repair will ..."
    statements: tuple[str, ...] = ()
    drops: str = ""  # the name of what it drops
    rebuilds_search: bool = False
    in_place: bool = True  # if not, only a rescue does it, and in its own copy
    afterwards: str = ""  # advice


def possible_mends(conn: Connection) -> Iterator[Mend]:
    """From the mildest to the most drastic."""
    objects = objects_of(conn)
    if conn.features.search_objects:
        yield Mend("build the search indexes again", rebuilds_search=True)
    if conn.features.has_cjk_triggers:
        yield Mend("detach the CJK index", cjk.DETACH, afterwards=cjk.HOW_TO_REBUILD)
    if conn.features.never_reuses_ids:
        newest = "(SELECT ifnull(max(id), 0) FROM messages)"
        reset = f"UPDATE sqlite_sequence SET seq = {newest} WHERE name = 'messages'"
        yield Mend("reset the counter of row ids", (reset,))
    for each in objects:
        if _is_an_addition(each):
            yield _drop(each, in_place=True)

    if not isinstance(audit.schema_version(conn), int | None):
        yield Mend("clear the schema version", ("DELETE FROM schema_version",), in_place=False)
    for each in objects:
        if each.kind not in ("table", "view") or layouts.is_search_object(each.name):
            continue
        if each.name in BY_TABLE:
            yield _redefine(conn, each.name, objects)
        elif each.name in tables.TABLES or each.name in definitions.INDEXES:
            yield _drop(each, in_place=False)  # Hermes makes its own again


def _is_an_addition(each: SchemaObject) -> bool:
    """A trigger or a unique index that Hermes did not put on its table."""
    if each.table.lower() not in tables.TABLES:
        return False
    if each.kind == "trigger":
        return each.name not in tables.TRIGGERS
    is_unique = each.kind == "index" and each.sql.upper().startswith("CREATE UNIQUE")
    return is_unique and each.name not in definitions.INDEXES


def _drop(each: SchemaObject, *, in_place: bool) -> Mend:
    return Mend(
        one_line(f"drop the {each.kind} {each.name}"),
        (f"DROP {each.kind} IF EXISTS {quoted(each.name)}",),
        drops=each.name,
        in_place=in_place,
    )


def _redefine(conn: Connection, table: str, objects: list[SchemaObject]) -> Mend:
    """With Hermes's constraints and no others. Every column and row stays."""
    known = {column.name: column.declaration for column in BY_TABLE[table]}
    present = columns_of(conn, table)
    declared = ", ".join(f"{quoted(name)} {known.get(name, '')}" for name in present)
    dependents = []
    for each in objects:
        if each.table == table and each.kind != "table" and not _is_an_addition(each):
            dependents.append(each.sql)
    statements = (
        "PRAGMA legacy_alter_table = ON",  # or the views on the table would stop the renaming
        f"CREATE TABLE hermes_tui_spare ({declared})",
        f"INSERT INTO hermes_tui_spare SELECT * FROM {table}",
        f"DROP TABLE {table}",
        f"ALTER TABLE hermes_tui_spare RENAME TO {table}",
        *dependents,
    )
    return Mend(f"define the table {table} as Hermes does", statements, in_place=False)
