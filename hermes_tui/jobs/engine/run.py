"""Run a plan, and measure what it did."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from itertools import groupby
from typing import Any

from filelock import FileLock, Timeout

from hermes_tui import new_files
from hermes_tui.errors import CheckFailedError, RefusedError
from hermes_tui.home.gateway import kept_out
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import gateway
from hermes_tui.jobs.engine.inspection import holders_now
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.planning import check_allowed, disk_needed, os_errors
from hermes_tui.jobs.engine.reports import Plan, Receipt
from hermes_tui.jobs.engine.steps import MergeIndexes, ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.memory import return_free_memory
from hermes_tui.progress import Progress
from hermes_tui.store.sizes import cache
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders
from hermes_tui.workspace import Workspace

_QUICKLY_CHECKED_BYTES = 200_000_000


def _needs_check(steps: Sequence[Step], home: Home) -> bool:
    if any(step.expects_damage for step in steps):
        return False
    if all(step.is_slight for step in steps):
        return vacuum.file_bytes(home.store) <= _QUICKLY_CHECKED_BYTES
    return True


def _keeps_hermes_waiting(step: Step) -> bool:
    return step.needs_store_alone or (step.opens_store and not step.is_slight)


class Run:
    """One run of a plan. It may be stopped anywhere, and `receipt` says what was done by then."""

    def __init__(self, workspace: Workspace, plan: Plan, progress: Progress) -> None:
        self._workspace = workspace
        self._plan = plan
        self._proposal = plan.proposal
        self._writer = Writer(workspace, progress, plan.newest_row, plan.permits.scratch)
        if self._proposal.undo_bytes:
            self._writer.begin_undo_file(plan.job.name, plan.job.undo_holds)
        for counts in self._proposal.counts:
            self._writer.outcome.add_counts(counts)
        self._bytes_before = plan.bytes_before
        self._reached_end = False

    async def run(self) -> None:
        if self._proposal.blockers:
            raise self._proposal.blockers[0]
        if self._proposal.steps:
            return_free_memory()  # that the planning took
            with os_errors(), self._job_lock(), self._outdating_sizes():
                await self._check_again_and_run()
        outcome = Outcome.total(self._writer.outcomes)
        if outcome.failed_checks:
            raise CheckFailedError(
                "The check before a commit failed, so that step was rolled back "
                f"({'; '.join(outcome.failed_checks[:3])}).",
                "Nothing is lost. The store may have a trigger that hermes-tui does not know.",
            )
        self._reached_end = True
        if outcome.unfinished:
            raise outcome.unfinished[0]

    async def _check_again_and_run(self) -> None:
        """The plan may be old by now: the user can take minutes to say yes."""
        plan, writer = self._plan, self._writer
        self._bytes_before = vacuum.stored_bytes(writer.home.store)
        await self._look_for_holders()
        restart = await check_allowed(plan, self._workspace, writer.holders)
        writer.require_disk(disk_needed(plan, writer.home, alone=writer.alone))
        if restart is None:
            await self._run_steps(self._proposal.steps)
        else:
            await self._run_around_a_stop(restart)

    async def _look_for_holders(self) -> None:
        self._writer.holders = await holders_now(
            self._workspace.home, assume_stopped=self._plan.permits.assume_stopped
        )

    async def _run_steps(self, steps: Sequence[Step]) -> None:
        for calls_hermes, group in groupby(steps, key=lambda step: step.calls_hermes):
            if calls_hermes:
                for step in group:
                    await step.run(self._writer)
                await self._look_for_holders()  # its command may have started a gateway
            else:
                await self._run_with_locks(list(group))

    async def _run_with_locks(self, steps: list[Step]) -> None:
        """The store is opened only when a step needs it."""
        writer = self._writer
        with ExitStack() as locks:
            wants_gateway_lock = writer.alone and any(map(_keeps_hermes_waiting, steps))
            if wants_gateway_lock and not locks.enter_context(kept_out(writer.home)):
                writer.holders = gateway.STARTING
            if writer.holders and any(step.needs_store_alone for step in steps):
                raise writer.holders.refusal("This job needs it to itself.")
            is_checked = _needs_check(steps, writer.home)
            while steps and not steps[0].opens_store:
                await steps.pop(0).run(writer)
            if steps:
                async with writer.store_open(checked=is_checked):
                    for step in steps:
                        await step.run(writer)

    async def _run_around_a_stop(self, restart: gateway.Restart) -> None:
        plan, writer = self._plan, self._writer
        before = self._proposal.steps[: plan.stop_gateway_at]
        during = self._proposal.steps[plan.stop_gateway_at :]
        if isinstance(during[0], ReturnSpace):
            before = (*before, MergeIndexes())  # so that only the VACUUM is left for the stop
        await self._run_steps(before)
        assume_stopped = plan.permits.assume_stopped
        async with gateway.stopped(restart, writer.progress, assume_stopped=assume_stopped):
            writer.holders = Holders()
            await self._run_steps(during)
        writer.outcome.notes.append(
            "The gateway was stopped for a part of this, and has been started again."
        )

    def receipt(self) -> Receipt:
        proposal = self._proposal
        outcome = Outcome.total(self._writer.outcomes)
        if proposal.steps:
            summary, notes = proposal.report(outcome), list(outcome.notes)
        else:
            summary, notes = proposal.summary, list(proposal.notes)
        if not self._reached_end:
            summary = f"Stopped. {summary}" if outcome.rows else "Stopped."
            notes = ["The store is sound. Run the job again to finish it."]
        notes += map(str, outcome.unfinished[1:])  # the first is the job's error
        undo_files = [undo.path for undo in self._writer.undo_files if undo.path]
        if len(undo_files) > 1:
            notes.append(
                f"This left {len(undo_files)} undo files. "
                "Undo takes them back one by one, newest first."
            )
        return Receipt(
            summary=summary,
            finished=self._reached_end and not outcome.unfinished,
            rows=outcome.rows,
            bytes_before=self._bytes_before,
            bytes_after=vacuum.stored_bytes(self._workspace.home.store),
            undo_bytes=sum(map(vacuum.file_bytes, undo_files)),
            undo_name=undo_files[-1].stem if undo_files else None,
            skipped=tuple(dict.fromkeys([*proposal.skipped, *outcome.skipped])),
            notes=tuple(notes),
            details=self._measured_details(outcome),
        )

    def _measured_details(self, outcome: Outcome) -> dict[str, Any]:
        details = dict(self._proposal.details)
        for counts in self._proposal.counts:
            for name, value in asdict(outcome.counts(type(counts))).items():
                if name in details:
                    details[name] = value
        return details

    @contextmanager
    def _outdating_sizes(self) -> Iterator[None]:
        """Mark the cached sizes as outdated, if the cache could not notice this job by itself.

        Before the job, in case we are killed, and after, in case somebody has measured meanwhile.
        """
        store = self._workspace.home.store
        edits_unseen = any(
            step.opens_store and step.changes_messages and not step.leaves_signs
            for step in self._proposal.steps
        )
        if edits_unseen:
            cache.note_edit(store)
        try:
            yield
        finally:
            if edits_unseen:
                cache.note_edit(store)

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
