"""Upkeep: run the user's policy without asking."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.combining import Part, combine
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import choice
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.reports import Plan, Receipt, RecordsRuns
from hermes_tui.jobs.shrink.optimize import Optimize, finishing
from hermes_tui.jobs.undo.discard import Discard, RemoveUndoFile
from hermes_tui.jobs.upkeep import log
from hermes_tui.jobs.upkeep.policy import Policy, policy_path, read_policy
from hermes_tui.jobs.upkeep.schedule import schedule_plan
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.store.ours.undo_file import list_undo_files
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted, format_bytes, parse_time

_WORTH_A_VACUUM = 0.03  # of the file


@dataclass(frozen=True)
class Upkeep(RecordsRuns):
    """Keep the store small, without asking: check it, remove copies, and return the pages.

    hermes-tui/upkeep.yaml in the home can add slim, retention, file cleaning and an age for undo files.
    With nothing to do, it prints nothing.
    """

    name = "upkeep"
    title = "Upkeep"
    asks = False
    is_unattended = True
    for_all_profiles = True

    schedule: str | None = choice(
        "Have Hermes's cron run it every day, or no longer.", "daily", "off"
    )

    async def propose(self, inspection: Inspection) -> Proposal:
        home = inspection.home
        if self.schedule == "off":
            return schedule_plan(home, daily=False)
        policy = read_policy(home)
        if self.schedule:
            return schedule_plan(home, daily=True)

        is_settled = log.last_check(home, _state(home, vacuum.change_mark(home.store))) is not None
        await _require_health(inspection, Depth.GLANCE if is_settled else Depth.PAGES)
        jobs = [
            job
            for key, jobs in policy.jobs.items()
            for job in jobs
            if not (is_settled and key == "reclaim")
        ]
        parts = [await Part.of(job, inspection) for job in jobs]
        parts.append(Part(Discard, await asyncio.to_thread(_old_undo_files, home, policy)))
        if not any(part.returns_space for part in parts):
            parts.append(Part(Optimize, await finishing(Proposal(""), inspection, no_vacuum=False)))
        no_vacuum = not await _vacuum_pays(inspection, parts)
        if no_vacuum and not await inspection.is_incremental():
            parts = [
                part for part in parts if part.own_steps or not part.returns_space
            ]  # those could free nothing
        plan = await combine(parts, inspection, no_vacuum=no_vacuum)
        return replace(plan, details={"mended": 0, **plan.details})

    def record(self, home: Home, plan: Plan | None, result: Receipt | HermesTuiError) -> None:
        if self.schedule or not home.folder.is_dir():
            return
        now = time.time()
        if isinstance(result, HermesTuiError) or plan is None:
            entry = log.Entry(now, str(result), failed=True)
        else:
            mark = vacuum.change_mark(home.store)
            saw_every_write = mark == plan.store_mark or bool(
                plan.proposal.steps and not plan.holders
            )
            settled = _state(home, mark) if saw_every_write and not result.skipped else ""
            freed = max(result.bytes_before - result.bytes_after, 0) + result.details.get(
                "freed_bytes", 0
            )
            checked = log.last_check(home, _state(home, plan.store_mark)) or now
            entry = log.Entry(
                now, result.summary or "Nothing to do.", freed, False, settled, checked
            )
        with suppress(OSError):  # on a full disk, the job's own error matters more
            log.add(home, entry)


def _state(home: Home, store_mark: tuple[int, ...]) -> str:
    return f"{store_mark} {vacuum.change_mark(policy_path(home))}"


async def _require_health(inspection: Inspection, depth: Depth) -> None:
    for problem in await examine(
        inspection.home.store, depth, inspection.progress, is_held=not inspection.alone
    ):
        if not problem.is_warning:
            raise RefusedError(
                f"Upkeep changed nothing, as the store is not sound. {problem.summary}",
                problem.remedy,
            )


async def _vacuum_pays(inspection: Inspection, parts: list[Part]) -> bool:
    """Nobody is watching, so Hermes is locked out only for a real gain, and never where the pages can go without."""
    store = inspection.home.store
    size = vacuum.file_bytes(store)
    unused = size - await inspection.store.read(vacuum.used_bytes)
    gain = max([unused, *(part.proposal.gain for part in parts if part.returns_space)])
    if (
        gain < _WORTH_A_VACUUM * size
        or await inspection.is_incremental()
        or (await inspection.store.features()).is_replicated
    ):
        return False
    needs = disk_space.needs(
        disk_space.for_vacuum(store, size - gain, inspection.permits.scratch), alone=False
    )
    return not disk_space.blockers(needs)


def _old_undo_files(home: Home, policy: Policy) -> Proposal:
    if policy.undo_older_than is None:
        return Proposal("")
    cutoff = parse_time(policy.undo_older_than)
    old = [
        info
        for info in list_undo_files(home.undo_folder, home.store)
        if info.is_spare and info.created < cutoff
    ]
    files = (
        f"{counted(len(old), 'old undo file')} ({format_bytes(sum(info.bytes for info in old))})"
    )
    return Proposal(
        f"{files} of jobs that lost nothing will be discarded.",
        steps=tuple(RemoveUndoFile(info.path) for info in old),
        report=lambda _: f"Discarded {files}.",
    )
