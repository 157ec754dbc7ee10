"""sessions stats, list, search and export."""

import sys
from collections import Counter
from contextlib import aclosing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.filters import filter_options, selection_from
from hermes_tui.cli.invocation import despite_damage, json_option, workspace
from hermes_tui.cli.output import JsonArray, emit_json, paragraph, say, table, wait_for, warn
from hermes_tui.progress import Progress
from hermes_tui.store.hermes.features import State
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes import cache
from hermes_tui.store.sizes.scan import Scan
from hermes_tui.store.sizes.usage import Sizes, Usage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.tasks import together
from hermes_tui.text import clip, one_line
from hermes_tui.units import (
    counted,
    format_age,
    format_bytes,
    format_cost,
    format_time,
    iso_time,
    parse_time,
)

STATES = {state.label: state for state in State}
_PLAIN_HITS = 50


def _measure(store: Store, *, previews: bool) -> tuple[list[Session], Sizes]:
    if (cached := cache.load(store.path)) is not None:
        return wait_for(store.sessions(previews=previews)), cached
    scan, stamp = Scan(store.path), cache.Stamp.of(store.path)
    found: list[Session] = []

    async def list_sessions() -> None:
        found.extend(await store.sessions(previews=previews))

    wait_for(together(scan.run(), list_sessions()), scan.progress)
    if not store.read_only:
        cache.save(store.path, scan, stamp)
    return found, scan


def session_entry(session: Session, usage: dict[str, dict[str, int]]) -> dict[str, Any]:
    return {
        "id": session.id,
        "title": session.title,
        "source": session.source,
        "last_active": iso_time(session.last_active),
        "model": session.model or None,
        "tokens": session.tokens,
        "cost": session.cost,
        "pinned": session.pinned,
        "usage": usage,
    }


def show_usage(usage: Usage) -> None:
    rows = [
        (name, f"{t['rows']:,}", format_bytes(t["bytes"])) for name, t in usage.as_json().items()
    ]
    table([("", "Rows", "Bytes"), *rows], "<>>", indent="  ")
    say("  Redundant rows are part of the archived and withdrawn ones.")


@click.command()
@json_option
def stats(as_json: bool) -> None:
    """Count sessions, rows and bytes."""
    found, scan = despite_damage(partial(_measure, previews=False))
    sources = dict(Counter(session.source for session in found).most_common())
    path = workspace().home.store
    size, wal = (vacuum.file_bytes(path, suffix) for suffix in ("", "-wal"))
    if as_json:
        usage = scan.total().as_json()
        emit_json(
            {
                "file_bytes": size,
                "wal_bytes": wal,
                "sessions": len(found),
                "sources": sources,
                "usage": usage,
            }
        )
        return
    say(f"{path}: {format_bytes(size)}" + (f", and a WAL of {format_bytes(wal)}" if wal else ""))
    by_source = ", ".join(f"{count:,} {one_line(source)}" for source, count in sources.items())
    paragraph(counted(len(found), "session") + (f": {by_source}" if found else ""))
    say()
    show_usage(scan.total())


@click.command("list", params=filter_options())
@click.option(
    "--sort", type=click.Choice(["size", "recent", "cost"]), default="size", help="Default: size."
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N.")
@json_option
def list_sessions(sort: str, limit: int | None, as_json: bool, **filters: str | None) -> None:
    """List sessions: the largest, the most recent or the costliest first."""
    source = filters.get("source")
    selection = selection_from(filters | {"source": None}, required=False)
    found, scan = despite_damage(partial(_measure, previews=not as_json))
    found = [
        s
        for s in (selection.choose(found, scan.size).chosen if selection else found)
        if source in (None, s.source)
    ]

    def rank(session: Session) -> tuple[float, str]:
        measure = {
            "size": scan.size(session.id),
            "recent": session.last_active,
            "cost": session.cost,
        }[sort]
        return -(measure or 0), session.id

    found = sorted(found, key=rank)[:limit]
    if as_json:
        array = JsonArray()
        array.extend(
            session_entry(s, scan.usage(s.id).as_json())
            | {"bytes": scan.size(s.id), "prompt_bytes": scan.prompts.get(s.id, 0)}
            for s in found
        )
        array.close()
        return

    def cells(session: Session) -> tuple[str, ...]:
        usage = scan.usage(session.id)
        sizes = (format_bytes(scan.size(session.id)), format_bytes(usage.redundant.bytes))
        cost, when = (
            format_cost(session.cost) if session.cost else "",
            format_age(session.last_active),
        )
        return (
            clip(session.id, 60),
            *sizes,
            f"{usage.live_rows:,}",
            cost,
            when,
            "★ " * session.pinned + session.label,
        )

    table(
        [("ID", "Size", "Copies", "Live", "Cost", "Active", "Title"), *map(cells, found)], "<>>>><<"
    )


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option(
    "--session", metavar="ID", shell_complete=complete.session_ids, help="Only in this session."
)
@click.option(
    "--role", type=click.Choice(["user", "assistant", "tool", "system"]), help="Only this role."
)
@click.option(
    "--state", type=click.Choice(list(STATES)), help="Only this state; else live and archived."
)
@click.option("--after", metavar="DATE", help="Only messages from then on: 2026-01-31, or 30d.")
@click.option("--before", metavar="DATE", help="Only messages before then.")
@click.option("--scan", is_flag=True, help="Read every row, to find what the index omits.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="At most N hits, 0 for all; 50 without --json.",
)
@json_option
def search(
    words: tuple[str, ...],
    session: str | None,
    role: str | None,
    state: str | None,
    after: str | None,
    before: str | None,
    scan: bool,
    limit: int | None,
    as_json: bool,
) -> None:
    """Find messages, newest first. The query is plain text; quotes keep a phrase together."""
    from hermes_tui.store.reading.search import Query, Search

    most = (limit if limit is not None else 0 if as_json else _PLAIN_HITS) or sys.maxsize
    since, until = (None if typed is None else parse_time(typed) for typed in (after, before))
    array, shown = JsonArray(), set[int]()

    async def stream(store: Store, finder: Search) -> None:
        async with store.connect() as db, aclosing(finder.hits(db)) as pages:
            async for page in pages:
                new = [hit for hit in page if hit.row_id not in shown]
                hits = new[: most - len(shown)]
                shown.update(hit.row_id for hit in new)
                if as_json:
                    array.extend(
                        {"session_id": h.session_id, "row_id": h.row_id, "state": h.state.label}
                        | {"role": h.role, "snippet": h.snippet, "time": iso_time(h.time)}
                        for h in hits
                    )
                else:
                    owners = await db.run(sessions.by_id, list({hit.session_id for hit in hits}))
                    for hit in hits:
                        title = (
                            clip(owners[hit.session_id].label, 40)
                            if hit.session_id in owners
                            else ""
                        )
                        where = f"{one_line(hit.session_id)}  row {hit.row_id}  {hit.state.label} {hit.role}"
                        say(f"{format_time(hit.time)}  {title}  {where}\n    {hit.snippet}")
                if len(shown) > most:
                    break

    def look(store: Store) -> str:
        session_id = wait_for(store.find([session]))[0].id if session else None
        finder = Search(
            Query(" ".join(words), session_id, role, STATES.get(state or ""), scan, since, until)
        )
        wait_for(stream(store, finder), finder.progress)
        return finder.note

    note = despite_damage(look)
    if as_json:
        array.close()
    if note:
        say(note, err=True)
    if len(shown) > most:
        say(f"These are the newest {most:,}; --limit 0 shows all.", err=True)
    elif not shown and not as_json:
        say(
            "Nothing found." + ("" if scan else " --scan also reads what the index omits."),
            err=True,
        )


@click.command()
@click.argument(
    "names", metavar="ID...", nargs=-1, required=True, shell_complete=complete.session_ids
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["md", "jsonl"]),
    help="Default: md, or as --output is named.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A new file, instead of stdout.",
)
@click.option("--chain", is_flag=True, help="Include the other sessions of each compression chain.")
@click.option(
    "--json", "as_json", is_flag=True, help="JSONL on stdout; with --output, a JSON summary."
)
def export(
    names: tuple[str, ...], kind: str | None, output: Path | None, chain: bool, as_json: bool
) -> None:
    """Write conversations out, without copies and with pruned results in full."""
    from hermes_tui.export import Exported, export, new_file
    from hermes_tui.store.tables.lineage import Lineage

    kind = kind or ("jsonl" if (output.suffix == ".jsonl" if output else as_json) else "md")

    def write(store: Store) -> tuple[list[Session], Exported]:
        chosen, progress = wait_for(store.find(names)), Progress()
        if chain:
            lineage = Lineage(wait_for(store.sessions()))
            chosen = list(
                {part.id: part for session in chosen for part in lineage.chain(session)}.values()
            )
        with new_file(output) if output else nullcontext(sys.stdout) as out:
            return chosen, wait_for(export(store, chosen, kind, out, progress, output), progress)

    chosen, done = despite_damage(write)
    if done.warning:
        warn(done.warning)
    if output and as_json:
        emit_json(
            {
                "path": output,
                "format": kind,
                "sessions": len(chosen),
                "messages": done.messages,
                "images": done.images,
            }
        )
    elif output:
        say(f"Wrote {done} to {output}.")
