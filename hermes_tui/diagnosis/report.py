"""The whole diagnosis of one store."""

import asyncio
import heapq
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from hermes_tui.diagnosis import breakdown
from hermes_tui.diagnosis.breakdown import Share
from hermes_tui.diagnosis.evidence import Evidence, Finding
from hermes_tui.diagnosis.findings import find
from hermes_tui.diagnosis.growth import Growth
from hermes_tui.diagnosis.health import Health, check_health
from hermes_tui.errors import ConfigError, DamagedError
from hermes_tui.home import settings
from hermes_tui.home.restore_points import restore_points
from hermes_tui.jobs.cold.keep import Keep
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.progress import Progress
from hermes_tui.store.copies.doubles import find_doubles
from hermes_tui.store.examining.examination import Depth
from hermes_tui.store.hermes.features import Layout
from hermes_tui.store.sizes.meta import meta_bytes
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.database import Database
from hermes_tui.units import counted
from hermes_tui.workspace import Workspace

ESTIMATED = "This SQLite has no dbstat, so the sizes of the indexes are estimates."
_SESSIONS_PROBED = 30
_PAGES_CHECKED_UP_TO = (
    300_000_000  # bytes. In a larger store, only damage that the scan meets is found
)


@dataclass(frozen=True)
class Diagnosis:
    """Without the survey behind it, which is large and which a screen would keep alive."""

    health: Health
    file_bytes: int
    parts: dict[str, int]
    beside: dict[str, int]
    trigger: int | None  # None if the config cannot be read
    notes: list[str]
    # The rest stays empty for a store that cannot be measured.
    estimated: bool = True
    has_prune: bool = True
    layout: Layout = Layout.NONE
    sessions: int = 0
    open_sessions: int = 0
    usage: Usage = field(default_factory=Usage)
    findings: list[Finding] = field(default_factory=list)
    largest: dict[str, list[Share]] = field(default_factory=dict)
    growth: Growth = field(default_factory=lambda: Growth([]))
    unresumable: dict[str, tuple[int, int]] = field(
        default_factory=dict
    )  # by session: visible rows, and after a reclaim

    @property
    def prune_is_cause(self) -> bool:
        return any(finding.cause == "redundant_copies" for finding in self.findings)

    @property
    def verdict(self) -> str:
        if not self.health.sound:
            return "The store is not well, and that matters more than its size."
        state = {None: "The prune's setting is unknown", 0: "Prune is off"}.get(self.trigger)
        state = state or f"Prune is on at {self.trigger:,} tokens"
        state = state if self.has_prune else "This Hermes has no proactive prune"
        if not self.findings:
            return f"This store is healthy: nothing in it is worth removing. {state}."
        if not self.prune_is_cause:
            return f"{state}; prune is not the cause."
        rank = (
            "the main cause"
            if self.findings[0].cause == "redundant_copies"
            else "one of the causes"
        )
        if not self.has_prune:
            return f"{state}, but copies from compactions are {rank}."
        if self.trigger == 0:
            return f"{state} now, but copies from earlier prunes or compactions are {rank}."
        return f"{state}, and its copies are {rank}."

    def as_json(self) -> dict[str, Any]:
        """No message text, title or path, so that it can go into a bug report."""
        return {
            "health": [problem.as_json() for problem in self.health.problems],
            "file_bytes": self.file_bytes,
            "parts": self.parts,
            "estimated": self.estimated,
            "beside": self.beside,
            "findings": [
                {
                    "cause": f.cause,
                    "bytes": f.bytes,
                    "remedy": f.remedy,
                    "gain": f.gain,
                    "summary": f.sentence,
                }
                for f in self.findings
            ],
            "verdict": self.verdict,
            "prune": {"trigger": self.trigger, "is_cause": self.prune_is_cause},
            "index_layout": self.layout.value,
            "sessions": self.sessions,
            "usage": self.usage.as_json(),
            "largest": {
                kind: [{"name": share.name, "bytes": share.bytes} for share in shares]
                for kind, shares in self.largest.items()
            },
            "growth": self.growth.by_day(),
            "bytes_per_day": self.growth.bytes_per_day,
            "over_resume_limit": [
                {"session_id": session_id, "visible_rows": now, "after_reclaim": after}
                for session_id, (now, after) in self.unresumable.items()
            ],
        }


async def diagnose_home(workspace: Workspace, progress: Progress) -> Diagnosis:
    return await diagnose(await Inspection.begin(workspace, progress))


async def diagnose(found: Inspection) -> Diagnosis:
    workspace, path = found.workspace, found.home.store
    file_bytes = vacuum.file_bytes(path)
    depth = Depth.PAGES if file_bytes < _PAGES_CHECKED_UP_TO else Depth.GLANCE
    health = await check_health(found.home, depth, found.progress)
    notes = list(health.notes)
    try:
        config = await workspace.config()
        trigger, limit = config.number(settings.TRIGGER), config.number(settings.MAX_RESUME)
        notes += filter(None, [config.get(settings.TRIGGER).warning])
    except ConfigError as error:
        trigger, limit = None, 0
        notes.append(error.message)
    beside = breakdown.beside(await found.inventory(), vacuum.file_bytes(path, "-wal"))
    parts = dict.fromkeys(breakdown.PART_NAMES, 0) | {"other": file_bytes}
    unmeasured = Diagnosis(health, file_bytes, parts, beside, trigger, notes)
    if health.needs_rescue and (path.exists() or restore_points(found.home)):
        return unmeasured
    try:
        space = await found.space(copies=True)
        async with found.store.connect() as db:
            meta, doubled = await meta_bytes(db), await _doubled_bytes(db, space.survey)
    except DamagedError:
        return replace(
            unmeasured, health=await check_health(found.home, Depth.PAGES, found.progress)
        )
    survey = space.survey
    notes += [] if space.calibration.pages.exact else [ESTIMATED]
    with suppress(ConfigError):
        if (danger := await Keep().propose(found)).steps:
            notes.append(
                f"{danger.summary} `hermes-tui sessions keep` copies them to cold storage first."
            )
    unresumable = {
        session_id: ((usage := survey.usage(session_id)).visible_rows, usage.visible_after_reclaim)
        for session_id in survey.over(limit)
    }
    if unresumable:
        still = sum(after > limit for _, after in unresumable.values())
        notes.append(
            f"{counted(len(unresumable), 'session')} over sessions.max_resume_messages ({limit:,} visible rows), "
            f"which Hermes will not resume; {still:,} after a reclaim."
        )
    return replace(
        unmeasured,
        has_prune=(await found.store.features()).has_proactive_prune,
        estimated=not space.calibration.pages.exact,
        layout=space.calibration.layout,
        sessions=len(space.sessions),
        open_sessions=sum(not session.ended for session in space.sessions),
        usage=survey.total(),
        parts=breakdown.parts(space, file_bytes, sum(doubled.values())),
        findings=await find(Evidence(found, space, beside["wal"], health, meta, doubled)),
        largest=await asyncio.to_thread(breakdown.largest, space, meta, await found.inventory()),
        growth=Growth.of(survey),
        unresumable=unresumable,
    )


async def _doubled_bytes(db: Database, survey: Survey) -> dict[str, int]:
    """The fault doubles whole sessions, so the others are looked at only if one of the largest has it."""

    def live_rows(session_ids: Iterable[str]) -> dict[str, int]:
        return {session_id: survey.usage(session_id).live_rows for session_id in session_ids}

    largest = heapq.nlargest(
        _SESSIONS_PROBED, survey.usages, key=lambda id_: survey.usage(id_).live_bytes
    )
    probed = await find_doubles(db, live_rows(largest))
    found = await find_doubles(db, live_rows(survey.usages)) if probed else {}
    return {session_id: sum(size for _, size in rows) for session_id, rows in found.items()}
