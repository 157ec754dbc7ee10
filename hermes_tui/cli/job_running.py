"""Run a job from the command line: the preview, the question and the receipt."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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
    warn,
)
from hermes_tui.errors import HermesTuiError, RefusedError, UnfinishedError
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
_LABEL_WIDTH = 13


def run_job(
    job: Job, *, dry_run: bool, yes: bool, as_json: bool, all_profiles: bool = False, **permits: Any
) -> None:
    """With `all_profiles`, there is one question, and a profile that fails stops no other."""
    opened = workspace()
    asks = job.asks and not yes and not dry_run
    if not dry_run:
        opened.check_writable()
    if asks and not _can_ask():
        raise RefusedError(
            "There is no terminal to ask on.", "Pass --yes to go ahead, or --dry-run to preview."
        )
    runner = _Runner(job, Permits(**permits), dry_run, asks, as_json, all_profiles)
    homes = opened.home.profiles() if all_profiles else [opened.home]
    runner.run([replace(opened, home=home) for home in homes])


def _can_ask() -> bool:
    # Python has None for a stream that was closed when it started.
    streams = sys.stdin, sys.stderr
    return all(stream and not stream.closed and stream.isatty() for stream in streams)


@dataclass
class _Runner:
    job: Job
    permits: Permits
    dry_run: bool
    asks: bool
    as_json: bool
    all_profiles: bool
    results: dict[str, dict[str, Any]] = field(default_factory=dict)  # the JSON, by profile
    failed: list[str] = field(default_factory=list)

    def run(self, profiles: Sequence[Workspace]) -> None:
        plans: dict[Workspace, Plan] = {}
        for profile in profiles:
            with self._attempt(profile):
                plans[profile] = self._plan(profile)
                self._preview(profile, plans[profile])
        if self.asks:
            self._ask(list(plans.values()))
        if not self.dry_run:
            for profile, plan in plans.items():
                with self._attempt(profile):
                    self._carry_out(profile, plan)
        self._print_json()
        if self.failed:
            error = HermesTuiError(
                f"It failed in {counted(len(self.failed), 'profile')}: {', '.join(self.failed)}."
            )
            error.is_in_json = True
            raise error

    @contextmanager
    def _attempt(self, profile: Workspace) -> Iterator[None]:
        name = profile.home.profile
        try:
            yield
        except HermesTuiError as error:
            self.results[name] = self.results.get(name, {}) | error_json(error)
            if self.all_profiles and not isinstance(error, StoppedError):
                self.failed.append(name)
                paragraph(f"Profile {name}: {error}", err=True)
                return
            self._print_json()
            error.is_in_json = True
            raise

    def _plan(self, profile: Workspace) -> Plan:
        progress = Progress()

        async def planning() -> Plan:
            is_shown = self.dry_run or self.asks
            inspection = await Inspection.begin(profile, progress, self.permits, previewed=is_shown)
            plan = await make_plan(self.job, inspection, recover=not self.dry_run)
            if plan.proposal.blockers and not self.dry_run:
                raise plan.proposal.blockers[0]
            return plan

        try:
            return wait_for(planning(), progress, only_on_terminal=self.job.is_unattended)
        except HermesTuiError as error:
            self._record(profile, None, error)
            raise

    def _preview(self, profile: Workspace, plan: Plan) -> None:
        if self.dry_run and self.as_json:
            self.results[profile.home.profile] = plan.as_json()
        elif self.dry_run:
            self._show_heading(profile)
            _show_plan(plan, most_items=_ITEMS_SHOWN if self.all_profiles else None)
        elif self.asks and plan.proposal.question:
            self._show_heading(profile, err=True)
            _show_plan(plan, most_items=_ITEMS_SHOWN, err=True)
        elif not self.job.is_unattended:
            for warning in plan.proposal.warnings:
                warn(warning)

    def _ask(self, plans: Sequence[Plan]) -> None:
        questions = [plan.proposal.question for plan in plans if plan.proposal.question]
        if not questions:
            return
        question = questions[0]
        if self.all_profiles:
            question = f"{self.job.title} in {counted(len(questions), 'profile')}?"
        if not click.confirm(f"\n{question}", default=False, err=True):
            raise RefusedError("Nothing was changed.")

    def _carry_out(self, profile: Workspace, plan: Plan) -> None:
        """The receipt is shown after a failure too, if anything was done by then."""
        progress = Progress()
        run = Run(profile, plan, progress)
        try:
            wait_for(run.run(), progress, only_on_terminal=self.job.is_unattended)
        except HermesTuiError as error:
            self._record(profile, plan, error)
            receipt = run.receipt()
            if receipt.rows or receipt.undo_name or isinstance(error, UnfinishedError):
                self._report(profile, receipt)
            raise
        receipt = run.receipt()
        self._record(profile, plan, receipt)
        self._report(profile, receipt)

    def _record(
        self, profile: Workspace, plan: Plan | None, result: Receipt | HermesTuiError
    ) -> None:
        if isinstance(self.job, RecordsRuns) and not self.dry_run:
            self.job.record(profile.home, plan, result)

    def _report(self, profile: Workspace, receipt: Receipt) -> None:
        if self.as_json:
            self.results[profile.home.profile] = receipt.as_json()
        elif receipt.summary or receipt.notes:
            self._show_heading(profile)
            _show_receipt(receipt)
            if receipt.undo_name:
                option = f"-p {profile.home.profile} " if self.all_profiles else ""
                say(f"To take it back: hermes-tui {option}undo")

    def _show_heading(self, profile: Workspace, *, err: bool = False) -> None:
        if self.all_profiles:
            say(f"\n── {profile.home.profile}", err=err)

    def _print_json(self) -> None:
        if self.as_json and self.all_profiles:
            emit_json([{"profile": name} | result for name, result in self.results.items()])
        elif self.as_json:
            (result,) = self.results.values()
            emit_json(result)


def show_items(
    items: Sequence[Item], most: int | None, unit: str = "Rows", *, err: bool = False
) -> None:
    rows = []
    for item in items[:most]:
        label = "" if item.label == item.id else item.label
        rows.append((item.id, f"{item.rows:,}", format_bytes(item.bytes), label))
    if rows:
        table([("", unit, "Bytes", ""), *rows], "<>><", indent="  ", err=err)
    if len(rows) < len(items):
        say(f"  and {len(items) - len(rows):,} more; --dry-run lists them all", err=err)


def show_skips(skipped: tuple[Skip, ...], *, err: bool = False) -> None:
    for line in skips_by_reason(skipped):
        paragraph(line, "Skipped ", "  ", err=err)


def _show_facts(facts: list[tuple[str, str]], *, err: bool = False) -> None:
    for label, value in facts:
        paragraph(value, f"{label}:".ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH, err=err)


def _show_plan(plan: Plan, *, most_items: int | None, err: bool = False) -> None:
    proposal = plan.proposal
    paragraph(proposal.summary or "Nothing to do.", err=err)
    show_items(proposal.items, most_items, proposal.item_unit, err=err)
    show_skips(proposal.skipped, err=err)
    _show_facts(plan.facts(), err=err)
    for note in proposal.notes:
        paragraph(note, err=err)
    for warning in proposal.warnings:
        paragraph(f"Warning: {warning}", err=err)
    for blocker in proposal.blockers:
        paragraph(f"Blocked: {blocker}", err=err)


def _show_receipt(receipt: Receipt) -> None:
    if receipt.summary:
        paragraph(receipt.summary)
        show_skips(receipt.skipped)
    _show_facts(receipt.facts())
    for note in receipt.notes:
        if note == receipt.details.get("crontab"):
            say(note)  # wrapped, it could not be copied
        else:
            paragraph(note)
