"""The read and resume commands."""

import sys
from collections.abc import AsyncIterator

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
from hermes_tui.units import counted, format_bytes, format_time, iso_time


@click.command()
@click.argument("name", metavar="ID", shell_complete=complete.session_ids)
@click.option(
    "--full", is_flag=True, help="Print reasoning and tool results too, not one line for each."
)
@json_option
def read(name: str, full: bool, as_json: bool) -> None:
    """Print a conversation as it was said: each message once, through its whole chain."""
    array = JsonArray()
    gone = []

    def print_from(store: Store) -> None:
        outline = wait_for(_outline(store, name), Progress("Reading"))
        wait_for(print_messages(store, outline), Progress())

    async def print_messages(store: Store, outline: Outline) -> None:
        previous = None
        async for message in _messages(store, outline):
            if message.is_gone:
                gone.append(message.entry)
            elif not as_json:
                _print_plain(message, previous, full=full)
            elif message.entry.part is not Part.COMPACTION:
                array.extend([_as_json(message)])
            previous = message.entry.part

    despite_damage(print_from)
    if as_json:
        array.close()
    if gone:
        deleted = counted(len(gone), "row")
        raise click.ClickException(
            f"This is not the whole conversation: another program deleted {deleted} meanwhile."
        )


async def _outline(store: Store, name: str) -> Outline:
    (session,) = await store.find([name])
    async with store.connect() as db:
        return await outline_of(db, session.id)


async def _messages(store: Store, outline: Outline) -> AsyncIterator[Spoken]:
    unread = range(len(outline.entries))
    async with store.cold() as cold:
        while unread:  # a page at a time, so that no connection is held while a pager waits
            page = await store.read(read_spoken, cold, outline.entries, unread)
            unread = unread[len(page) :]
            for message in page:
                yield message
    if cold.problem:
        warn(cold.problem)


def _as_json(message: Spoken) -> dict[str, object]:
    return {
        "row_id": message.entry.row_id,
        "role": message.role,
        "text": message.text,
        "time": iso_time(message.time),
        "reasoning": message.reasoning or None,
        "calls": [call._asdict() for call in message.calls],
        "pruned": message.entry.is_pruned,
    }


def _print_plain(message: Spoken, previous: Part | None, *, full: bool) -> None:
    part = message.entry.part
    if part is Part.COMPACTION:
        say(f"\n── {COMPACTED_HERE} ──")
        return
    if part is Part.REQUEST:
        say(f"\nYou  {format_time(message.time)}")
    elif previous not in (Part.REPLY, Part.RESULT):
        say(f"\nHermes  {format_time(message.time)}")

    texts = []
    if message.reasoning:
        texts.append(f"▸ reasoning  {format_bytes(len(message.reasoning))}")
        if full:
            texts.append(f"{message.reasoning}\n")
    if part is Part.RESULT:
        (call,) = message.calls
        texts.append(f"▸ {call.name}  {call.subject}  {message.facts()}  {message.failure}".strip())
    if message.text and (full or part is not Part.RESULT):
        texts.append(message.text)
    for text in texts:
        say("  " + text.replace("\r\n", "\n").replace("\n", "\n  "))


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
