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

HEADINGS = ("Profile", "Size", "Sessions", "Open", "Redundant", "Prune", "Largest finding")


async def each_profile(
    workspace: Workspace, progress: Progress
) -> AsyncIterator[tuple[Home, Diagnosis | HermesTuiError]]:
    """A store that cannot be read yields its error, and the others go on."""
    for home in workspace.home.profiles():
        try:
            yield home, await diagnose_home(replace(workspace, home=home), progress)
        except HermesTuiError as error:
            yield home, error


def cells(home: Home, found: Diagnosis | HermesTuiError) -> tuple[str, ...]:
    """A row under HEADINGS."""
    size = format_bytes(stored_bytes(home.store))
    if isinstance(found, HermesTuiError):
        return home.profile, size, "", "", "", "", found.message
    first = next(iter(found.findings), None)
    finding = (
        f"{first.cause.replace('_', ' ')}, {format_bytes(first.bytes)}" if first else "healthy"
    )
    return (
        home.profile,
        size,
        f"{found.sessions:,}",
        f"{found.open_sessions:,}",
        format_bytes(found.parts["redundant"]),
        "?" if found.trigger is None else f"{found.trigger:,}" if found.trigger else "off",
        finding if found.health.sound else found.health.problems[0].name.replace("_", " "),
    )
