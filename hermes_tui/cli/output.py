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
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import click

from hermes_tui.errors import HermesTuiError
from hermes_tui.progress import Progress
from hermes_tui.text import one_line, printable

T = TypeVar("T")

_WIDEST_PARAGRAPH = 110
_LINES_AT_ONCE = 1000  # a table can have 100,000
_RENAMED_KINDS = {"hermes_tui": "failed", "empty_store": "no_store"}
_QUIET_SECONDS = 0.8  # quicker work shows no progress
_LOG_SECONDS = 5
_ERASE_LINE = "\r\x1b[K"
_STOPPING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class StoppedError(HermesTuiError):
    def __init__(self) -> None:
        super().__init__("Stopped by Ctrl+C or a signal.")


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def terminal_width(*, err: bool = False) -> int | None:
    """None for a pipe or a file."""
    stream = sys.stderr if err else sys.stdout
    if not stream.isatty():
        return None
    return shutil.get_terminal_size().columns


def paragraph(text: str, first: str = "", rest: str = "", *, err: bool = False) -> None:
    """Wrapped for a terminal, and left on one line for a pipe. `first` and `rest` are indents."""
    columns = terminal_width(err=err)
    wrapped = textwrap.fill(
        text,
        sys.maxsize if columns is None else min(columns, _WIDEST_PARAGRAPH),
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )
    say(wrapped, err=err)


def warn(text: str) -> None:
    paragraph(f"Warning: {text}", err=True)


def emit_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def error_json(error: Exception) -> dict[str, Any]:
    """The kind is the name of the error's class: RefusedError gives "refused"."""
    if isinstance(error, click.UsageError):
        return {"error": {"kind": "usage", "message": error.format_message()}}
    class_name = type(error).__name__.removesuffix("Error")
    kind = re.sub("(?<=.)(?=[A-Z])", "_", class_name).lower()
    return {"error": {"kind": _RENAMED_KINDS.get(kind, kind), "message": str(error)}}


class JsonArray:
    """Writes an array as its entries arrive, one to a line."""

    def __init__(self) -> None:
        self._is_empty = True

    def extend(self, entries: Iterable[object]) -> None:
        for entry in entries:
            sys.stdout.write("[\n" if self._is_empty else ",\n")
            sys.stdout.write(json.dumps(entry))
            self._is_empty = False
        sys.stdout.flush()

    def close(self, after: str = "") -> None:
        ending = "[]" if self._is_empty else "\n]"
        click.echo(ending + after)


def table(
    rows: Iterable[Sequence[str]], align: str, *, indent: str = "", err: bool = False
) -> None:
    """`align` has a < or > for each column. On a terminal the last column is cut to fit."""
    from rich.cells import cell_len, set_cell_size

    rows = list(rows)
    widths = [
        max((cell_len(one_line(row[column])) for row in rows), default=0)
        for column in range(len(align))
    ]
    room = terminal_width(err=err)

    def line_of(row: Sequence[str]) -> str:
        padded = []
        for cell, width, side in zip(map(one_line, row), widths, align, strict=True):
            gap = " " * (width - cell_len(cell))
            padded.append(gap + cell if side == ">" else cell + gap)
        line = indent + "  ".join(padded).rstrip()
        if room and cell_len(line) > room:
            return set_cell_size(line, room - 1) + "…"
        return line

    for start in range(0, len(rows), _LINES_AT_ONCE):
        click.echo("\n".join(map(line_of, rows[start : start + _LINES_AT_ONCE])), err=err)


def wait_for(
    work: Coroutine[Any, Any, T],
    progress: Progress | None = None,
    *,
    only_on_terminal: bool = False,
) -> T:
    """Run `work`, with its progress on stderr. Ctrl+C cancels it and waits for its rollback."""
    results: list[T] = []
    line = _ProgressLine(progress or Progress("Working"), only_on_terminal)

    async def keep() -> None:  # Python 3.11 takes the repr of the main task's result, however large
        results.append(await _watch(work, line))

    asyncio.run(keep())
    return results[0]


async def _watch(work: Coroutine[Any, Any, T], line: "_ProgressLine") -> T:
    task = asyncio.ensure_future(work)
    with _cancelled_by_signals(task), closing(line):
        await asyncio.wait([task], timeout=0.1)
        while not task.done():
            line.update(is_stopping=task.cancelling() > 0)
            await asyncio.wait([task], timeout=0.1)
    if task.cancelled():
        raise StoppedError
    return task.result()


@contextmanager
def _cancelled_by_signals(task: asyncio.Task[Any]) -> Iterator[None]:
    """A `kill` or a closed terminal acts as Ctrl+C, so that a stopped gateway is started again."""
    loop = asyncio.get_running_loop()

    def cancel(_number: int, _frame: object) -> None:
        loop.call_soon_threadsafe(task.cancel)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            if number.name not in _STOPPING_SIGNALS:
                continue
            is_ignored = signal.getsignal(number) is signal.SIG_IGN  # as under nohup
            if number is signal.SIGINT or not is_ignored:
                previous[number] = signal.signal(number, cancel)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _ProgressLine:
    """On a terminal, one line that is drawn over. In a log, a line now and then."""

    def __init__(self, progress: Progress, only_on_terminal: bool) -> None:
        self._progress = progress
        self._only_on_terminal = only_on_terminal
        self._is_terminal = sys.stderr.isatty()
        self._began = self._logged_at = time.monotonic()
        self._last_phase = ""

    def update(self, *, is_stopping: bool) -> None:
        now = time.monotonic()
        progress = self._progress
        if is_stopping:
            progress = Progress("Stopping: finishing or rolling back the current step")
        elif not progress.phase or now - self._began < _QUIET_SECONDS:
            return
        line = f"{progress}… {now - self._began:.0f} s"
        is_due = progress.phase != self._last_phase or now - self._logged_at > _LOG_SECONDS
        if self._is_terminal:
            click.echo(f"{_ERASE_LINE}{line}\r", nl=False, err=True)
        elif is_due and not self._only_on_terminal:
            click.echo(line, err=True)
            self._logged_at = now
        self._last_phase = progress.phase

    def close(self) -> None:
        if self._is_terminal and self._last_phase:
            click.echo(_ERASE_LINE, nl=False, err=True)
