"""Run a plan, and measure what it did."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from filelock import FileLock, Timeout

from hermes_tui import new_files
from hermes_tui.errors import CheckFailedError, RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import gateway
from hermes_tui.jobs.engine.inspection import scan_holders
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.planning import can_write_beside, check_allowed, disk_needed, os_errors
from hermes_tui.jobs.engine.reports import Plan, Receipt
from hermes_tui.jobs.engine.steps import MergeIndexes, ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.progress import Progress
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders
from hermes_tui.workspace import Workspace

_CHECKED_IN_A_BLINK = 200_000_000  # bytes


def _needs_check(steps: Sequence[Step], home: Home) -> bool:
    is_slight = (
        all(step.is_slight for step in steps)
        and vacuum.file_bytes(home.store) > _CHECKED_IN_A_BLINK
    )
    return not (is_slight or any(step.expects_damage for step in steps))


class Run:
    """One run of a plan. It may be cancelled or killed anywhere, and `receipt` measures what was done by then."""

    def __init__(self, workspace: Workspace, plan: Plan, progress: Progress) -> None:
        self._workspace, self._plan = workspace, plan
        home = workspace.home
        undo = UndoWriter(
            home.undo_folder if plan.proposal.undo_bytes else None,
            plan.job.name,
            home.store,
            plan.job.undo_holds,
        )
        self._writer = Writer(workspace, progress, undo, plan.newest_row)
        self._writer.scratch = plan.permits.scratch
        for counts in plan.proposal.counts:
            self._writer.outcome.add_counts(counts)
        self._bytes_before = plan.bytes_before
        self._reached_end = False

    async def run(self) -> None:
        plan, writer, home = self._plan, self._writer, self._workspace.home
        if plan.proposal.blockers:
            raise plan.proposal.blockers[0]
        if plan.proposal.steps:
            with os_errors(), self._job_lock():
                self._bytes_before = vacuum.stored_bytes(home.store)
                # The user may have taken minutes to say yes.
                writer.holders = await scan_holders(
                    home, assume_stopped=plan.permits.assume_stopped
                )
                await check_allowed(plan, self._workspace, writer.holders)
                writer.require_disk(disk_needed(plan, home, alone=writer.alone))
                if writer.alone or plan.stop_gateway_at is None:
                    await self._run_steps(plan.proposal.steps)
                else:
                    await self._run_around_a_stop(plan.stop_gateway_at)
        outcome = Outcome.total(writer.outcomes)
        if failed := outcome.failed_checks:
            raise CheckFailedError(
                f"The check before a commit failed, so that step was rolled back ({'; '.join(failed[:3])}).",
                "Nothing is lost. The store may have a trigger that hermes-tui does not know.",
            )
        self._reached_end = True
        if outcome.unfinished:
            raise outcome.unfinished[0]

    async def _run_steps(self, steps: Sequence[Step]) -> None:
        """The store is opened only when the first step needs it."""
        first = next((at for at, step in enumerate(steps) if step.opens_store), len(steps))
        for step in steps[:first]:
            await step.run(self._writer)
        if steps[first:]:
            async with self._writer.store_open(checked=_needs_check(steps, self._workspace.home)):
                for step in steps[first:]:
                    await step.run(self._writer)

    async def _run_around_a_stop(self, at: int) -> None:
        plan, writer = self._plan, self._writer
        before, during = plan.proposal.steps[:at], plan.proposal.steps[at:]
        if isinstance(during[0], ReturnSpace) and await can_write_beside(
            self._workspace, writer.holders
        ):
            before = (*before, MergeIndexes())  # so that only the VACUUM is left for the stop
        await self._run_steps(before)
        async with gateway.stopped(
            writer.home, writer.progress, assume_stopped=plan.permits.assume_stopped
        ):
            writer.holders = Holders()
            await self._run_steps(during)
        writer.outcome.notes.append(
            "The gateway was stopped for a part of this, and has been started again."
        )

    def receipt(self) -> Receipt:
        plan, outcome = self._plan, Outcome.total(self._writer.outcomes)
        undo_files = [undo.path for undo in self._writer.undo_files if undo.path]
        summary = plan.proposal.report(outcome) if plan.proposal.steps else plan.proposal.summary
        notes = outcome.notes if plan.proposal.steps else plan.proposal.notes
        if not self._reached_end:
            summary = f"Stopped. {summary if outcome.rows else ''}".strip()
            notes = ["The store is sound. Run the job again to finish it."]
        if len(undo_files) > 1:
            notes = [
                *notes,
                f"This left {len(undo_files)} undo files. Undo takes them back one by one, newest first.",
            ]
        # The first is raised as the job's error.
        notes = [*notes, *map(str, outcome.unfinished[1:])]
        details = dict(plan.proposal.details)
        for counts in plan.proposal.counts:
            measured = asdict(outcome.counts(type(counts)))
            details |= {name: measured[name] for name in measured if name in details}
        return Receipt(
            summary=summary,
            finished=self._reached_end and not outcome.unfinished,
            rows=outcome.rows,
            bytes_before=self._bytes_before,
            bytes_after=vacuum.stored_bytes(self._workspace.home.store),
            undo_bytes=sum(map(vacuum.file_bytes, undo_files)),
            undo_name=undo_files[-1].stem if undo_files else None,
            skipped=tuple(dict.fromkeys([*plan.proposal.skipped, *outcome.skipped])),
            notes=tuple(notes),
            details=details,
        )

    @contextmanager
    def _job_lock(self) -> Iterator[None]:
        store = self._workspace.home.store.resolve()
        path = store.with_name(f"{store.name}.hermes-tui.lock")
        try:
            held = FileLock(path, blocking=False, thread_local=False).acquire()
        except Timeout:
            raise RefusedError(
                "Another hermes-tui job is running on this store.", "Wait for it to finish."
            ) from None
        with held:
            new_files.hand_over(path)
            yield
