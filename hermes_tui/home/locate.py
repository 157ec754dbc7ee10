"""Find homes and profiles in the order that Hermes does."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.errors import InputError

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_PROFILE_FILES = ("config.yaml", ".env", "SOUL.md", "profile.yaml", "auth.json", "state.db")


@dataclass(frozen=True)
class Home:
    folder: Path
    store: Path

    @classmethod
    def at(cls, folder: Path) -> "Home":
        folder = folder.expanduser().absolute()
        return cls(folder, folder / "state.db")

    @classmethod
    def around(cls, store: Path) -> "Home":
        store = store.expanduser().absolute()
        return cls(store.parent, store)

    @property
    def root(self) -> Path:
        return self.folder.parent.parent if self.folder.parent.name == "profiles" else self.folder

    @property
    def profile(self) -> str:
        return "default" if self.root == self.folder else self.folder.name

    @property
    def config(self) -> Path:
        return self.folder / "config.yaml"

    @property
    def transcripts(self) -> Path:
        return self.folder / "sessions"

    @property
    def our_folder(self) -> Path:
        return self.folder / "hermes-tui"

    @property
    def undo_folder(self) -> Path:
        return self.our_folder / "undo"

    def profiles(self) -> list["Home"]:
        """Every home under the same root that has a store, this one included."""
        named = [
            path
            for path in sorted(self.root.glob("profiles/*"))
            if _is_profile(self.root, path.name)
        ]
        homes = [
            self if folder == self.folder else Home.at(folder) for folder in (self.root, *named)
        ]
        return [home for home in homes if home == self or os.path.exists(home.store)]  # noqa: PTH110 (never raises)


def find_home(profile: str | None = None) -> Home:
    default = default_root()
    named = os.environ.get("HERMES_HOME", "").strip()
    home = Home.at(Path(os.path.expandvars(named)) if named else default)
    root = default if home.folder.resolve().is_relative_to(default.resolve()) else home.root
    if profile is not None:
        return _profile_home(root, profile, "")
    if home.profile != "default":
        return home
    marker = root / "active_profile"
    active = marker.read_text("utf-8-sig", "replace").strip() if marker.is_file() else ""
    if active.lower() in ("", "default"):
        return home
    return _profile_home(root, active, f", which {marker} names,")


def default_root() -> Path:
    suffix = os.environ.get("HERMES_DATA_DIR_SUFFIX", "")
    if sys.platform == "win32":
        return (
            Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")
            / f"hermes{suffix}"
        )
    return Path.home() / f".hermes{suffix}"


def _profile_home(root: Path, name: str, origin: str) -> Home:
    name = name.strip().lower()
    if name == "default":
        return Home.at(root)
    if not _is_profile(root, name):
        known = ", ".join(home.profile for home in Home.at(root).profiles())
        raise InputError(
            f"There is no profile {name!r}{origin} in {root}.", f"Choose one with -p: {known}."
        )
    return Home.at(root / "profiles" / name)


def _is_profile(root: Path, name: str) -> bool:
    profiles = root / "profiles"
    return (
        _PROFILE_NAME.fullmatch(name) is not None
        and not (profiles / ".deleted" / name).exists()
        and any(os.path.exists(profiles / name / file) for file in _PROFILE_FILES)  # noqa: PTH110 (never raises)
    )
