"""Complete a job's proposal with what the engine knows: holders, disk space and the gateway."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hermes_tui.errors import HotJournalError, RefusedError, os_failure
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space, gateway, making_room
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Offer, Proposal
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.engine.steps import (
    KEEP_HERMES_STOPPED,
    SHRINKS_LATER,
    DetachCjkIndex,
    ReturnSpace,
    Step,
    Vacuum,
)
from hermes_tui.store.health.problems import REPLICATED
from hermes_tui.store.hermes import audit
from hermes_tui.store.indexes import cjk, fts
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders
from hermes_tui.store.tables import sessions
from hermes_tui.workspace import Workspace

_ADVICE = ". After one `hermes-tui optimize --incremental`, the file shrinks while Hermes runs"
_DETACHES_CJK = (
    "This first detaches Hermes's CJK search index, whose tokenizer only Hermes can load. "
    "Until Hermes has rebuilt it, a search for one or two CJK characters is slower there."
)


async def make_plan(job: Job, inspection: Inspection, *, recover: bool = False) -> Plan:
    """Only reads. With `recover`, it first rolls back what a killed program left half written."""
    workspace, store_path = inspection.workspace, inspection.home.store
    with os_errors():
        reads_store = job.reads_store and not (job.creates_store and vacuum.is_absent(store_path))
        if reads_store and recover and not workspace.read_only:
            await recover_journal(workspace)
        store_mark = vacuum.change_mark(store_path)
        bytes_before = vacuum.stored_bytes(store_path)
        newest_row = await inspection.store.read(sessions.newest_row_id) if reads_store else 0
        proposal = await job.propose_with_dates(inspection)
        proposal = await _with_cjk_detached(proposal, job, inspection)
        plan = Plan(
            job,
            proposal,
            permits=inspection.permits,
            holders=inspection.holders,
            stop_gateway_at=await _first_step_with_gateway_stopped(proposal.steps, inspection),
            bytes_before=bytes_before,
            newest_row=newest_row,
            store_mark=store_mark,
        )
        plan = await _with_shrinking(plan, inspection)
        plan = await _with_disk_needs(plan, inspection)
        try:
            await check_allowed(plan, workspace, inspection.holders)
        except RefusedError as refusal:
            blockers = (refusal, *plan.proposal.blockers)
            return replace(plan, proposal=replace(plan.proposal, blockers=blockers))
        return plan


async def _with_cjk_detached(proposal: Proposal, job: Job, inspection: Inspection) -> Proposal:
    """Begin by detaching the CJK index, if the job needs that.

    Only where a user sees the offer and Hermes can be stopped. Elsewhere the job is refused.
    """
    if job.is_unattended or not inspection.can_be_alone or not _changes_messages(proposal.steps):
        return proposal
    if not (await inspection.store.features()).has_cjk_triggers:
        return proposal
    return replace(
        proposal,
        steps=(DetachCjkIndex(), *proposal.steps),
        warnings=(*proposal.warnings, _DETACHES_CJK),
        notes=(*proposal.notes, cjk.HOW_TO_REBUILD),
    )


def _changes_messages(steps: Sequence[Step]) -> bool:
    return any(step.opens_store and step.changes_messages for step in steps)


async def _first_step_with_gateway_stopped(
    steps: Sequence[Step], inspection: Inspection
) -> int | None:
    if inspection.alone or not inspection.permits.restart_gateway:
        return None
    for position, step in enumerate(steps):
        if step.needs_store_alone:
            return position
        may_vacuum = isinstance(step, ReturnSpace) and not step.no_vacuum
        if may_vacuum and not await inspection.is_incremental():
            return position
    return None


def _vacuum_step(plan: Plan, *, alone: bool) -> ReturnSpace | None:
    will_be_alone = alone or plan.stop_gateway_at is not None
    for step in plan.proposal.steps:
        if isinstance(step, ReturnSpace) and step.vacuums(alone=will_be_alone):
            return step
    return None


async def _with_shrinking(plan: Plan, inspection: Inspection) -> Plan:
    """The plan, with whether the file will shrink, and the notes that say how."""
    proposal = plan.proposal
    vacuums = _vacuum_step(plan, alone=inspection.alone) is not None
    returns_space = any(isinstance(step, ReturnSpace) for step in proposal.steps)
    shrinks = vacuums or (returns_space and await inspection.is_incremental())

    notes = list(proposal.notes)
    if plan.stop_gateway_at is not None:
        notes.append(gateway.NOTICE)
    elif vacuums or any(step.needs_store_alone for step in proposal.steps):
        notes.append(KEEP_HERMES_STOPPED)
    if returns_space and not shrinks:
        notes.append(SHRINKS_LATER)

    if vacuums and (await inspection.store.features()).is_replicated:
        proposal = replace(proposal, warnings=(*proposal.warnings, REPLICATED))
        if "no_vacuum" in plan.job.options():
            proposal = replace(proposal, offer=Offer("No VACUUM", {"no_vacuum": True}))
            notes.append("--no-vacuum spares the replica.")
    return replace(plan, shrinks=shrinks, proposal=replace(proposal, notes=tuple(notes)))


async def _with_disk_needs(plan: Plan, inspection: Inspection) -> Plan:
    proposal, alone = plan.proposal, inspection.alone
    needs = disk_space.needs(disk_needed(plan, inspection.home, alone=alone), alone=alone)
    if any(need.missing for need in needs):
        step = _vacuum_step(plan, alone=alone)
        advice = await making_room.advice(inspection, needs, step.size_after if step else None)
        blockers = (*proposal.blockers, *disk_space.blockers(needs, advice))
        proposal = replace(proposal, blockers=blockers)
    return replace(plan, needs=needs, proposal=proposal)


def disk_needed(plan: Plan, home: Home, *, alone: bool) -> list[tuple[Path, int]]:
    """Steps run one after another, so the one that needs most counts. The undo file stays."""
    by_step = [step.disk_needed(home) for step in plan.proposal.steps]
    step = _vacuum_step(plan, alone=alone)
    if step is not None:
        by_step.append(disk_space.for_vacuum(home.store, step.size_after, plan.permits.scratch))
    most = max(by_step, key=lambda wanted: sum(size for _, size in wanted), default=[])
    if plan.proposal.undo_bytes:
        return [*most, (home.folder, plan.proposal.undo_bytes)]
    return most


async def check_allowed(
    plan: Plan, workspace: Workspace, holders: Holders
) -> gateway.Restart | None:
    """For the preview, and again before the first write. Returns the restart, if one is needed."""
    steps = plan.proposal.steps
    if steps:
        workspace.check_writable()
    restart = None
    if holders and plan.stop_gateway_at is not None:
        restart = await gateway.Restart.prepare(workspace.home, holders)
    for step in steps[: plan.stop_gateway_at]:
        if holders and step.needs_store_alone:
            is_plain_vacuum = isinstance(step, Vacuum) and step.incremental is None
            other_way = _ADVICE if is_plain_vacuum else ""
            raise holders.refusal("This job needs it to itself.", other_way)
    if _changes_messages(steps) and not isinstance(steps[0], DetachCjkIndex):
        await workspace.store.read(fts.check_writable)
    tables = sorted({table for step in steps for table in step.deletes_from})
    if tables:
        await workspace.store.read(audit.check_deletes, tables)
    return restart


async def recover_journal(workspace: Workspace) -> bool:
    """SQLite rolls a hot journal back at the first read through a read-write connection."""
    try:
        await workspace.store.features()
    except HotJournalError:
        async with workspace.store.connect(write=True):
            return True
    return False


@contextmanager
def os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise os_failure(error) from error
