"""sessions show."""

import json

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import despite_damage, json_option, workspace
from hermes_tui.cli.output import JsonArray, emit_json, say, table, wait_for, warn
from hermes_tui.cli.reading import STATES, session_entry, show_usage
from hermes_tui.errors import InputError
from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import map_copies
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading import browse
from hermes_tui.store.reading.generations import GENERATION_HEADINGS, generations_of
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.scan import usage_of
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip
from hermes_tui.units import format_bytes, iso_time


@click.command()
@click.argument("name", metavar="ID", shell_complete=complete.session_ids)
@click.option("--state", type=click.Choice(list(STATES)), help="Only rows in this state.")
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
    name: str, state: str | None, unfold: bool, generations: bool, row_id: int | None, as_json: bool
) -> None:
    """Show one session and its rows. A unique prefix of the id works."""

    def look(store: Store) -> None:
        (session,) = wait_for(store.find([name]))
        if row_id is not None:
            wait_for(_show_body(store, session, row_id, as_json))
        else:
            progress, wanted = Progress("Reading the session"), STATES.get(state or "")
            wait_for(
                _show_rows(store, session, wanted, not unfold, generations, as_json, progress),
                progress,
            )

    despite_damage(look)


async def _show_body(store: Store, session: Session, row_id: int, as_json: bool) -> None:
    if await store.read(browse.session_of, row_id) != session.id:
        raise InputError(f"Session {session.id!r} has no row {row_id}.")
    cells = await store.read(browse.body, row_id)
    if as_json:
        emit_json(
            {
                "row_id": row_id,
                "columns": {c.column: {"bytes": c.size, "text": c.text()} for c in cells},
            }
        )
        return
    for cell in cells:
        say(f"── {cell.column}, {format_bytes(cell.size)}\n{cell.text()}")


async def _show_rows(
    store: Store,
    session: Session,
    state: State | None,
    folded: bool,
    generations: bool,
    as_json: bool,
    progress: Progress,
) -> None:
    async with store.connect() as db:
        copy_map = await map_copies(db, session.id)
        commits = await db.run(generations_of, copy_map) if generations else []
    usage = usage_of(copy_map)
    warning = usage.resume_warning(await workspace().resume_limit())
    progress.begin("")
    entry = session_entry(session, usage.as_json()) | {"over_resume_limit": bool(warning)}
    if not as_json:
        say(f"{session.label}\n{session.byline}\n")
        show_usage(usage)
        say()
    if warning:
        warn(warning)
    if generations and as_json:
        emit_json(
            entry
            | {"generations": [vars(c) | {"written_at": iso_time(c.written_at)} for c in commits]}
        )
    elif generations:
        table([GENERATION_HEADINGS, *(commit.cells() for commit in commits)], "<<>>>")
    else:
        lines = browse.lines(copy_map, state, folded=folded)
        array = JsonArray()
        say(
            json.dumps(entry)[:-1] + ', "rows":'
            if as_json
            else _line("Row", "State", "Role", "Size", "", "Text")
        )
        for start in range(0, len(lines.ids), 1000):
            ids = lines.ids[start : start + 1000]
            async with store.connect() as db:  # not held while a pager keeps us waiting
                heads = await browse.heads(db, ids)
            page = [
                (heads[i], lines.copies[at] if folded else 1)
                for at, i in enumerate(ids, start)
                if i in heads
            ]
            if as_json:
                array.extend(
                    {
                        "row_id": h.id,
                        "state": h.state.label,
                        "role": h.role,
                        "tool": h.tool or None,
                        "bytes": h.size,
                    }
                    | {"copies": copies, "timestamp": iso_time(h.timestamp), "preview": h.preview}
                    for h, copies in page
                )
            else:
                for h, n in page:
                    say(
                        _line(
                            h.id,
                            h.state.label,
                            h.role,
                            format_bytes(h.size),
                            f"×{n}" if n > 1 else "",
                            h.preview,
                        )
                    )
        if as_json:
            array.close("}")


def _line(row_id: object, state: str, role: str, size: str, copies: str, text: str) -> str:
    return f"{row_id:>8}  {state:<9}  {role:<9}  {size:>8} {copies:<5} {clip(text, 70)}"
