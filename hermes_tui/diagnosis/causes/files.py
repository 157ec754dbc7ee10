"""Causes outside the store."""

from dataclasses import replace

from hermes_tui.diagnosis.evidence import CONTENT_FROM, Evidence, Finding
from hermes_tui.home.file_kinds import RESTORE_POINTS, SAFE_FOR_ANYONE
from hermes_tui.jobs.files.clean import CleanFiles
from hermes_tui.units import format_bytes


async def _bytes_of(evidence: Evidence, *kinds: str) -> int:
    """0 unless they are notable."""
    size = sum(entry.bytes for entry in await evidence.found.inventory() if entry.kind in kinds)
    return size if evidence.is_notable(size, CONTENT_FROM) else 0


async def _cleaned(
    evidence: Evidence, cause: str, what: str, kinds: tuple[str, ...]
) -> Finding | None:
    if not (size := await _bytes_of(evidence, *kinds)):
        return None
    named = () if kinds == SAFE_FOR_ANYONE else kinds
    remedy = f"Run `hermes-tui files clean{''.join(f' --kind {kind}' for kind in named)}`. Files do not come back."
    sentence = f"{what} take {format_bytes(size)}."
    finding = await evidence.cured_by(CleanFiles(named), cause, size, sentence, remedy)
    if finding.gain:
        return replace(finding, bytes=finding.gain)
    return Finding(
        cause,
        size,
        sentence,
        "None is old enough to remove for you. `hermes-tui files list` shows them.",
        0,
    )


async def clutter(evidence: Evidence) -> Finding | None:
    return await _cleaned(
        evidence, "home_files", "Logs, request dumps, job output and cached media", SAFE_FOR_ANYONE
    )


async def restore_points(evidence: Evidence) -> Finding | None:
    return await _cleaned(
        evidence, "backups", "Backups, snapshots and copies of the store", RESTORE_POINTS
    )


async def session_logs(evidence: Evidence) -> Finding | None:
    if finding := await _cleaned(
        evidence, "transcripts", "JSON copies of sessions", ("session_logs",)
    ):
        return finding
    size = await _bytes_of(evidence, "transcripts")
    remedy = "They may be the only copy of messages. Deleting a session takes its transcript along."
    return (
        Finding("transcripts", size, f"Transcripts take {format_bytes(size)}.", remedy, 0)
        if size
        else None
    )


async def checkpoints(evidence: Evidence) -> Finding | None:
    size = await _bytes_of(evidence, "checkpoints")
    sentence = f"Checkpoints of files that the agent changed take {format_bytes(size)}."
    return (
        Finding("home_files", size, sentence, "Run `hermes checkpoints prune`.", 0)
        if size
        else None
    )


async def undo_files(evidence: Evidence) -> Finding | None:
    size = await _bytes_of(evidence, "undo_files")
    remedy = "Discard those you no longer need: `hermes-tui undo --list`."
    return (
        Finding("undo_files", size, f"Undo files take {format_bytes(size)}.", remedy, size)
        if size
        else None
    )
