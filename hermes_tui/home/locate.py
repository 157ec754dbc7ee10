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
        folder = typed_path(folder)
        return cls(folder, folder / "state.db")

    @classmethod
    def around(cls, store: Path) -> "Home":
        store = typed_path(store)
        return cls(store.parent, store)

    @property
    def root(self) -> Path:
        """The home of the default profile, which has the others under profiles/."""
        if self.folder.parent.name == "profiles":
            return self.folder.parent.parent
        return self.folder

    @property
    def profile(self) -> str:
        if self.root == self.folder:
            return "default"
        return self.folder.name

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
        folders = [self.root]
        for folder in sorted(self.root.glob("profiles/*")):
            if _is_profile(self.root, folder.name):
                folders.append(folder)
        homes = []
        for folder in folders:
            if folder == self.folder:
                homes.append(self)
            elif _exists(Home.at(folder).store):
                homes.append(Home.at(folder))
        return homes


def find_home(profile: str | None = None) -> Home:
    default = default_root()
    home = Home.at(default)
    variable = os.environ.get("HERMES_HOME", "").strip()
    if variable:
        home = Home.at(Path(os.path.expandvars(variable)))
    root = home.root
    if home.folder.resolve().is_relative_to(default.resolve()):
        root = default

    if profile is not None:
        return profile_home(root, profile)
    if home.profile != "default":
        return home
    marker = root / "active_profile"
    if not marker.is_file():
        return home
    active = marker.read_text("utf-8-sig", "replace").strip()
    if active.lower() in ("", "default"):
        return home
    return profile_home(root, active, named_by=marker)


def default_root() -> Path:
    suffix = os.environ.get("HERMES_DATA_DIR_SUFFIX", "")
    if sys.platform == "win32":
        app_data = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
        return Path(app_data) / f"hermes{suffix}"
    return Path.home() / f".hermes{suffix}"


def profile_home(root: Path, name: str, named_by: Path | None = None) -> Home:
    name = name.strip().lower()
    if name == "default":
        return Home.at(root)
    if _is_profile(root, name):
        return Home.at(root / "profiles" / name)
    message = f"There is no profile {name!r} in {root}."
    if named_by is not None:
        message = f"There is no profile {name!r}, which {named_by} names, in {root}."
    known = ", ".join(home.profile for home in Home.at(root).profiles())
    raise InputError(message, f"Choose one with -p: {known}.")


def _is_profile(root: Path, name: str) -> bool:
    profiles = root / "profiles"
    if not _PROFILE_NAME.fullmatch(name) or _exists(profiles / ".deleted" / name):
        return False
    return any(_exists(profiles / name / file) for file in _PROFILE_FILES)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises in a folder that we may not read)


def typed_path(path: Path) -> Path:
    """Absolute, and with `~` expanded. `Path.expanduser` would raise for an unknown user."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
