"""The export command."""

import io
import sys
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import TextIO

import click

from hermes_tui import export as exporting
from hermes_tui.cli import complete
from hermes_tui.cli.invocation import despite_damage
from hermes_tui.cli.output import emit_json, say, wait_for, warn
from hermes_tui.progress import Progress
from hermes_tui.store.restoring.unpacked_sessions import UnpackedSessions
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session


@click.command()
@click.argument(
    "names", metavar="ID...", nargs=-1, required=True, shell_complete=complete.session_ids
)
@click.option(
    "--format", type=click.Choice(exporting.FORMATS), help="Default: md, or as --output is named."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A new file, instead of stdout.",
)
@click.option("--chain", is_flag=True, help="Include the earlier and later parts of each.")
@click.option("--no-tool-output", is_flag=True, help="Leave out what the tools answered.")
@click.option(
    "--json", "as_json", is_flag=True, help="JSONL on stdout; with --output, a JSON summary."
)
def export(
    names: tuple[str, ...],
    format: str | None,
    output: Path | None,
    chain: bool,
    no_tool_output: bool,
    as_json: bool,
) -> None:
    """Write conversations out, without copies and with pruned results in full.

    A session that was deleted or kept is read from cold storage.
    """
    if format is None and output is not None:
        format = exporting.format_of(output)
    elif format is None:
        format = "jsonl" if as_json else "md"
    options = exporting.Options(format, output, with_tool_output=not no_tool_output)

    def write(store: Store) -> exporting.Exported:
        progress = Progress()
        with closing(UnpackedSessions()) as unpacked:
            chosen = wait_for(_choose(store, names, unpacked, with_chains=chain))
            with _destination(output) as out:
                writing = exporting.export(store, chosen, options, out, progress, unpacked)
                return wait_for(writing, progress)

    done = despite_damage(write)
    if done.warning:
        warn(done.warning)
    if output is not None and as_json:
        counts = {"sessions": done.sessions, "messages": done.messages, "images": done.images}
        emit_json({"path": output, "format": format, **counts})
    elif output is not None:
        say(f"Wrote {done} to {output}.")


async def _choose(
    store: Store, names: tuple[str, ...], unpacked: UnpackedSessions, *, with_chains: bool
) -> list[Session]:
    by_name = await unpacked.take_what_the_store_lacks(store, names)
    named = []
    for name in names:
        if name in by_name:
            named.append(by_name[name])
        else:
            named += await store.find([name])
    named = list(dict.fromkeys(named))
    if not with_chains:
        return named
    lineage = Lineage([*await store.sessions(), *await unpacked.sessions()])
    parts = {part.id: part for session in named for part in lineage.chain(session)}
    return list(parts.values())


def _destination(output: Path | None) -> AbstractContextManager[TextIO]:
    if output is not None:
        return exporting.new_file(output)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # the same bytes as in a file
    return nullcontext(sys.stdout)
