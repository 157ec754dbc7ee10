"""The command `diagnose`."""

from typing import Any

import click

from hermes_tui.cli.check import show_problems
from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.output import emit_json, error_json, paragraph, say, table, wait_for
from hermes_tui.diagnosis import profiles
from hermes_tui.diagnosis.report import Diagnosis, diagnose_home
from hermes_tui.errors import HermesTuiError, InputError
from hermes_tui.home.locate import Home
from hermes_tui.progress import Progress
from hermes_tui.store.sqlite.vacuum import stored_bytes
from hermes_tui.units import format_bytes, parse_size

_LARGEST_SHOWN = 5


class OverLimitError(HermesTuiError):
    """A store is larger than --fail-over allows."""


@click.command()
@click.option("--all-profiles", is_flag=True, help="One line for each profile.")
@click.option(
    "--fail-over",
    metavar="SIZE",
    help="Exit 1 if a store and its WAL are larger than this, such as 2GB.",
)
@click.option("--afresh", is_flag=True, help="Measure every session, not only those that changed.")
@json_option
def diagnose(all_profiles: bool, fail_over: str | None, afresh: bool, as_json: bool) -> None:
    """Say where the space went, and what to do about it.

    The JSON holds no message text or titles, so it can go into a bug report.
    """
    try:
        limit = None if fail_over is None else parse_size(fail_over)
    except InputError as error:
        raise click.BadParameter(str(error), param_hint="--fail-over") from None
    opened = workspace()
    progress = Progress()

    if all_profiles:
        _show_profiles(progress, afresh=afresh, as_json=as_json)
        too_large = _first_over(limit, opened.home.profiles(), names_path=not as_json)
    else:
        diagnosis = wait_for(diagnose_home(opened, progress, afresh=afresh), progress)
        too_large = _first_over(limit, [opened.home], names_path=not as_json)
        if not as_json:
            _show(diagnosis)
        elif too_large:
            emit_json(diagnosis.as_json() | error_json(too_large))
        else:
            emit_json(diagnosis.as_json())
    if too_large:
        too_large.is_in_json = True
        raise too_large


def _first_over(limit: int | None, homes: list[Home], *, names_path: bool) -> OverLimitError | None:
    for home in homes:
        size = stored_bytes(home.store)
        if limit is not None and size > limit:
            return OverLimitError(
                f"The store takes {format_bytes(size)}, over the limit of {format_bytes(limit)}.",
                f"It is {home.store}." if names_path else "",
            )
    return None


def _show(diagnosis: Diagnosis) -> None:
    paragraph(f"The store takes {format_bytes(diagnosis.store_bytes)}. {diagnosis.verdict}")
    show_problems(diagnosis.health)
    for number, finding in enumerate(diagnosis.findings, 1):
        say()
        paragraph(finding.sentence, f"{number}. ", "   ")
        paragraph(finding.remedy, "   ", "   ")
    if not diagnosis.is_measured:
        return

    for title, rows in diagnosis.sections().items():
        _show_section(title, rows)
    for kind, shares in diagnosis.largest.items():
        rows = [(share.label, share.bytes) for share in shares[:_LARGEST_SHOWN]]
        _show_section(f"Largest {kind}", rows)
    say()
    paragraph(f"{diagnosis.growth} `hermes-tui growth` shows each day.")
    for note in diagnosis.notes:
        paragraph(note)


def _show_section(title: str, rows: list[tuple[str, int]]) -> None:
    if rows:
        say(f"\n{title}")
        table([(format_bytes(size), label) for label, size in rows], "><", indent="  ")


def _show_profiles(progress: Progress, *, afresh: bool, as_json: bool) -> None:
    opened = workspace()

    async def collect() -> list[tuple[Home, Diagnosis | HermesTuiError]]:
        return [pair async for pair in profiles.each_profile(opened, progress, afresh=afresh)]

    results = wait_for(collect(), progress)
    if as_json:
        emit_json([_profile_entry(home, diagnosis) for home, diagnosis in results])
    else:
        rows = [profiles.cells(home, diagnosis) for home, diagnosis in results]
        table([profiles.HEADINGS, *rows], "<>>>>><")


def _profile_entry(home: Home, diagnosis: Diagnosis | HermesTuiError) -> dict[str, Any]:
    entry: dict[str, Any] = {"profile": home.profile}
    if isinstance(diagnosis, HermesTuiError):
        return entry | {"error": diagnosis.message.replace(str(home.store), "state.db")}
    if diagnosis.health.needs_rescue:
        entry["error"] = diagnosis.health.problems[0].what
    return entry | diagnosis.as_json()
