"""The kinds of files in a home, and what can be done about each."""

from typing import NamedTuple


class Kind(NamedTuple):
    what: str
    remedy: str = ""
    removal: str = (
        "never"  # or "by default", "when named", or "restore point", which also needs a sound store
    )


def _cleaned(what: str, name: str, removal: str) -> Kind:
    return Kind(
        what, "hermes-tui files clean" + f" --kind {name}" * (removal != "by default"), removal
    )


KINDS = {
    name: _cleaned(what, name, removal)
    for name, what, removal in (
        ("logs", "Logs; the rotated ones can go", "by default"),
        ("request_dumps", "Requests that Hermes saved for debugging", "by default"),
        ("job_output", "Output of scheduled jobs; the older files can go", "by default"),
        ("media_cache", "Media from chats; what is over a day old can go", "by default"),
        (
            "session_logs",
            "JSON copies of sessions, some of which may be gone from the store",
            "when named",
        ),
        ("snapshots", "Restore points; all but the newest can go", "restore point"),
        ("backups", "Restore points; all but the newest can go", "restore point"),
        (
            "store_copies",
            "Copies of the store that Hermes made to repair or update it",
            "restore point",
        ),
    )
} | {
    "store": Kind("The session store", "hermes-tui diagnose"),
    "transcripts": Kind("Transcripts and routing, which may be the only copy"),
    "retired_wal": Kind("A WAL that Hermes set aside, which may hold unsaved messages"),
    "checkpoints": Kind("Checkpoints of files that the agent changed", "hermes checkpoints prune"),
    "spillover": Kind("Long tool output that messages refer to"),
    "your_files": Kind("Pastes, images, traces and exports", "remove by hand what you can spare"),
    "undo_files": Kind("Undo files of hermes-tui", "hermes-tui undo --list"),
    "cold_storage": Kind("The only copy of what was slimmed or kept", "hermes-tui sessions cold"),
    "damaged_files": Kind("What a rescue moved aside", "remove by hand once you trust the rescue"),
    "profiles": Kind("Other profiles", "hermes-tui -p NAME files list"),
    "other": Kind("Not recognised, and so never removed"),
}
REMOVABLE = tuple(name for name, kind in KINDS.items() if kind.removal != "never")
SAFE_FOR_ANYONE = tuple(name for name, kind in KINDS.items() if kind.removal == "by default")
RESTORE_POINTS = tuple(name for name, kind in KINDS.items() if kind.removal == "restore point")

# By a folder's path in the home. What is inside a folder is of its kind.
FOLDER_KINDS = {
    "logs": "logs",
    "cron/output": "job_output",
    "state-snapshots": "snapshots",
    "backups": "backups",
    "checkpoints": "checkpoints",
    "cache/spillover": "spillover",
    "hermes-tui/undo": "undo_files",
    "hermes-tui/cold": "cold_storage",
    "hermes-tui/damaged": "damaged_files",
    "profiles": "profiles",
    **dict.fromkeys(
        ["pastes", "images", "spawn-trees", "moa-traces", "session-exports"], "your_files"
    ),
    **dict.fromkeys(
        [f"cache/{name}" for name in ("images", "audio", "videos", "documents", "screenshots")],
        "media_cache",
    ),
    **dict.fromkeys(
        ["image_cache", "audio_cache", "video_cache", "document_cache", "browser_screenshots"],
        "media_cache",
    ),
}
