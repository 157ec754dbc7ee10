"""The redact command."""

import os
import select
import sys
from typing import Any

import click

from hermes_tui.cli.job_command import job_flags
from hermes_tui.cli.job_running import run_job
from hermes_tui.jobs.redacting.redact import Redact
from hermes_tui.store.redacting.secret import Secret

_MOST_READ = 100_000  # characters, which is more than a secret may have
_QUESTION = "Text to redact (not shown)"
_END_OF_PASTE = 0.2  # seconds without further input
_LOCAL_MODES = 3  # their place among a terminal's attributes
_ROW_ID = click.IntRange(1, 2**63 - 1)


class _DiscreetCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click's own errors repeat the words that it did not understand."""
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            message = (
                "The arguments are not understood, and are not repeated here. "
                "Give one TEXT, in quotes and after `--`, or --row with the id of a row."
            )
            raise click.UsageError(message, ctx) from None


@click.command(cls=_DiscreetCommand, params=job_flags(may_need_store_alone=True))
@click.argument("text", required=False)
@click.option("--row", type=_ROW_ID, metavar="N", help="Replace this message instead, with undo.")
def redact(text: str | None, row: int | None, **flags: Any) -> None:
    """Take a text, such as a key, out of the whole home. There is no undo.

    Without TEXT it is asked for unseen, or read from standard input, so that it stays out of your
    shell's history. Hermes must be stopped.
    """
    if row is None:
        if text is None:
            text = _read_text()
        run_job(Redact(Secret.as_entered(text)), **flags)
    elif text is None:
        run_job(Redact(row), **flags)
    else:
        raise click.UsageError("Give either TEXT or --row.")


def _read_text() -> str:
    if sys.stdin is None or sys.stdin.closed:
        raise click.UsageError("Give the text as an argument, or on standard input.")
    if sys.stdin.isatty():
        return _ask_unseen()
    return sys.stdin.read(_MOST_READ)


def _ask_unseen() -> str:
    """With all lines of a paste. getpass keeps only the first: of a key file, its heading."""
    if sys.platform == "win32":
        import msvcrt

        typed: str = click.prompt(_QUESTION, hide_input=True, err=True) + "\n"
        while msvcrt.kbhit():
            typed += msvcrt.getwch()
        return typed

    import termios

    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    unseen = termios.tcgetattr(terminal)
    try:
        unseen[_LOCAL_MODES] &= ~termios.ECHO
        termios.tcsetattr(terminal, termios.TCSAFLUSH, unseen)
        click.echo(f"{_QUESTION}: ", nl=False, err=True)
        data = os.read(terminal, _MOST_READ)
        unseen[_LOCAL_MODES] &= ~termios.ICANON  # a paste's last line may have no line end
        termios.tcsetattr(terminal, termios.TCSANOW, unseen)
        while select.select([terminal], [], [], _END_OF_PASTE)[0]:
            more = os.read(terminal, _MOST_READ)
            if not more:
                break
            data += more
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
        click.echo(err=True)
    return data.decode(sys.stdin.encoding, "replace")
