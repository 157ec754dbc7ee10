"""Plan a job, and run the plan. The guards that every job passes are here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from hermes_tui import new_files
from hermes_tui.errors import CheckFailedError, HotJournalError, RefusedError, os_failure
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.inspection import Inspection, scan_holders
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Offer, Plan, Receipt
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.progress import Progress
from hermes_tui.store.health.problems import REPLICATED
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders, check_shared_write
from hermes_tui.store.tables import sessions
from hermes_tui.store.undo_file import UndoWriter
from hermes_tui.workspace import Workspace

_CHECKED_IN_A_BLINK = 200_000_000  # bytes


async def make_plan(job: Job, found: Inspection, *, recover: bool = False) -> Plan:
    """Only reads, except that with `recover` the half-written transaction of a killed process is rolled back first."""
    with _os_errors():
        if job.reads_store and recover and not found.workspace.read_only:
            await recover_journal(found.workspace)
        newest_row = await found.store.read(sessions.newest_row_id) if job.reads_store else 0
        size = vacuum.stored_bytes(found.home.store)
        plan = await job.plan(found)
        needs = disk_space.needs(_disk_needed(plan, found.home, alone=found.alone), alone=found.alone)
        vacuums = any(isinstance(step, ReturnSpace) and step.vacuums(alone=found.alone) for step in plan.steps)
        other_way = "; or pass --no-vacuum, which needs almost none" if vacuums and "no_vacuum" in job.options() else ""
        blockers = [*plan.blockers, *disk_space.blockers(needs, other_way)]
        if vacuums and (await found.store.features()).is_replicated:
            offer = Offer("v", "No VACUUM", {"no_vacuum": True}) if "no_vacuum" in job.options() else None
            warning = REPLICATED + " --no-vacuum avoids that." * bool(offer)
            plan = replace(plan, warnings=(*plan.warnings, warning), offer=offer)
        try:
            await _check_allowed(plan.steps, found.workspace, found.holders)
        except RefusedError as refusal:
            blockers.insert(0, refusal)
    return replace(
        plan,
        blockers=tuple(blockers),
        job_name=job.name,
        needs=needs,
        bytes_before=size,
        shrinks=vacuums,
        holders=found.holders,
        assume_stopped=found.assume_stopped,
        newest_row=newest_row,
    )


def _disk_needed(plan: Plan, home: Home, *, alone: bool) -> list[tuple[Path, int]]:
    """Steps run one after another, so the hungriest counts. The undo file stays."""
    by_step = [step.disk_needed(home, alone=alone) for step in plan.steps]
    hungriest = max(by_step, key=lambda wanted: sum(size for _, size in wanted), default=[])
    return [*hungriest, (home.folder, plan.undo_bytes)] if plan.undo_bytes else hungriest


async def _check_allowed(steps: Sequence[Step], workspace: Workspace, holders: Holders) -> None:
    if steps:
        workspace.check_writable()
    if holders and any(step.needs_solitude for step in steps):
        raise holders.refusal("This job needs it to itself.")
    if any(step.opens_store for step in steps):
        check_shared_write(holders, await workspace.store.read(vacuum.journal_mode))
    if any(step.opens_store and step.changes_messages for step in steps):
        await workspace.store.read(fts.check_writable)


def _needs_check(steps: Sequence[Step], home: Home) -> bool:
    is_slight = all(step.is_slight for step in steps) and vacuum.file_bytes(home.store) > _CHECKED_IN_A_BLINK
    return not (is_slight or any(step.expects_damage for step in steps))


class Run:
    """One run of a plan. It may be cancelled or killed anywhere, and `receipt` measures what was done by then."""

    def __init__(self, workspace: Workspace, plan: Plan, progress: Progress) -> None:
        self._workspace, self._plan = workspace, plan
        home = workspace.home
        self._undo = UndoWriter(home.undo_folder if plan.undo_bytes else None, plan.job_name, home.store)
        self._writer = Writer(workspace, progress, self._undo, plan.newest_row)
        self._writer.outcome.counts = deepcopy(dict(plan.counts))
        self._bytes_before = plan.bytes_before
        self._finished = False

    async def run(self) -> None:
        plan, writer, home = self._plan, self._writer, self._workspace.home
        if plan.blockers:
            raise plan.blockers[0]
        if plan.steps:
            with _os_errors(), self._job_lock():
                self._bytes_before = vacuum.stored_bytes(home.store)
                # The user may have taken minutes to say yes.
                writer.holders = await scan_holders(home, assume_stopped=plan.assume_stopped)
                await _check_allowed(plan.steps, self._workspace, writer.holders)
                writer.require_disk(_disk_needed(plan, home, alone=writer.alone))
                opened = writer.store_open(checked=_needs_check(plan.steps, home))
                async with opened if any(step.opens_store for step in plan.steps) else nullcontext():
                    for step in plan.steps:
                        await step.run(writer)
        if failed := writer.outcome.failed_checks:
            raise CheckFailedError(
                f"The check before a commit failed, so that step was rolled back ({'; '.join(failed[:3])}).",
                "Nothing is lost. The store may have a trigger that hermes-tui does not know.",
            )
        self._finished = True

    def receipt(self) -> Receipt:
        plan, outcome, undo = self._plan, self._writer.outcome, self._undo.path
        summary = plan.report(outcome) if plan.steps else plan.summary
        notes = outcome.notes if plan.steps else plan.notes
        if not self._finished:
            summary = f"Stopped. {summary if outcome.rows else ''}".strip()
            notes = ["The store is sound. Run the job again to finish it."]
        return Receipt(
            summary=summary,
            finished=self._finished,
            rows=outcome.rows,
            bytes_before=self._bytes_before,
            bytes_after=vacuum.stored_bytes(self._workspace.home.store),
            undo_bytes=vacuum.file_bytes(undo) if undo else 0,
            undo_name=undo.stem if undo else None,
            skipped=tuple(dict.fromkeys([*plan.skipped, *outcome.skipped])),
            notes=tuple(notes),
            details={**plan.details, **{name: outcome.counts[name] for name in plan.counts}},
        )

    @contextmanager
    def _job_lock(self) -> Iterator[None]:
        store = self._workspace.home.store.resolve()
        path = store.with_name(f"{store.name}.hermes-tui.lock")
        try:
            held = FileLock(path, blocking=False, thread_local=False).acquire()
        except Timeout:
            raise RefusedError("Another hermes-tui job is running on this store.", "Wait for it to finish.") from None
        with held:
            new_files.hand_over(path)
            yield


async def recover_journal(workspace: Workspace) -> bool:
    """SQLite rolls a hot journal back when the store is first read through a read-write connection."""
    try:
        await workspace.store.features()
    except HotJournalError:
        async with workspace.store.connect(write=True):
            return True
    return False


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise os_failure(error) from error
