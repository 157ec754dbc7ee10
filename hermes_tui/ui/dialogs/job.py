"""The one dialog of every job: preview, question, progress, receipt."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Button, ProgressBar, Static

from hermes_tui.errors import HermesTuiError, UnfinishedError
from hermes_tui.jobs.engine.inspection import Inspection, Permits
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.planning import make_plan
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.engine.run import Run
from hermes_tui.progress import Progress
from hermes_tui.ui.dialogs import job_text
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
    "over": "esc  Close",
}


class JobDialog(Dialog[None]):
    AUTO_FOCUS = "#no"
    BINDINGS = [
        Binding("y", "yes", show=False),
        Binding("n", "close", show=False),
        Binding("i", "details", show=False),
        Binding("H", "stop_hermes", show=False),
        Binding("plus", "take_offer", show=False),
        Binding("down,j", "scroll(1)", show=False),
        Binding("up,k", "scroll(-1)", show=False),
    ]

    def __init__(self, job: Job, after_run: Callable[[], None]) -> None:
        """`after_run` is called on closing, if the job was started.

        A screen's result would not do: Textual hands that to whoever opened the screen, which is
        often a dialog that has closed since.
        """
        super().__init__(job.title)
        self.job = job
        self._after_run = after_run
        self.stage: Stage = "planning"
        self._progress = Progress()
        self._plan: Plan | None = None  # while it is previewed
        self._permits = Permits()
        self._shows_details = False
        self._was_started = False
        self._is_closed = False
        self._stage_began = time.monotonic()

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(classes="text", can_focus=False):
            yield Static(id="report")
        yield Table(ITEM_COLUMNS)
        yield Static(id="phase")
        yield ProgressBar(show_eta=False, show_percentage=False)
        yield Static(id="ask")
        with Horizontal(classes="buttons"):
            yield button("", "details", "details")
            yield button("", "stop_hermes", "stop-hermes")
            yield button("", "take_offer", "offer")
            yield Static(classes="spacer")
            yield button("", "close", "no")
            yield button("", "yes", "yes")

    def on_mount(self) -> None:
        self.set_interval(0.1, self._show_progress)
        self._start_planning()

    @property
    def _is_busy(self) -> bool:
        return self.stage not in ("asking", "over")

    def _enter(self, stage: Stage, report: Sequence[Piece] = (), plan: Plan | None = None) -> None:
        if self._is_closed:  # Esc came just before the worker's answer
            return
        self.stage = stage
        self._stage_began = time.monotonic()
        self._plan = plan
        self.query_one(".text").display = not self._is_busy
        self.query_one("#phase").display = self._is_busy
        self.query_one(ProgressBar).display = self._is_busy
        self.query_one("#report", Static).update(content(*report))
        self.query_one(Table).display = False
        self.query_one("#ask").display = stage == "asking"
        self._label_buttons(
            {"#details": "", "#stop-hermes": "", "#offer": "", "#no": _CLOSE_LABELS[stage]}
        )
        self._label_buttons({"#yes": "y  Yes" if stage == "asking" else ""})
        if plan:
            self._show_plan(plan)
        self.query_one("#no").focus()
        self._show_progress()

    def _show_plan(self, plan: Plan) -> None:
        proposal = plan.proposal
        # Where there is nothing to do, the details are the explanation.
        in_detail = self._shows_details or not proposal.question
        report = job_text.preview_in_detail(plan) if in_detail else job_text.preview(plan)
        self.query_one("#report", Static).update(content(*report))
        self.query_one("#ask", Static).update(content((proposal.question, "bold")))

        table = self.query_one(Table)
        table.display = in_detail and bool(proposal.items)
        table.columns[1] = table.columns[1]._replace(title=proposal.item_unit)
        table.show(len(proposal.items), lambda index: item_cells(proposal.items[index]))

        labels = {}
        if proposal.question:
            labels["#details"] = "i  Less" if in_detail else "i  Details"
        if _may_assume_stopped(plan):
            labels["#stop-hermes"] = "H  Hermes is stopped"
        elif _restart_would_help(plan):
            labels["#stop-hermes"] = "H  Restart the gateway"
        if proposal.offer:
            labels["#offer"] = f"+  {proposal.offer.label}"
        self._label_buttons(labels)

    def _label_buttons(self, labels: dict[str, str]) -> None:
        """A button without a label is not shown."""
        for selector, label in labels.items():
            changed = self.query_one(selector, Button)
            changed.label = content(label)
            changed.display = bool(label)
            changed.refresh(layout=True)  # a new label does not resize a button by itself

    def _show_progress(self) -> None:
        if self._is_closed or not self._is_busy:
            return
        progress = self._progress
        phase = str(progress)
        total = progress.total or None
        is_cancelled = any(worker.is_cancelled for worker in self.workers if worker.node is self)
        if self._was_started and (self.stage == "stopping" or is_cancelled):
            phase = "Stopping: finishing or rolling back the current step"
            total = None
        seconds = time.monotonic() - self._stage_began
        self.query_one("#phase", Static).update(
            content(f"{phase}… ", (f"{seconds:.0f} s", "muted"))
        )
        self.query_one(ProgressBar).update(total=total, progress=progress.done)

    def _start_planning(self) -> None:
        async def preview() -> None:
            inspection = await Inspection.begin(self.app.workspace, self._progress, self._permits)
            inspection.measured = self.app.catalog.current_measurement()
            plan = await make_plan(self.job, inspection)
            can_run = plan.proposal.question and not plan.proposal.blockers
            self._enter("asking" if can_run else "over", plan=plan)

        def failed(error: HermesTuiError) -> None:
            self._enter("over", job_text.failure(error))

        self._enter("planning")
        in_background(self, preview, "job", failed)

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
                    self._enter("over", job_text.receipt(run.receipt()))
                raise
            self._enter("over", job_text.receipt(run.receipt()))

        def failed(error: HermesTuiError) -> None:
            report = job_text.failure(error)
            receipt = run.receipt()
            if receipt.rows or isinstance(error, UnfinishedError):
                report += [("\n\n", ""), *job_text.receipt(receipt)]
            self._enter("over", report)

        self._was_started = True
        self._progress.begin("Starting")
        self._enter("running")
        in_background(self, work, "job", failed)

    def action_close(self) -> None:
        if self.stage == "running":
            self.stage = "stopping"
            # Not at once: a worker that is cancelled before it has begun gives no receipt.
            self.call_later(self.workers.cancel_group, self, "job")
        elif self.stage != "stopping" and self.is_active:
            self._is_closed = True
            self.close_with(None)
            if self._was_started:
                self.app.call_later(self._after_run)

    def action_details(self) -> None:
        if self._plan:
            self._shows_details = not self._shows_details
            self._show_plan(self._plan)

    def action_stop_hermes(self) -> None:
        if self._plan and _may_assume_stopped(self._plan):
            self._permits = replace(self._permits, assume_stopped=True)
            self._start_planning()
        elif self._plan and _restart_would_help(self._plan):
            self._permits = replace(self._permits, restart_gateway=True)
            self._start_planning()

    def action_take_offer(self) -> None:
        if self._plan and self._plan.proposal.offer:
            self.job = replace(self.job, **self._plan.proposal.offer.options)
            self._start_planning()

    def action_scroll(self, by: int) -> None:
        """Down through the text, where it does not fit, and then through the table."""
        text = self.query_one(VerticalScroll)
        table = self.query_one(Table)
        is_in_text = text.scroll_y < text.max_scroll_y if by > 0 else table.cursor == 0
        if is_in_text:
            text.scroll_relative(y=by, animate=False)
        elif table.display:
            table.action_move(by)


def _may_assume_stopped(plan: Plan) -> bool:
    return bool(plan.holders.doubt) and not plan.holders.processes


def _restart_would_help(plan: Plan) -> bool:
    proposal = plan.proposal
    if not plan.holders.has_gateway or plan.permits.restart_gateway:
        return False
    if not any(step.opens_store for step in proposal.steps):
        return False
    return bool(proposal.blockers) or (proposal.gain > 0 and not plan.shrinks)
