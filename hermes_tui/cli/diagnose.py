"""diagnose."""

from typing import Any

import click

from hermes_tui.cli.check import show_problems
from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.output import emit_json, error_json, paragraph, say, table, wait_for
from hermes_tui.diagnosis import profiles, report
from hermes_tui.diagnosis.breakdown import BESIDE_NAMES, PART_NAMES
from hermes_tui.diagnosis.report import Diagnosis
from hermes_tui.errors import HermesTuiError, InputError
from hermes_tui.progress import Progress
from hermes_tui.store.sqlite.vacuum import stored_bytes
from hermes_tui.units import format_bytes, parse_size


class OverLimitError(HermesTuiError):
    """A store is larger than --fail-over allows."""


@click.command()
@click.option("--all-profiles", is_flag=True, help="One line for each profile.")
@click.option(
    "--fail-over",
    metavar="SIZE",
    help="Exit 1 if a store and its WAL are larger than this, such as 2GB.",
)
@json_option
def diagnose(all_profiles: bool, fail_over: str | None, as_json: bool) -> None:
    """Say where the space went, and what to do about it.

    The JSON holds no message text or titles, so it can go into a bug report.
    """

    try:
        limit = None if fail_over is None else parse_size(fail_over)
    except InputError as error:
        raise click.BadParameter(str(error), param_hint="--fail-over") from None
    opened, progress = workspace(), Progress()
    result: Any
    if all_profiles:
        result = _show_profiles(progress, as_json)
    elif (found := wait_for(report.diagnose_home(opened, progress), progress)) and as_json:
        result = found.as_json()
    else:
        _show(found)
    sizes = {
        home.store: stored_bytes(home.store)
        for home in (opened.home.profiles() if all_profiles else [opened.home])
    }
    errors = [
        OverLimitError(
            f"The store takes {format_bytes(size)}, over the limit of {format_bytes(limit)}.",
            f"It is {path}." * (not as_json),
        )
        for path, size in sizes.items()
        if limit is not None and size > limit
    ]
    if as_json:
        emit_json(result | error_json(errors[0]) if errors and not all_profiles else result)
    if errors:
        errors[0].is_in_json = True
        raise errors[0]


def _show(found: Diagnosis) -> None:
    paragraph(f"The file takes {format_bytes(found.file_bytes)}. {found.verdict}")
    show_problems(found.health)
    for number, finding in enumerate(found.findings, 1):
        say()
        paragraph(finding.sentence, f"{number}. ", "   ")
        paragraph(finding.remedy, "   ", "   ")
    if not found.largest:  # it could not be measured
        return
    say("\nThe file")
    parts = found.parts.items()
    table(
        [
            (PART_NAMES[n], format_bytes(b), f"{b / max(found.file_bytes, 1):.0%}")
            for n, b in parts
            if b
        ],
        "<>>",
        indent="  ",
    )
    if beside := [
        (BESIDE_NAMES[name], format_bytes(size)) for name, size in found.beside.items() if size
    ]:
        say("\nBeside it")
        table(beside, "<>", indent="  ")
    for kind, shares in found.largest.items():
        if shares:
            say(f"\nLargest {kind}")
            table(
                [(format_bytes(share.bytes), share.label) for share in shares[:5]],
                "><",
                indent="  ",
            )
    say()
    for note in (str(found.growth), *found.notes):
        paragraph(note)


def _show_profiles(progress: Progress, as_json: bool) -> list[Any]:
    """Prints the table, unless the entries are wanted as JSON."""
    opened = workspace()
    entries: list[Any] = []

    async def collect() -> None:
        async for home, found in profiles.each_profile(opened, progress):
            if not as_json:
                entries.append(profiles.cells(home, found))
            elif isinstance(found, HermesTuiError):
                entries.append(
                    {
                        "profile": home.profile,
                        "error": found.message.replace(str(home.store), "state.db"),
                    }
                )
            else:
                error = (
                    {"error": found.health.problems[0].what} if found.health.needs_rescue else {}
                )
                entries.append({"profile": home.profile} | error | found.as_json())

    wait_for(collect(), progress)
    if not as_json:
        table([profiles.HEADINGS, *entries], "<>>>>><")
    return entries
