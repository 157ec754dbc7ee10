"""The show command."""

import json
from typing import Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import despite_damage, json_option, workspace
from hermes_tui.cli.listing import session_entry
from hermes_tui.cli.output import JsonArray, emit_json, say, table, wait_for, warn
from hermes_tui.cli.states import show_usage, state_option
from hermes_tui.errors import InputError
from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading import browse
from hermes_tui.store.reading.browse import Head, Lines
from hermes_tui.store.reading.generations import GENERATION_HEADINGS, Generation, generations_of
from hermes_tui.store.reading.relatives import relatives_of
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.cells import usage_of
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip, one_line
from hermes_tui.units import format_bytes, iso_time

_PAGE = 1000  # rows


@click.command()
@click.argument("name", metavar="ID", shell_complete=complete.session_ids)
@state_option("Only rows in this state.")
@click.option("--unfold", is_flag=True, help="Give each copy a line of its own.")
@click.option(
    "--generations", is_flag=True, help="List what each prune or compaction stored, not the rows."
)
@click.option(
    "--row",
    "row_id",
    type=click.IntRange(0, 2**63 - 1),
    metavar="N",
    help="Print the body of this row.",
)
@json_option
def show(
    name: str,
    state: State | None,
    unfold: bool,
    generations: bool,
    row_id: int | None,
    as_json: bool,
) -> None:
    """Show one session and its rows. A unique prefix of the id works."""

    def look(store: Store) -> None:
        (session,) = wait_for(store.find([name]))
        if row_id is not None:
            wait_for(_show_body(store, session, row_id, as_json))
            return
        copy_map = wait_for(_map(store, session), Progress("Reading the session"))
        entry = wait_for(_introduce(store, session, copy_map, as_json))
        if generations:
            _show_generations(wait_for(store.read(generations_of, copy_map)), entry, as_json)
        else:
            lines = browse.lines(copy_map, state, folded=not unfold)
            wait_for(_show_rows(store, lines, entry, as_json), Progress())

    despite_damage(look)


async def _show_body(store: Store, session: Session, row_id: int, as_json: bool) -> None:
    if await store.read(browse.session_of, row_id) != session.id:
        raise InputError(f"Session {session.id!r} has no row {row_id}.")
    cells = await store.read(browse.body, row_id)
    if as_json:
        columns = {cell.column: {"bytes": cell.size, "text": cell.text()} for cell in cells}
        emit_json({"row_id": row_id, "columns": columns})
        return
    for cell in cells:
        say(f"── {cell.column}, {format_bytes(cell.size)}\n{cell.text()}")


async def _map(store: Store, session: Session) -> CopyMap:
    async with store.connect() as db:
        return await map_copies(db, session.id)


async def _introduce(
    store: Store, session: Session, copy_map: CopyMap, as_json: bool
) -> dict[str, Any]:
    """Prints what comes before the rows, and returns the same for the JSON."""
    usage = usage_of(copy_map)
    relatives = await store.read(relatives_of, [session.id])
    hidden_because = Lineage(await store.sessions(previews=False)).hidden_because(session)
    if not as_json:
        say(f"{session.label}\n{session.byline}")
        if hidden_because:
            say(f"Hermes does not list it: {hidden_because}.")
        for relative in relatives:
            other = relative.session
            say(f"{relative.relation.value}: {clip(other.label, 40)} ({one_line(other.id)})")
        say()
        show_usage(usage)
        say()
    warning = usage.resume_warning(await workspace().resume_limit())
    if warning:
        warn(warning)
    return session_entry(session, usage.as_json()) | {
        "over_resume_limit": bool(warning),
        "parent": session.parent_id or session.delegate_of,
        "children": [relative.session.id for relative in relatives if relative.is_child],
        "hidden_because": hidden_because,
    }


def _show_generations(generations: list[Generation], entry: dict[str, Any], as_json: bool) -> None:
    if as_json:
        entries = [vars(one) | {"written_at": iso_time(one.written_at)} for one in generations]
        emit_json(entry | {"generations": entries})
    else:
        table([GENERATION_HEADINGS, *(one.cells() for one in generations)], "<<>>>")


async def _show_rows(store: Store, lines: Lines, entry: dict[str, Any], as_json: bool) -> None:
    array = JsonArray()
    if as_json:
        say(json.dumps(entry).removesuffix("}") + ', "rows":')  # the rows follow as they are read
    else:
        say(_line("Row", "State", "Role", "Size", "", "Text"))
    for start in range(0, len(lines.ids), _PAGE):
        ids = lines.ids[start : start + _PAGE]
        async with store.connect() as db:  # not held while a pager keeps us waiting
            heads = await browse.heads(db, ids)
        for row_id, copies in zip(ids, lines.copies[start : start + _PAGE], strict=True):
            if row_id not in heads:
                continue
            if as_json:
                array.extend([_row_as_json(heads[row_id], copies)])
            else:
                say(_row_as_line(heads[row_id], copies))
    if as_json:
        array.close("}")


def _row_as_json(head: Head, copies: int) -> dict[str, object]:
    return {
        "row_id": head.id,
        "state": head.state.label,
        "role": head.role,
        "tool": head.tool or None,
        "bytes": head.size,
        "copies": copies,
        "timestamp": iso_time(head.timestamp),
        "preview": head.preview,
    }


def _row_as_line(head: Head, copies: int) -> str:
    times = f"×{copies}" if copies > 1 else ""
    return _line(head.id, head.state.word, head.role, format_bytes(head.size), times, head.preview)


def _line(row_id: object, state: str, role: str, size: str, copies: str, text: str) -> str:
    return f"{row_id:>8}  {state:<9}  {role:<9}  {size:>8} {copies:<5} {clip(text, 70)}"
