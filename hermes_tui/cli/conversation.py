"""sessions read and sessions resume."""

import sys
from collections.abc import Iterator

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import despite_damage, json_option, workspace
from hermes_tui.cli.output import JsonArray, emit_json, say, wait_for, warn
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.progress import Progress
from hermes_tui.store.reading.outline import Outline, Part, outline_of
from hermes_tui.store.reading.spoken import Spoken, read_spoken
from hermes_tui.store.session_db import Store
from hermes_tui.text import COMPACTED_HERE
from hermes_tui.units import format_bytes, format_time, iso_time


@click.command()
@click.argument("name", metavar="ID", shell_complete=complete.session_ids)
@click.option(
    "--full", is_flag=True, help="Print reasoning and tool results too, not one line for each."
)
@json_option
def read(name: str, full: bool, as_json: bool) -> None:
    """Print a conversation as it was said: each message once, through its whole chain."""
    array = JsonArray()

    async def find(store: Store) -> Outline:
        (session,) = await store.find([name])
        async with store.connect() as db:
            return await outline_of(db, session.id)

    async def write(store: Store, outline: Outline) -> None:
        entries, position, speaker = outline.entries, 0, None
        async with store.cold() as cold:
            while position < len(entries):  # no connection is held while a pager keeps us waiting
                page = await store.read(read_spoken, cold, entries, range(position, len(entries)))
                position += len(page)
                if as_json:
                    array.extend(
                        _as_json(message)
                        for message in page
                        if message.entry.part is not Part.COMPACTION
                    )
                for message in () if as_json else page:
                    if (
                        now := {Part.REQUEST: "You", Part.COMPACTION: ""}.get(
                            message.entry.part, "Hermes"
                        )
                    ) != speaker or now == "You":
                        say(
                            f"\n{now}  {format_time(message.time)}"
                            if now
                            else f"\n── {COMPACTED_HERE} ──"
                        )
                    speaker = now
                    for text in _lines(message, full=full):
                        say("  " + text.replace("\r\n", "\n").replace("\n", "\n  "))
        if cold.problem:
            warn(cold.problem)

    despite_damage(
        lambda store: wait_for(write(store, wait_for(find(store), Progress("Reading"))), Progress())
    )
    if as_json:
        array.close()


def _as_json(message: Spoken) -> dict[str, object]:
    entry = {
        "row_id": message.entry.row_id,
        "role": message.role,
        "text": message.text,
        "time": iso_time(message.time),
    }
    calls = [call._asdict() for call in message.calls]
    return entry | {
        "reasoning": message.reasoning or None,
        "calls": calls,
        "pruned": message.entry.is_pruned,
    }


def _lines(message: Spoken, *, full: bool) -> Iterator[str]:
    if message.entry.part is Part.RESULT:
        (call,) = message.calls
        yield f"▸ {call.name}  {call.subject}  {format_bytes(message.bytes)}{', pruned' * message.entry.is_pruned}"
        yield from [message.text] * full
    elif message.entry.part is not Part.COMPACTION:
        if message.reasoning:
            yield (
                f"▸ reasoning  {format_bytes(len(message.reasoning))}"
                + f"\n{message.reasoning}\n" * full
            )
        yield from filter(None, [message.text])


@click.command()
@click.argument("name", metavar="ID", shell_complete=complete.session_ids)
@click.option("--print", "only_print", is_flag=True, help="Only print the command.")
@click.option("--json", "as_json", is_flag=True, help="Only print the command, as JSON.")
def resume(name: str, only_print: bool, as_json: bool) -> None:
    """Start Hermes on a session, with the right profile."""
    opened = workspace()
    (session,) = wait_for(opened.store.find([name]))
    command = HermesCommand.resume(opened.home, session.id)
    if as_json:
        emit_json({"argv": command.argv, "env": command.variables})
    elif only_print or not command.is_installed():
        say(str(command))
        if not only_print:
            warn("The hermes command is not on the path, so it was not started.")
    else:
        opened.check_writable()
        sys.exit(command.hand_over_terminal())
