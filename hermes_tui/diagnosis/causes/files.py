"""Causes outside the store."""

from dataclasses import replace

from hermes_tui.diagnosis.evidence import CONTENT_FROM, Evidence, Finding
from hermes_tui.home.file_kinds import RESTORE_POINTS, SAFE_FOR_ANYONE
from hermes_tui.jobs.files.clean import CleanFiles
from hermes_tui.units import format_bytes

_NONE_CAN_GO = "None of them is safe to remove yet. `hermes-tui files list` shows them."


async def _notable_bytes(evidence: Evidence, *kinds: str) -> int:
    """0 if they take too little to be worth a word."""
    entries = await evidence.inspection.inventory()
    size = sum(entry.bytes for entry in entries if entry.kind in kinds)
    return size if evidence.is_notable(size, CONTENT_FROM) else 0


async def _cured_by_cleaning(
    evidence: Evidence, cause: str, what: str, kinds: tuple[str, ...]
) -> Finding | None:
    size = await _notable_bytes(evidence, *kinds)
    if not size:
        return None
    named = () if kinds == SAFE_FOR_ANYONE else kinds
    flags = "".join(f" --kind {kind}" for kind in named)
    remedy = f"Run `hermes-tui files clean{flags}`. Files do not come back."
    sentence = f"{what} take {format_bytes(size)}."
    finding = await evidence.cured_by(CleanFiles(named), cause, size, sentence, remedy)
    if finding.gain:
        return replace(finding, bytes=finding.gain)
    return Finding(cause, size, sentence, _NONE_CAN_GO, 0)


async def clutter(evidence: Evidence) -> Finding | None:
    what = "Logs, request dumps, job output and cached media"
    return await _cured_by_cleaning(evidence, "home_files", what, SAFE_FOR_ANYONE)


async def restore_points(evidence: Evidence) -> Finding | None:
    what = "Backups, snapshots and copies of the store"
    return await _cured_by_cleaning(evidence, "backups", what, RESTORE_POINTS)


async def session_logs(evidence: Evidence) -> Finding | None:
    what = "JSON logs whose every message is in the store"
    finding = await _cured_by_cleaning(evidence, "transcripts", what, ("session_logs",))
    if finding:
        return finding
    size = await _notable_bytes(evidence, "transcripts")
    if not size:
        return None
    remedy = "Hermes may still use them. Deleting a session takes its transcript along."
    return Finding("transcripts", size, f"Transcripts take {format_bytes(size)}.", remedy, 0)


async def checkpoints(evidence: Evidence) -> Finding | None:
    size = await _notable_bytes(evidence, "checkpoints")
    if not size:
        return None
    sentence = f"Checkpoints of files that the agent changed take {format_bytes(size)}."
    return Finding("home_files", size, sentence, "Run `hermes checkpoints prune`.", 0)


async def undo_files(evidence: Evidence) -> Finding | None:
    size = await _notable_bytes(evidence, "undo_files")
    if not size:
        return None
    remedy = "Discard those you no longer need: `hermes-tui undo --list`."
    return Finding("undo_files", size, f"Undo files take {format_bytes(size)}.", remedy, size)
