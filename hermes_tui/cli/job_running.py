"""Run a job from the command line: the preview, the question and the receipt."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import click

from hermes_tui.cli.invocation import workspace
from hermes_tui.cli.output import (
    StoppedError,
    emit_json,
    error_json,
    paragraph,
    say,
    table,
    wait_for,
)
from hermes_tui.errors import HermesTuiError, RefusedError, UnfinishedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection, Permits
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.planning import make_plan
from hermes_tui.jobs.engine.proposal import Item
from hermes_tui.jobs.engine.reports import Plan, Receipt, RecordsRuns, skips_by_reason
from hermes_tui.jobs.engine.run import Run
from hermes_tui.progress import Progress
from hermes_tui.store.changes.change import Skip
from hermes_tui.units import counted, format_bytes
from hermes_tui.workspace import Workspace

_ITEMS_SHOWN = 15


def _can_ask() -> bool:
    # Python has None for a stream that was closed when it started.
    return all(
        stream and not stream.closed and stream.isatty() for stream in (sys.stdin, sys.stderr)
    )


def _check_can_run(opened: Workspace, *, dry_run: bool, yes: bool) -> None:
    if not dry_run:
        opened.check_writable()
        if not yes and not _can_ask():
            raise RefusedError(
                "There is no terminal to ask on.",
                "Pass --yes to go ahead, or --dry-run to preview.",
            )


def _plan(job: Job, opened: Workspace, *, dry_run: bool, yes: bool, **permits: Any) -> Plan:
    progress = Progress()

    async def planning() -> Plan:
        found = await Inspection.begin(
            opened, progress, Permits(**permits), previewed=dry_run or not yes
        )
        plan = await make_plan(job, found, recover=not dry_run)
        if plan.proposal.blockers and not dry_run:
            raise plan.proposal.blockers[0]
        return plan

    try:
        return wait_for(planning(), progress, only_on_terminal=job.is_unattended)
    except HermesTuiError as error:
        if not dry_run:
            _record(job, opened.home, None, error)
        raise


def _record(job: Job, home: Home, plan: Plan | None, result: Receipt | HermesTuiError) -> None:
    if isinstance(job, RecordsRuns):
        job.record(home, plan, result)


def _confirm(question: str) -> None:
    if not click.confirm(f"\n{question}", default=False, err=True):
        raise RefusedError("Nothing was changed.")


def _run(job: Job, plan: Plan, opened: Workspace, show: Callable[[Receipt], None]) -> None:
    """The receipt is shown after a failure too, if anything was done by then."""
    progress = Progress()
    run = Run(opened, plan, progress)
    try:
        wait_for(run.run(), progress, only_on_terminal=job.is_unattended)
    except HermesTuiError as error:
        _record(job, opened.home, plan, error)
        if (
            (receipt := run.receipt()).rows
            or receipt.undo_name
            or isinstance(error, UnfinishedError)
        ):
            show(replace(receipt, details=receipt.details | error_json(error)))
            error.is_in_json = True
        raise
    _record(job, opened.home, plan, run.receipt())
    show(run.receipt())


def run_job(job: Job, *, dry_run: bool, yes: bool, as_json: bool, **permits: Any) -> None:
    opened, yes = workspace(), yes or not job.asks
    _check_can_run(opened, dry_run=dry_run, yes=yes)
    plan = _plan(job, opened, dry_run=dry_run, yes=yes, **permits)
    if dry_run:
        emit_json(plan.as_json()) if as_json else _show_plan(plan, every_item=True)
        return
    if plan.proposal.question and not yes:
        _show_plan(plan, err=True)
        _confirm(plan.proposal.question)
    elif not job.is_unattended:
        for warning in plan.proposal.warnings:
            paragraph(f"Warning: {warning}", err=True)
    _run(
        job,
        plan,
        opened,
        lambda receipt: emit_json(receipt.as_json()) if as_json else _show_receipt(receipt),
    )


def run_in_every_profile(
    job: Job, *, dry_run: bool, yes: bool, as_json: bool, **permits: Any
) -> None:
    """One preview and one question. A profile that fails is reported, and the others go on."""
    opened, yes = workspace(), yes or not job.asks
    _check_can_run(opened, dry_run=dry_run, yes=yes)
    plans: dict[Workspace, Plan] = {}
    results: dict[str, dict[str, Any]] = {}
    failed: list[str] = []

    def attempt(profile: Workspace, work: Callable[[Workspace], None]) -> None:
        try:
            work(profile)
        except StoppedError:
            raise
        except HermesTuiError as error:
            name = profile.home.profile
            results[name] = results.get(name, {}) | error_json(error)
            failed.append(name)
            paragraph(f"Profile {name}: {error}", err=True)

    def preview(profile: Workspace) -> None:
        plan = _plan(job, profile, dry_run=dry_run, yes=yes, **permits)
        plans[profile], results[profile.home.profile] = plan, plan.as_json()
        if not as_json if dry_run else not yes:
            say(f"\n── {profile.home.profile}", err=not dry_run)
            _show_plan(plan, err=not dry_run)

    def run(profile: Workspace) -> None:
        def show(receipt: Receipt) -> None:
            results[profile.home.profile] = receipt.as_json()
            if not as_json and (receipt.summary or receipt.notes):
                say(f"\n── {profile.home.profile}")
                _show_receipt(receipt, f"-p {profile.home.profile} ")

        _run(job, plans[profile], profile, show)

    for home in opened.home.profiles():
        attempt(replace(opened, home=home), preview)
    if not (dry_run or yes) and (
        with_work := sum(bool(plan.proposal.question) for plan in plans.values())
    ):
        _confirm(f"{job.title} in {counted(with_work, 'profile')}?")
    for profile in () if dry_run else plans:
        attempt(profile, run)
    if as_json:
        emit_json([{"profile": name} | result for name, result in results.items()])
    if failed:
        error = HermesTuiError(
            f"It failed in {counted(len(failed), 'profile')}: {', '.join(failed)}."
        )
        error.is_in_json = True
        raise error


def show_items(
    items: Sequence[Item], most: int | None, unit: str = "Rows", *, err: bool = False
) -> None:
    rows = [
        (item.id, f"{item.rows:,}", format_bytes(item.bytes), item.label) for item in items[:most]
    ]
    if rows:
        table([("", unit, "Bytes", ""), *rows], "<>><", indent="  ", err=err)
    if len(rows) < len(items):
        say(f"  and {len(items) - len(rows):,} more; --dry-run lists them all", err=err)


def show_skips(skipped: tuple[Skip, ...], *, err: bool = False) -> None:
    for line in skips_by_reason(skipped):
        paragraph(line, "Skipped ", "  ", err=err)


def _show_plan(plan: Plan, *, every_item: bool = False, err: bool = False) -> None:
    paragraph(plan.proposal.summary or "Nothing to do.", err=err)
    show_items(
        plan.proposal.items, None if every_item else _ITEMS_SHOWN, plan.proposal.item_unit, err=err
    )
    show_skips(plan.proposal.skipped, err=err)
    for name, value in plan.facts():
        paragraph(value, f"{name + ':':<13}", " " * 13, err=err)
    for text in (
        *plan.proposal.notes,
        *(f"Warning: {w}" for w in plan.proposal.warnings),
        *(f"Blocked: {b}" for b in plan.proposal.blockers),
    ):
        paragraph(text, err=err)


def _show_receipt(receipt: Receipt, profile_option: str = "") -> None:
    if receipt.summary:
        paragraph(receipt.summary)
        show_skips(receipt.skipped)
    for name, value in receipt.facts():
        say(f"{name + ':':<13}{value}")
    for note in receipt.notes:
        paragraph(note)
    if receipt.undo_name:
        say(f"To take it back: hermes-tui {profile_option}undo")
