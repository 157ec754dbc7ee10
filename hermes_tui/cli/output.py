"""Results go to stdout; progress and warnings to stderr. Stored text is made inert on the way."""

import asyncio
import json
import re
import shutil
import signal
import sys
import textwrap
import threading
import time
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

import click

from hermes_tui.errors import HermesTuiError
from hermes_tui.progress import Progress
from hermes_tui.text import one_line, printable

T = TypeVar("T")

_QUIET_SECONDS = 0.8


class StoppedError(HermesTuiError):
    def __init__(self) -> None:
        super().__init__("Stopped by Ctrl+C or a signal.")


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def paragraph(text: str, first: str = "", rest: str = "", *, err: bool = False) -> None:
    """Wrapped for a terminal, and left on one line for a pipe."""
    width = (
        min(shutil.get_terminal_size().columns, 110)
        if (sys.stderr if err else sys.stdout).isatty()
        else 10**6
    )
    say(
        textwrap.fill(
            text,
            width,
            initial_indent=first,
            subsequent_indent=rest,
            break_on_hyphens=False,
            break_long_words=False,
        ),
        err=err,
    )


def warn(text: str) -> None:
    paragraph(f"Warning: {text}", err=True)


def emit_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def error_json(error: Exception) -> dict[str, Any]:
    """The kind is the name of the error's class: RefusedError gives "refused"."""
    name = re.sub("(?<=.)(?=[A-Z])", "_", type(error).__name__.removesuffix("Error")).lower()
    kind = {"hermes_tui": "failed", "empty_store": "no_store"}.get(name, name)
    is_usage = isinstance(error, click.UsageError)
    message = error.format_message() if isinstance(error, click.ClickException) else str(error)
    return {"error": {"kind": "usage" if is_usage else kind, "message": message}}


class JsonArray:
    """Writes an array as its entries arrive, one to a line."""

    def __init__(self) -> None:
        self._opening = "[\n"

    def extend(self, entries: Iterable[object]) -> None:
        for entry in entries:
            sys.stdout.write(self._opening + json.dumps(entry))
            self._opening = ",\n"
        sys.stdout.flush()

    def close(self, after: str = "") -> None:
        click.echo(("[]" if self._opening == "[\n" else "\n]") + after)


def table(
    rows: Iterable[Sequence[str]], align: str, *, indent: str = "", err: bool = False
) -> None:
    """`align` has a < or > for each column. On a terminal the last column is cut to fit."""
    from rich.cells import cell_len, set_cell_size

    cleaned = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cleaned, strict=True)]
    room = (
        shutil.get_terminal_size().columns if (sys.stderr if err else sys.stdout).isatty() else None
    )
    lines = []
    for row in cleaned:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (
            gap + cell if side == ">" else cell + gap
            for cell, gap, side in zip(row, gaps, align, strict=True)
        )
        line = indent + "  ".join(padded).rstrip()
        lines.append(
            set_cell_size(line, room - 1) + "…" if room and cell_len(line) > room else line
        )
    if lines:
        click.echo("\n".join(lines), err=err)


def wait_for(
    work: Coroutine[Any, Any, T],
    progress: Progress | None = None,
    *,
    only_on_terminal: bool = False,
) -> T:
    """Run `work`, showing progress once it has taken a moment. Ctrl+C cancels it and waits for its rollback."""
    results: list[T] = []

    async def keep() -> None:  # Python 3.11 takes the repr of the main task's result, however large
        results.append(await _watch(work, progress or Progress("Working"), only_on_terminal))

    asyncio.run(keep())
    return results[0]


async def _watch(work: Coroutine[Any, Any, T], progress: Progress, only_on_terminal: bool) -> T:
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    # A closed terminal or a `kill` ends a job as Ctrl+C does, so that a gateway that it has stopped is started again.
    names = (
        ("SIGINT", "SIGTERM", "SIGHUP")
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    previous = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        for number in numbers
        if signal.getsignal(number) is not signal.SIG_IGN
        or number == signal.SIGINT  # as under nohup
    }
    began = printed_at = time.monotonic()
    terminal, shown = sys.stderr.isatty(), ""
    try:
        while not (await asyncio.wait([task], timeout=0.1))[0]:
            now = time.monotonic()
            phase = (
                "Stopping: finishing or rolling back the current step"
                if task.cancelling()
                else progress.phase
            )
            line = f"{phase if task.cancelling() else progress}… {now - began:.0f} s"
            if not phase or (now - began < _QUIET_SECONDS and not task.cancelling()):
                continue
            if terminal:
                click.echo(f"\r\x1b[K{line}\r", nl=False, err=True)
            elif not only_on_terminal and (phase != shown or now - printed_at > 5):
                click.echo(line, err=True)
                printed_at = now
            shown = phase
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if terminal and shown:
            click.echo("\r\x1b[K", nl=False, err=True)
    if task.cancelled():
        raise StoppedError
    return task.result()
