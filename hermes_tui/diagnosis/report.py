"""The whole diagnosis of one store."""

import asyncio
import heapq
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hermes_tui.diagnosis import breakdown
from hermes_tui.diagnosis.breakdown import BESIDE_NAMES, PART_NAMES, Share
from hermes_tui.diagnosis.causes.waste import COPIES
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
from hermes_tui.store.hermes.layouts import Layout
from hermes_tui.store.sizes.meta import meta_bytes
from hermes_tui.store.sizes.usage import FileShares, Sizes, Usage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.database import Database
from hermes_tui.units import counted
from hermes_tui.workspace import Workspace

_SESSIONS_PROBED = 30
# In a store of more bytes, only the damage that measuring meets is found.
_PAGES_CHECKED_UP_TO = 300_000_000


class OverResumeLimit(NamedTuple):
    session_id: str
    visible_rows: int
    after_reclaim: int


@dataclass(frozen=True)
class Diagnosis:
    """Without the measurements behind it, which are large and which a screen would keep alive."""

    health: Health
    file_bytes: int  # without the WAL
    parts: dict[str, int]
    beside: dict[str, int]
    trigger: int | None  # None if the config cannot be read
    notes: list[str]
    # The rest stays empty for a store that cannot be measured.
    is_measured: bool = False
    estimated: bool = True
    has_prune: bool = True
    layout: Layout = Layout.NONE
    sessions: int = 0
    open_sessions: int = 0
    usage: Usage = field(default_factory=Usage)
    shares: FileShares = field(default_factory=FileShares)
    findings: list[Finding] = field(default_factory=list)
    largest: dict[str, list[Share]] = field(default_factory=dict)
    growth: Growth = field(default_factory=Growth)
    over_resume_limit: list[OverResumeLimit] = field(default_factory=list)

    @property
    def store_bytes(self) -> int:
        return self.file_bytes + self.beside["wal"]

    @property
    def prune_is_cause(self) -> bool:
        return any(finding.cause == COPIES for finding in self.findings)

    @property
    def verdict(self) -> str:
        if not self.health.sound:
            return "The store is not well, and that matters more than its size."
        if not self.findings:
            return "This store is healthy: nothing in it is worth removing."
        if not self.prune_is_cause:
            if self.has_prune:
                return "Hermes's prune is not the cause of its size."
            return "Copies of messages are not the cause of its size."

        rank = "the main cause" if self.findings[0].cause == COPIES else "one of the causes"
        if not self.has_prune:
            return f"Copies from compactions are {rank}."
        if self.trigger:
            return f"Hermes prunes from {self.trigger:,} tokens on, and its copies are {rank}."
        return f"Copies from earlier prunes or compactions are {rank}."

    def sections(self) -> dict[str, list[tuple[str, int]]]:
        """Where the bytes are, in words. Each section but the last sums to the store."""
        shares = self.shares
        by_state = [
            ("Live", shares.live),
            ("Archived", shares.archived),
            ("Undone", shares.undone),
            ("Of those two, copies", shares.copies),
            ("Unused, which an optimize frees", shares.unused),
            ("Sessions and other tables", shares.other),
        ]
        by_kind = Counter[str]()
        for name, size in self.parts.items():
            by_kind[PART_NAMES[name]] += size
        by_kind[BESIDE_NAMES["wal"]] = max(self.store_bytes - by_kind.total(), 0)
        beside = [(BESIDE_NAMES[name], size) for name, size in self.beside.items() if name != "wal"]

        kinds = "By kind"
        if self.estimated:
            kinds += " (estimated, as this SQLite cannot count pages)"
        sections = {
            "By state, with each one's share of the indexes": by_state,
            kinds: by_kind.most_common(),
            "Beside the store": beside,
        }
        return {title: [row for row in rows if row[1]] for title, rows in sections.items()}

    def as_json(self) -> dict[str, Any]:
        """No message text, title or path, so that it can go into a bug report."""
        findings = [
            {
                "cause": finding.cause,
                "bytes": finding.bytes,
                "remedy": finding.remedy,
                "gain": finding.gain,
                "summary": finding.sentence,
            }
            for finding in self.findings
        ]
        largest = {}
        for kind, shares in self.largest.items():
            largest[kind] = [{"name": share.name, "bytes": share.bytes} for share in shares]
        return {
            "health": [problem.as_json() for problem in self.health.problems],
            "file_bytes": self.file_bytes,
            "parts": breakdown.fit_to(self.parts, self.file_bytes),
            "estimated": self.estimated,
            "beside": self.beside,
            "findings": findings,
            "verdict": self.verdict,
            "prune": {"trigger": self.trigger, "is_cause": self.prune_is_cause},
            "index_layout": self.layout.value,
            "sessions": self.sessions,
            "usage": self.usage.as_json(),
            "largest": largest,
            "growth": self.growth.running_totals(),
            "bytes_per_day": self.growth.bytes_per_day,
            "over_resume_limit": [session._asdict() for session in self.over_resume_limit],
        }


async def diagnose_home(
    workspace: Workspace, progress: Progress, *, afresh: bool = False
) -> Diagnosis:
    return await diagnose(await Inspection.begin(workspace, progress), afresh=afresh)


async def diagnose(inspection: Inspection, *, afresh: bool = False) -> Diagnosis:
    home = inspection.home
    file_bytes = vacuum.file_bytes(home.store)
    depth = Depth.PAGES if file_bytes < _PAGES_CHECKED_UP_TO else Depth.GLANCE
    health = await check_health(home, depth, inspection.progress)
    config = await _read_config(inspection.workspace)
    unmeasured = Diagnosis(
        health=health,
        file_bytes=file_bytes,
        parts=dict.fromkeys(PART_NAMES, 0) | {"other": file_bytes},
        beside=breakdown.beside(
            await inspection.inventory(), vacuum.file_bytes(home.store, "-wal")
        ),
        trigger=config.trigger,
        notes=[*health.notes, *config.notes],
    )
    if health.needs_rescue and (home.store.exists() or restore_points(home)):
        return unmeasured
    try:
        await inspection.space(afresh=afresh)
        return await _with_measurements(unmeasured, inspection, config.resume_limit)
    except DamagedError:
        health = await check_health(home, Depth.PAGES, inspection.progress)
        return replace(unmeasured, health=health)


class _FromConfig(NamedTuple):
    trigger: int | None
    resume_limit: int
    notes: list[str]


async def _read_config(workspace: Workspace) -> _FromConfig:
    try:
        config = await workspace.config()
        warning = config.get(settings.TRIGGER).warning
        notes = [warning] if warning else []
        return _FromConfig(
            config.number(settings.TRIGGER), config.number(settings.MAX_RESUME), notes
        )
    except ConfigError as error:
        return _FromConfig(None, 0, [error.message])


async def _with_measurements(
    unmeasured: Diagnosis, inspection: Inspection, resume_limit: int
) -> Diagnosis:
    space = await inspection.space()
    features = await inspection.store.features()
    async with inspection.store.connect() as db:
        meta = await meta_bytes(db)
        doubled = await _doubled_bytes(db, space.survey)
    shares = await asyncio.to_thread(space.by_state)
    wal_bytes = unmeasured.beside["wal"]
    evidence = Evidence(inspection, space, features, wal_bytes, unmeasured.health, meta, doubled)

    over_limit = []
    for session_id in space.survey.over(resume_limit):
        usage = space.survey.usage(session_id)
        over_limit.append(
            OverResumeLimit(session_id, usage.visible_rows, usage.visible_after_reclaim)
        )
    notes = [*unmeasured.notes, await _auto_delete_note(inspection)]
    notes.append(_resume_note(over_limit, resume_limit))

    return replace(
        unmeasured,
        is_measured=True,
        notes=[note for note in notes if note],
        has_prune=features.has_proactive_prune,
        estimated=not space.calibration.is_exact,
        layout=space.calibration.layout,
        sessions=len(space.sessions),
        open_sessions=sum(not session.ended for session in space.sessions),
        usage=space.usage,
        shares=shares,
        parts=breakdown.parts(space, sum(doubled.values()), features.unknown_columns),
        findings=await find(evidence),
        largest=await asyncio.to_thread(
            breakdown.largest, space, meta, await inspection.inventory()
        ),
        growth=Growth(await asyncio.to_thread(space.survey.records.usage_by_day)),
        over_resume_limit=over_limit,
    )


async def _auto_delete_note(inspection: Inspection) -> str:
    try:
        keeping = await Keep().propose(inspection)
    except ConfigError:  # which has a note already
        return ""
    if not keeping.steps:
        return ""
    return f"{keeping.summary} Run `hermes-tui keep` to copy them to cold storage first."


def _resume_note(sessions: list[OverResumeLimit], limit: int) -> str:
    if not sessions:
        return ""
    still_over = sum(session.after_reclaim > limit for session in sessions)
    return (
        f"Hermes will not resume {counted(len(sessions), 'session')} of over {limit:,} live and "
        f"archived rows (sessions.max_resume_messages); {still_over:,} after a reclaim."
    )


async def _doubled_bytes(db: Database, sizes: Sizes) -> dict[str, int]:
    """The fault doubles whole sessions, so all are searched only if one of the largest has it."""
    live_rows = {session_id: usage.live_rows for session_id, usage in list(sizes.usages.items())}
    largest = heapq.nlargest(
        _SESSIONS_PROBED, live_rows, key=lambda session_id: sizes.usage(session_id).live_bytes
    )
    if not await find_doubles(db, {session_id: live_rows[session_id] for session_id in largest}):
        return {}
    doubles = await find_doubles(db, live_rows)
    return {session_id: sum(size for _, size in rows) for session_id, rows in doubles.items()}
