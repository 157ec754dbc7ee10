"""Upkeep: run the user's policy without asking."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from hermes_tui.errors import DamagedError, HermesTuiError, RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.combining import Part, combine
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import choice
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.reports import Plan, Receipt, RecordsRuns
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.shrink.optimize import WORTH_A_VACUUM, Optimize, finishing
from hermes_tui.jobs.undo.discard import Discard, RemoveUndoFile
from hermes_tui.jobs.upkeep import log, schedule
from hermes_tui.jobs.upkeep.policy import Policy, policy_path, read_policy
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.store.indexes import fts
from hermes_tui.store.ours.undo_file import list_undo_files
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import DAY, counted, format_bytes, format_time, parse_time

_INDEX_IS_DETACHED = "Hermes has detached its search index, so its search misses new messages."
_RULES_OVERLAP = "Some sessions match several rules, and each of those counts them."
_NEARLY_A_DAY = 0.9 * DAY  # so that a daily run is never just too early


class _AskForRepair(Step):
    opens_store = False

    async def run(self, writer: Writer) -> None:
        writer.outcome.leave_unfinished(
            _INDEX_IS_DETACHED, "Run `hermes-tui repair --restart-gateway`."
        )


@dataclass(frozen=True)
class Upkeep(RecordsRuns):
    """Keep the store small, without asking: check it, remove copies, and return the pages.

    hermes-tui/upkeep.yaml in the home can add slimming, deleting old sessions, cleaning files and
    an age for undo files. With nothing to do, it prints nothing.
    """

    name = "upkeep"
    title = "Upkeep"
    asks = False
    is_unattended = True
    for_all_profiles = True
    may_need_store_alone = True

    schedule: str | None = choice(
        "Have Hermes's cron run it every day, or no longer.", "daily", "off"
    )

    async def propose(self, inspection: Inspection) -> Proposal:
        if self.schedule == "off":
            return schedule.propose_off(inspection.home)
        if self.schedule == "daily":
            return await schedule.propose_daily(Upkeep(), inspection)

        home = inspection.home
        policy = read_policy(home)
        last_run = log.last_run_if_checked_lately(home)
        await _require_health(inspection, Depth.GLANCE if last_run else Depth.PAGES)
        state = _state(home, vacuum.change_mark(home.store))
        is_settled = last_run is not None and last_run.settled == state
        try:
            proposal = await _run_of(policy, inspection, is_settled=is_settled)
        except DamagedError:
            await _require_health(inspection, Depth.PAGES)  # which says more about it
            raise
        if last_run and proposal.steps:
            await _require_health(inspection, Depth.PAGES)

        if await _is_wholly_detached(inspection) and not _has_asked_for_repair(home):
            return replace(
                proposal,
                summary=proposal.summary or "There is nothing to remove.",
                question="Go ahead?",
                steps=(*proposal.steps, _AskForRepair()),
                warnings=(*proposal.warnings, _INDEX_IS_DETACHED),
                report=proposal.report if proposal.steps else lambda _: "",
            )
        return proposal

    def record(self, home: Home, plan: Plan | None, result: Receipt | HermesTuiError) -> None:
        if self.schedule or not home.folder.is_dir():
            return
        with suppress(OSError):  # on a full disk, the job's own error matters more
            if isinstance(result, HermesTuiError) or plan is None:
                log.add(home, log.Entry(time.time(), str(result), failed=True))
            else:
                log.add(home, _entry_of(home, plan, result))


async def _run_of(policy: Policy, inspection: Inspection, *, is_settled: bool) -> Proposal:
    parts = []
    for key, jobs in policy.jobs.items():
        if not (is_settled and key == "reclaim"):
            parts += [await Part.of(job, inspection) for job in jobs]
    parts.append(Part(Discard, await asyncio.to_thread(_old_undo_files, inspection.home, policy)))
    if not any(part.returns_space for part in parts):
        parts.append(Part(Optimize, await finishing(Proposal(""), inspection, no_vacuum=False)))
    no_vacuum = not await _vacuum_pays(inspection, parts)
    if no_vacuum and not await inspection.is_incremental():
        # Leave out the parts that would only return pages, which cannot be done.
        parts = [part for part in parts if part.own_steps or not part.returns_space]
    proposal = await combine(parts, inspection, no_vacuum=no_vacuum)
    if len(proposal.items) < sum(len(part.proposal.items) for part in parts if part.own_steps):
        proposal = replace(proposal, notes=(*proposal.notes, _RULES_OVERLAP))
    return replace(proposal, details={"mended": 0, **proposal.details})


def _entry_of(home: Home, plan: Plan, receipt: Receipt) -> log.Entry:
    now = time.time()
    has_worked = bool(plan.proposal.steps)
    mark = vacuum.change_mark(home.store)
    saw_every_write = mark == plan.store_mark or (has_worked and not plan.holders)
    last_run = log.last_run_if_checked_lately(home)
    freed_in_store = max(receipt.bytes_before - receipt.bytes_after, 0)
    return log.Entry(
        now,
        receipt.summary or "Nothing to do.",
        freed=freed_in_store + receipt.details.get("freed_bytes", 0),
        settled=_state(home, mark) if saw_every_write and not receipt.skipped else "",
        checked=last_run.checked if last_run and not has_worked else now,
    )


def _state(home: Home, store_mark: tuple[int, ...]) -> str:
    return f"{store_mark} {vacuum.change_mark(policy_path(home))}"


async def _require_health(inspection: Inspection, depth: Depth) -> None:
    store = inspection.home.store
    for problem in await examine(store, depth, inspection.progress, is_held=not inspection.alone):
        if problem.is_warning:
            continue
        if problem.name == "stale_index" and await _is_wholly_detached(inspection):
            continue
        raise RefusedError(
            f"Upkeep changed nothing, as the store is not sound. {problem.summary}", problem.remedy
        )


async def _is_wholly_detached(inspection: Inspection) -> bool:
    """Deleting rows is then safe: it does not touch the indexes, which must be rebuilt anyway."""
    features = await inspection.store.features()
    if any(map(features.is_attached, features.search_indexes)):
        return False
    return await inspection.store.read(fts.is_detached)


def _has_asked_for_repair(home: Home) -> bool:
    """Once a day is enough."""
    since = time.time() - _NEARLY_A_DAY
    return any(run.time > since and _INDEX_IS_DETACHED in run.summary for run in log.entries(home))


async def _vacuum_pays(inspection: Inspection, parts: list[Part]) -> bool:
    """Nobody is watching, so Hermes is locked out only for a real gain that needs a VACUUM."""
    store = inspection.home.store
    size = vacuum.file_bytes(store)
    gains = [part.proposal.gain for part in parts if part.returns_space]
    gain = max([await inspection.store.unused_bytes(), *gains])
    if gain < WORTH_A_VACUUM * size or await inspection.is_incremental():
        return False
    if (await inspection.store.features()).is_replicated:
        return False
    wanted = disk_space.for_vacuum(store, size - gain, inspection.permits.scratch)
    return not disk_space.blockers(disk_space.needs(wanted, alone=False))


def _old_undo_files(home: Home, policy: Policy) -> Proposal:
    if policy.undo_older_than is None:
        return Proposal("")
    cutoff = parse_time(policy.undo_older_than)
    undo_files = list_undo_files(home.undo_folder, home.store)
    old = [info for info in undo_files if info.is_spare and info.created < cutoff]
    size = sum(info.bytes for info in old)
    files = f"{counted(len(old), 'old undo file')} ({format_bytes(size)})"
    return Proposal(
        f"{files} of jobs that lost nothing, from before {format_time(cutoff)}, will be discarded.",
        steps=tuple(RemoveUndoFile(info.path) for info in old),
        gain=size,
        report=lambda _: f"Discarded {files}.",
    )
