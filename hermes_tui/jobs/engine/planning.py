"""Complete a job's plan with what the engine knows: holders, disk space, the gateway, and what blocks it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hermes_tui.errors import HotJournalError, RefusedError, os_failure
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space, gateway, making_room
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Offer
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.engine.steps import (
    KEEP_HERMES_STOPPED,
    SHRINKS_LATER,
    ReturnSpace,
    Step,
    Vacuum,
)
from hermes_tui.store.health.problems import REPLICATED
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders, check_shared_write
from hermes_tui.store.tables import sessions
from hermes_tui.workspace import Workspace

_ONLY_ONCE = ". After one `sessions optimize --incremental`, the file shrinks while Hermes runs"


async def make_plan(job: Job, inspection: Inspection, *, recover: bool = False) -> Plan:
    """Only reads, except that with `recover` the half-written transaction of a killed process is rolled back first."""
    with os_errors():
        if job.reads_store and recover and not inspection.workspace.read_only:
            await recover_journal(inspection.workspace)
        mark, size = (
            vacuum.change_mark(inspection.home.store),
            vacuum.stored_bytes(inspection.home.store),
        )
        newest_row = await inspection.store.read(sessions.newest_row_id) if job.reads_store else 0
        proposal = await job.propose(inspection)
        plan = Plan(
            job,
            proposal,
            permits=inspection.permits,
            holders=inspection.holders,
            stop_gateway_at=await _first_step_with_gateway_stopped(proposal.steps, inspection),
            bytes_before=size,
            newest_row=newest_row,
            store_mark=mark,
        )
        plan = await _with_disk_needs(await _with_shrinking(plan, job, inspection), inspection)
        try:
            await check_allowed(plan, inspection.workspace, inspection.holders)
        except RefusedError as refusal:
            return _amend(plan, blockers=(refusal, *plan.proposal.blockers))
        return plan


def _amend(plan: Plan, **changes: Any) -> Plan:
    return replace(plan, proposal=replace(plan.proposal, **changes))


async def _first_step_with_gateway_stopped(
    steps: Sequence[Step], inspection: Inspection
) -> int | None:
    if inspection.alone or not inspection.permits.restart_gateway:
        return None
    for at, step in enumerate(steps):
        if step.needs_solitude or (
            step.opens_store
            and not await can_write_beside(inspection.workspace, inspection.holders)
        ):
            return at
        if (
            isinstance(step, ReturnSpace)
            and not step.no_vacuum
            and not await inspection.is_incremental()
        ):
            return at
    return None


async def can_write_beside(workspace: Workspace, holders: Holders) -> bool:
    try:
        check_shared_write(holders, await workspace.store.read(vacuum.journal_mode))
    except RefusedError:
        return False
    return True


def _vacuum_step(plan: Plan, *, alone: bool) -> ReturnSpace | None:
    alone = alone or plan.stop_gateway_at is not None
    return next(
        (
            step
            for step in plan.proposal.steps
            if isinstance(step, ReturnSpace) and step.vacuums(alone=alone)
        ),
        None,
    )


async def _with_shrinking(plan: Plan, job: Job, inspection: Inspection) -> Plan:
    """Says whether the file will shrink, and how."""
    vacuums = _vacuum_step(plan, alone=inspection.alone) is not None
    returns_space = any(isinstance(step, ReturnSpace) for step in plan.proposal.steps)
    shrinks = vacuums or (returns_space and await inspection.is_incremental())
    notes = list(plan.proposal.notes)
    if plan.stop_gateway_at is not None:
        notes.append(gateway.notice(inspection.home))
    elif vacuums or any(step.needs_solitude for step in plan.proposal.steps):
        notes.append(KEEP_HERMES_STOPPED)
    if returns_space and not shrinks:
        notes.append(SHRINKS_LATER)
    if vacuums and (await inspection.store.features()).is_replicated:
        offer = (
            Offer("v", "No VACUUM", {"no_vacuum": True}) if "no_vacuum" in job.options() else None
        )
        warning = REPLICATED + " --no-vacuum avoids that." * bool(offer)
        plan = _amend(plan, warnings=(*plan.proposal.warnings, warning), offer=offer)
    return _amend(replace(plan, shrinks=shrinks), notes=tuple(notes))


async def _with_disk_needs(plan: Plan, inspection: Inspection) -> Plan:
    needs = disk_space.needs(
        disk_needed(plan, inspection.home, alone=inspection.alone), alone=inspection.alone
    )
    if any(need.missing for need in needs):
        step = _vacuum_step(plan, alone=inspection.alone)
        advice = await making_room.advice(inspection, needs, step.size_after if step else None)
        plan = _amend(plan, blockers=(*plan.proposal.blockers, *disk_space.blockers(needs, advice)))
    return replace(plan, needs=needs)


def disk_needed(plan: Plan, home: Home, *, alone: bool) -> list[tuple[Path, int]]:
    """Steps run one after another, so the hungriest counts. The undo file stays."""
    by_step = [step.disk_needed(home) for step in plan.proposal.steps]
    if step := _vacuum_step(plan, alone=alone):
        by_step.append(disk_space.for_vacuum(home.store, step.size_after, plan.permits.scratch))
    hungriest = max(by_step, key=lambda wanted: sum(size for _, size in wanted), default=[])
    return (
        [*hungriest, (home.folder, plan.proposal.undo_bytes)]
        if plan.proposal.undo_bytes
        else hungriest
    )


async def check_allowed(plan: Plan, workspace: Workspace, holders: Holders) -> None:
    if plan.proposal.steps:
        workspace.check_writable()
    if holders and plan.stop_gateway_at is not None:
        gateway.check_restartable(workspace.home, holders)
    beside_holders = plan.proposal.steps[: plan.stop_gateway_at]
    if holders and any(step.needs_solitude for step in beside_holders):
        is_plain_vacuum = any(
            isinstance(step, Vacuum) and step.incremental is None for step in beside_holders
        )
        raise holders.refusal("This job needs it to itself.", _ONLY_ONCE * is_plain_vacuum)
    if any(step.opens_store for step in beside_holders):
        check_shared_write(holders, await workspace.store.read(vacuum.journal_mode))
    if any(step.opens_store and step.changes_messages for step in plan.proposal.steps):
        await workspace.store.read(fts.check_writable)


async def recover_journal(workspace: Workspace) -> bool:
    """SQLite rolls a hot journal back when the store is first read through a read-write connection."""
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
