"""The causes of a large store, each with its remedy. A new cause is a function and a line here."""

from collections.abc import Awaitable, Callable

from hermes_tui.diagnosis.causes import content, files, waste
from hermes_tui.diagnosis.evidence import Evidence, Finding

CAUSES: tuple[Callable[[Evidence], Awaitable[Finding | None]], ...] = (
    waste.copies,
    waste.doubled_messages,
    waste.legacy_index,
    waste.free_pages,
    waste.wal,
    content.images,
    content.reasoning,
    content.system_prompts,
    content.scheduled_runs,
    content.idle_sessions,
    content.empty_sessions,
    content.state_meta,
    content.unknown_columns,
    files.clutter,
    files.restore_points,
    files.session_logs,
    files.checkpoints,
    files.undo_files,
)


async def find(evidence: Evidence) -> list[Finding]:
    """The largest cause first."""
    findings = []
    for cause in CAUSES:
        finding = await cause(evidence)
        if finding:
            findings.append(finding)
    return sorted(findings, key=lambda finding: finding.bytes, reverse=True)
