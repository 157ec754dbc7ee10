"""The whole diagnosis of one store."""

import asyncio
from dataclasses import dataclass
from typing import Any

from hermes_tui.diagnosis import breakdown
from hermes_tui.diagnosis.breakdown import Share
from hermes_tui.diagnosis.findings import Finding, find
from hermes_tui.diagnosis.growth import Growth
from hermes_tui.errors import ConfigError
from hermes_tui.home import settings
from hermes_tui.home.files import side_files
from hermes_tui.progress import Progress
from hermes_tui.store.features import Layout
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted
from hermes_tui.workspace import Workspace

ESTIMATED = "This SQLite has no dbstat, so the sizes of the indexes are estimates."


@dataclass(frozen=True)
class Diagnosis:
    """Without the survey behind it, which is large and which a screen would keep alive."""

    estimated: bool
    layout: Layout
    sessions: int
    open_sessions: int
    usage: Usage
    file_bytes: int
    parts: dict[str, int]
    beside: dict[str, int]
    findings: list[Finding]
    largest: dict[str, list[Share]]
    growth: Growth
    trigger: int | None  # None if the config cannot be read
    unresumable: dict[str, tuple[int, int]]  # by session: visible rows now, and after a reclaim
    notes: list[str]

    @property
    def prune_is_cause(self) -> bool:
        return any(finding.cause == "redundant_copies" for finding in self.findings)

    @property
    def verdict(self) -> str:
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


async def diagnose(workspace: Workspace, progress: Progress) -> Diagnosis:
    space = await Space.measure(workspace.store, progress)
    notes = [] if space.profile.pages.exact else [ESTIMATED]
    try:
        config = await workspace.config()
        trigger, limit = config.number(settings.TRIGGER), config.number(settings.MAX_RESUME)
        notes += filter(None, [config.get(settings.TRIGGER).warning])
    except ConfigError as error:
        trigger, limit = None, 0
        notes.append(error.message)
    return await asyncio.to_thread(_conclude, workspace, space, trigger, limit, notes)


def _conclude(workspace: Workspace, space: Space, trigger: int | None, limit: int, notes: list[str]) -> Diagnosis:
    path, survey = workspace.home.store, space.survey
    file_bytes = vacuum.file_bytes(path)
    beside = {"wal": vacuum.file_bytes(path, "-wal"), **side_files(workspace.home)}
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
    return Diagnosis(
        not space.profile.pages.exact,
        space.profile.layout,
        len(space.sessions),
        sum(not session.ended for session in space.sessions),
        survey.total(),
        file_bytes,
        breakdown.parts(space, file_bytes),
        beside,
        find(space, file_bytes, beside),
        breakdown.largest(space),
        Growth.of(survey),
        trigger,
        unresumable,
        notes,
    )
