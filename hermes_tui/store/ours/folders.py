"""Where our files are, given the path of the store."""

from pathlib import Path


def undo_folder(store: Path) -> Path:
    return store.parent / "hermes-tui" / "undo"


def cold_folder(store: Path) -> Path:
    return store.parent / "hermes-tui" / "cold"
