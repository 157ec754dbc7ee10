"""The kinds of files in a home, and what can be done about each."""

from enum import Enum, auto
from typing import NamedTuple


class Removal(Enum):
    NEVER = auto()
    BY_DEFAULT = auto()
    WHEN_NAMED = auto()
    WHEN_NAMED_AND_SOUND = auto()  # only while the store is sound


class Kind(NamedTuple):
    what: str
    remedy: str = ""
    removal: Removal = Removal.NEVER


def _by_default(what: str) -> Kind:
    return Kind(what, "hermes-tui files clean", Removal.BY_DEFAULT)


def _named(name: str, what: str, removal: Removal = Removal.WHEN_NAMED_AND_SOUND) -> Kind:
    return Kind(what, f"hermes-tui files clean --kind {name}", removal)


KINDS = {
    "logs": _by_default("Logs; the rotated ones can go"),
    "request_dumps": _by_default("Requests that Hermes saved for debugging"),
    "job_output": _by_default("Output of scheduled jobs; the older files can go"),
    "media_cache": _by_default("Media from chats; what is over a day old can go"),
    "session_logs": _named(
        "session_logs", "JSON logs whose every message is in the store", Removal.WHEN_NAMED
    ),
    "snapshots": _named("snapshots", "Restore points; one can go if a newer one opens"),
    "backups": _named("backups", "Restore points; one can go if a newer one opens"),
    "store_copies": _named("store_copies", "Copies of the store from a repair or an update"),
    "stray_history": Kind("Messages that the store lacks", "hermes-tui import", Removal.WHEN_NAMED),
    "store": Kind("The session store", "hermes-tui diagnose"),
    "transcripts": Kind("Transcripts and routing, which Hermes may still use"),
    "retired_wal": Kind("A WAL that Hermes set aside, which may hold unsaved messages"),
    "checkpoints": Kind("Checkpoints of files that the agent changed", "hermes checkpoints prune"),
    "spillover": Kind("Long tool output that messages refer to"),
    "your_files": Kind("Pastes, images, traces and exports", "remove by hand what you can spare"),
    "undo_files": Kind("Undo files of hermes-tui", "hermes-tui undo --list"),
    "cold_storage": Kind("The only copy of what was slimmed or kept", "hermes-tui cold"),
    "damaged_files": Kind("What a rescue moved aside", "remove by hand once you trust the rescue"),
    "profiles": Kind("Other profiles", "hermes-tui -p NAME files list"),
    "other": Kind("Not recognised, and so never removed"),
}


def _names(*removals: Removal) -> tuple[str, ...]:
    return tuple(name for name, kind in KINDS.items() if kind.removal in removals)


REMOVABLE = _names(Removal.BY_DEFAULT, Removal.WHEN_NAMED, Removal.WHEN_NAMED_AND_SOUND)
SAFE_FOR_ANYONE = _names(Removal.BY_DEFAULT)
RESTORE_POINTS = _names(Removal.WHEN_NAMED_AND_SOUND)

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
    "pastes": "your_files",
    "images": "your_files",
    "spawn-trees": "your_files",
    "moa-traces": "your_files",
    "session-exports": "your_files",
    "cache/images": "media_cache",
    "cache/audio": "media_cache",
    "cache/videos": "media_cache",
    "cache/documents": "media_cache",
    "cache/screenshots": "media_cache",
    # Where older releases keep the same.
    "image_cache": "media_cache",
    "audio_cache": "media_cache",
    "video_cache": "media_cache",
    "document_cache": "media_cache",
    "browser_screenshots": "media_cache",
}
