"""The one dialog of every job: preview, confirm, progress, receipt."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Button, ProgressBar, Static

from hermes_tui.errors import HermesTuiError
from hermes_tui.jobs.engine.inspection import Inspection, Permits
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.planning import make_plan
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.reports import Plan, Receipt, skips_by_reason
from hermes_tui.jobs.engine.run import Run
from hermes_tui.progress import Progress
from hermes_tui.ui.dialogs.base import ITEM_COLUMNS, Dialog, button, item_cells
from hermes_tui.ui.theme import Piece, content
from hermes_tui.ui.widgets.table import Table
from hermes_tui.ui.workers import in_background

Stage = Literal["planning", "asking", "running", "stopping", "over"]
_CLOSE_LABELS = {
    "planning": "esc  Cancel",
    "asking": "n  No",
    "running": "esc  Stop",
    "stopping": "esc  Stop",
}
_SKIPS_SHOWN = 6


class JobDialog(Dialog[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS = [
        Binding("y", "yes", show=False),
        Binding("n", "close", show=False),
        Binding("a", "assume_stopped", show=False),
        Binding("g", "restart_gateway", show=False),
        Binding("down,j", "scroll(1)", show=False),
        Binding("up,k", "scroll(-1)", show=False),
    ]

    def __init__(self, job: Job) -> None:
        super().__init__(job.title)
        self.job = job
        self.stage: Stage = "planning"
        self._progress = Progress()
        self._plan: Plan | None = None
        self._permits = Permits()
        self._ran = self._is_closed = False
        self._began = time.monotonic()

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(classes="text", can_focus=False):
            yield Static(id="report")
        yield Table(ITEM_COLUMNS)
        yield Static(id="phase")
        yield ProgressBar(show_eta=False, show_percentage=False)
        with Horizontal(classes="buttons"):
            yield Static(id="question")
            yield button("a  Hermes is stopped", "assume_stopped", "assume")
            yield button("g  Restart the gateway", "restart_gateway", "restart")
            yield button("", "take_offer", "offer")
            yield button("", "close", "no")
            yield button("y  Yes", "yes", "yes")

    def on_mount(self) -> None:
        self.set_interval(0.1, self._show_progress)
        self._start_planning()

    def _enter(self, stage: Stage, report: Iterable[Piece] = (), plan: Plan | None = None) -> None:
        if (
            self._is_closed
        ):  # Esc came just before the worker's answer, and the dialog is being taken apart
            return
        self.stage, self._began, self._plan = stage, time.monotonic(), plan
        busy = stage in ("planning", "running", "stopping")
        self.query_one("#report", Static).update(content(*report))
        self.query_one("#question", Static).update(
            content((plan.proposal.question if plan and stage == "asking" else "", "bold"))
        )
        self.query_one("#no", Button).label = _CLOSE_LABELS.get(stage, "esc  Close")
        items = plan.proposal.items if plan else ()
        table = self.query_one(Table)
        table.columns[1] = table.columns[1]._replace(title=plan.proposal.item_unit if plan else "")
        table.show(len(items), lambda index: item_cells(items[index]))
        if offer := plan and plan.proposal.offer:
            self.query_one("#offer", Button).label = f"{offer.key}  {offer.label}"
        for selector, shown in {
            ".text": not busy,
            "Table": items,
            "#phase": busy,
            "ProgressBar": busy,
            "#yes": stage == "asking",
            "#assume": plan and plan.holders.doubt and not plan.holders.processes,
            "#restart": plan and _stop_would_help(plan),
            "#offer": offer,
        }.items():
            self.query_one(selector).display = bool(shown)
        for changed in self.query(Button):
            changed.refresh(layout=True)  # a new label does not resize a button by itself
        self.query_one("#no").focus()
        self._show_progress()

    def _show_progress(self) -> None:
        if self._is_closed or self.stage in ("asking", "over"):
            return
        progress = self._progress
        stopping = self.stage == "stopping" or any(
            worker.is_cancelled for worker in self.workers if worker.node is self
        )
        phase = (
            "Stopping: finishing or rolling back the current step"
            if stopping and self._ran
            else str(progress)
        )
        self.query_one("#phase", Static).update(
            content(f"{phase}… ", (f"{time.monotonic() - self._began:.0f} s", "muted"))
        )
        self.query_one(ProgressBar).update(
            total=None if stopping else progress.total or None, progress=progress.done
        )

    def _start_planning(self) -> None:
        async def plan() -> None:
            found = await Inspection.begin(self.app.workspace, self._progress, self._permits)
            found.measured = self.app.catalog.current_measurement()
            made = await make_plan(self.job, found)
            self._enter(
                "asking" if made.proposal.question and not made.proposal.blockers else "over",
                _preview(made),
                made,
            )

        self._enter("planning")
        in_background(self, plan, "job", lambda error: self._enter("over", _failure(error)))

    def action_yes(self) -> None:
        if self.stage != "asking" or self._plan is None:
            return
        run = Run(self.app.workspace, self._plan, self._progress)

        async def work() -> None:
            try:
                await self.app.stop_other_workers()
                await run.run()
            except asyncio.CancelledError:
                if self.is_attached:
                    self._enter("over", _outcome(run.receipt()))
                raise
            self._enter("over", _outcome(run.receipt()))

        def failed(error: HermesTuiError) -> None:
            receipt = run.receipt()
            self._enter(
                "over",
                [*_failure(error), *([("\n\n", ""), *_outcome(receipt)] if receipt.rows else [])],
            )

        self._ran = True
        self._progress.begin("Starting")
        self._enter("running")
        in_background(self, work, "job", failed)

    def action_close(self) -> None:
        if self.stage == "running":
            self.stage = "stopping"
            self.call_later(
                self.workers.cancel_group, self, "job"
            )  # once it has begun, so that it can answer
        elif self.stage != "stopping":
            self._is_closed |= self.is_active
            self.close_with(self._ran)

    def action_assume_stopped(self) -> None:
        if self.query_one("#assume").display:
            self._permits = replace(self._permits, assume_stopped=True)
            self._start_planning()

    def action_restart_gateway(self) -> None:
        if self.query_one("#restart").display:
            self._permits = replace(self._permits, restart_gateway=True)
            self._start_planning()

    def on_key(self, event: events.Key) -> None:
        if self._plan and self._plan.proposal.offer and event.key == self._plan.proposal.offer.key:
            self.action_take_offer()

    def action_take_offer(self) -> None:
        if self._plan and self._plan.proposal.offer:
            self.job = replace(self.job, **self._plan.proposal.offer.options)
            self._start_planning()

    def action_scroll(self, by: int) -> None:
        """The text first, where it does not fit; then the table."""
        text = self.query_one(VerticalScroll)
        if (text.scroll_y < text.max_scroll_y) if by > 0 else not self.query_one(Table).cursor:
            text.scroll_relative(y=by, animate=False)
        else:
            self.query_one(Table).action_move(by)


def _stop_would_help(plan: Plan) -> bool:
    is_hindered = bool(plan.proposal.blockers) or (plan.proposal.gain > 0 and not plan.shrinks)
    opens_store = any(step.opens_store for step in plan.proposal.steps)
    return (
        is_hindered
        and opens_store
        and plan.holders.has_gateway
        and not plan.permits.restart_gateway
    )


def _failure(error: HermesTuiError) -> list[Piece]:
    return [(error.message, "error"), (f" {error.hint}", "")]


def _details(report: Proposal | Receipt, figures: list[tuple[str, str]]) -> Iterator[Piece]:
    skips = skips_by_reason(report.skipped)
    more = [f"and {len(skips) - _SKIPS_SHOWN:,} more"] if len(skips) > _SKIPS_SHOWN else []
    if facts := [*figures, *(("Skipped", line) for line in skips[:_SKIPS_SHOWN] + more)]:
        yield "\n", ""
    for name, value in facts:
        yield from ((f"\n{name:<13}", "muted"), (value, ""))
    if report.notes:
        yield "\n\n" + " ".join(report.notes), "muted"


def _preview(plan: Plan) -> Iterator[Piece]:
    for blocker in plan.proposal.blockers:
        yield from (*_failure(blocker), ("\n\n", ""))
    yield plan.proposal.summary, ""
    for warning in plan.proposal.warnings:
        yield f"\n\n{warning}", "warning"
    yield from _details(plan.proposal, plan.facts())


def _outcome(receipt: Receipt) -> Iterator[Piece]:
    yield receipt.summary, "good" if receipt.finished else "warning"
    yield from _details(receipt, receipt.facts())
    if receipt.undo_name:
        yield "\n\nTo take it back, close this and press u.", "muted"
