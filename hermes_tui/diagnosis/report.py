"""The whole diagnosis of one store."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from hermes_tui.diagnosis import breakdown
from hermes_tui.diagnosis.breakdown import Share
from hermes_tui.diagnosis.findings import Evidence, Finding, find
from hermes_tui.diagnosis.growth import Growth
from hermes_tui.diagnosis.health import Health, check_health
from hermes_tui.errors import ConfigError, DamagedError
from hermes_tui.home import settings
from hermes_tui.home.files import side_files
from hermes_tui.home.restore_points import restore_points
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.progress import Progress
from hermes_tui.store.examination import Depth
from hermes_tui.store.features import Layout
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted
from hermes_tui.workspace import Workspace

ESTIMATED = "This SQLite has no dbstat, so the sizes of the indexes are estimates."
_PAGES_CHECKED_UP_TO = 300_000_000  # bytes. In a larger store, only damage that the scan meets is found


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
        state = {None: "Prune's setting is unknown", 0: "Prune is off"}.get(self.trigger)
        state = state or f"Prune is on at {self.trigger:,} tokens"
        if not self.findings:
            return f"This store is healthy: nothing in it is worth removing. {state}."
        if not self.prune_is_cause:
            return f"{state}; prune is not the cause."
        rank = "the main cause" if self.findings[0].cause == "redundant_copies" else "one of the causes"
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
                {"cause": f.cause, "bytes": f.bytes, "remedy": f.remedy, "gain": f.gain, "summary": f.sentence}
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
    beside = {"wal": vacuum.file_bytes(path, "-wal"), **await asyncio.to_thread(side_files, workspace.home)}
    parts = dict.fromkeys(breakdown.FILE_PARTS, 0) | {"other": file_bytes}
    unmeasured = Diagnosis(health, file_bytes, parts, beside, trigger, notes)
    if health.needs_rescue and (path.exists() or restore_points(found.home)):
        return unmeasured
    try:
        space = await found.space(copies=True)
    except DamagedError:
        return replace(unmeasured, health=await check_health(found.home, Depth.PAGES, found.progress))
    survey = space.survey
    notes += [] if space.calibration.pages.exact else [ESTIMATED]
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
        estimated=not space.calibration.pages.exact,
        layout=space.calibration.layout,
        sessions=len(space.sessions),
        open_sessions=sum(not session.ended for session in space.sessions),
        usage=survey.total(),
        parts=breakdown.parts(space, file_bytes),
        findings=await find(Evidence(found, space, beside, health)),
        largest=await asyncio.to_thread(breakdown.largest, space),
        growth=Growth.of(survey),
        unresumable=unresumable,
    )
