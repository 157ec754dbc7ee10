"""All profiles side by side."""

from collections.abc import AsyncIterator
from dataclasses import replace

from hermes_tui.diagnosis.report import Diagnosis, diagnose_home
from hermes_tui.errors import HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.progress import Progress
from hermes_tui.store.sqlite.vacuum import stored_bytes
from hermes_tui.units import format_bytes
from hermes_tui.workspace import Workspace

HEADINGS = ("Profile", "Size", "Sessions", "Open", "Copies", "Prune at", "Largest cause")
_CAUSE_WORDS = {"redundant_copies": "copies", "free_pages": "unused space"}


async def each_profile(
    workspace: Workspace, progress: Progress, *, afresh: bool = False
) -> AsyncIterator[tuple[Home, Diagnosis | HermesTuiError]]:
    """A store that cannot be read yields its error, and the others go on."""
    for home in workspace.home.profiles():
        try:
            yield home, await diagnose_home(replace(workspace, home=home), progress, afresh=afresh)
        except HermesTuiError as error:
            yield home, error


def cells(home: Home, diagnosis: Diagnosis | HermesTuiError) -> tuple[str, ...]:
    """A row under HEADINGS."""
    size = format_bytes(stored_bytes(home.store))
    if isinstance(diagnosis, HermesTuiError):
        return home.profile, size, "", "", "", "", diagnosis.message
    return (
        home.profile,
        size,
        f"{diagnosis.sessions:,}",
        f"{diagnosis.open_sessions:,}",
        format_bytes(diagnosis.shares.copies),
        _trigger(diagnosis),
        _largest_cause(diagnosis),
    )


def _trigger(diagnosis: Diagnosis) -> str:
    if not diagnosis.has_prune:
        return "none"
    if diagnosis.trigger is None:
        return "?"
    if diagnosis.trigger == 0:
        return "off"
    return f"{diagnosis.trigger:,}"


def _largest_cause(diagnosis: Diagnosis) -> str:
    if not diagnosis.health.sound:
        return diagnosis.health.problems[0].name.replace("_", " ")
    if not diagnosis.findings:
        return "healthy"
    first = diagnosis.findings[0]
    words = _CAUSE_WORDS.get(first.cause, first.cause.replace("_", " "))
    return f"{words}, {format_bytes(first.bytes)}"
