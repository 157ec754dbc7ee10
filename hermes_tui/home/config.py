"""Read config.yaml, and save changes to it."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hermes_tui import new_files
from hermes_tui.errors import ConfigError, RefusedError
from hermes_tui.home import settings, variables, yaml_edit, yaml_text
from hermes_tui.home.settings import Setting
from hermes_tui.units import format_bytes

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Config:
    path: Path
    text: str
    data: dict[Any, Any]
    defaults: Mapping[str, settings.Value]
    managed_path: Path
    managed: dict[Any, Any]  # an administrator's values, which override the user's

    @classmethod
    def load(cls, path: Path, *, auto_prunes: bool = True) -> "Config":
        """`auto_prunes` is the one default that differs between Hermes releases."""
        text = read_text(path)
        try:
            data = _parse(text)
        except ConfigError as error:
            raise ConfigError(
                f"Cannot read {path}: {error}.", "Fix it in an editor, then try again."
            ) from None
        managed_folder = os.environ.get("HERMES_MANAGED_DIR", "").strip() or "/etc/hermes"
        managed_path = Path(managed_folder) / "config.yaml"
        try:
            managed = yaml_text.load(read_text(managed_path))
        except ConfigError:  # Hermes ignores it too
            managed = {}
        defaults = {**settings.DEFAULTS, settings.AUTO_PRUNE: auto_prunes}
        return cls(path, text, data, defaults, managed_path, managed)

    def get(self, key: str) -> Setting:
        section, _, name = key.partition(".")
        managed = _section(self.managed, section)
        if name in managed:
            return self._setting(key, managed[name], f"the managed config {self.managed_path}")
        own = _section(self.data, section)
        if name in own:
            return self._setting(key, own[name], settings.OWN_FILE)
        if key not in self.defaults:
            raise settings.unknown_key(key)
        warning = ""
        # A lost indent or a dotted name leaves the key where Hermes does not look.
        if name in self.data or key in self.data:
            warning = f"Hermes ignores {name} at the top level: it belongs under `{section}:`."
        return Setting(key, self.defaults[key], warning=warning)

    def _setting(self, key: str, written: object, source: str) -> Setting:
        if not isinstance(written, str):
            return settings.as_hermes_reads(key, written, source)
        env_files = [self.managed_path.with_name(".env"), self.path.with_name(".env")]
        expanded = variables.expand(written, env_files)
        if expanded.origins:
            source += f", through {' and '.join(expanded.origins)}"
        return settings.as_hermes_reads(key, written, source, expanded.text)

    def number(self, key: str) -> int:
        value = self.get(key).value
        assert isinstance(value, int)
        return value

    def parse(self, key: str, typed: str) -> bool | int | float:
        like = self.defaults.get(key, self.get(key).value)
        return settings.parse_value(key, typed, like)

    def edit(self, values: Mapping[str, bool | int | float]) -> "Edit":
        text = self.text
        for key, value in values.items():
            text = self._with_value(text, key, value)
        return Edit(self.path, self.text, text)

    def _with_value(self, text: str, key: str, value: bool | int | float) -> str:
        written = self.get(key).written
        section, _, name = key.partition(".")
        if name in _section(self.managed, section):
            raise RefusedError(
                f"{key} is set in {self.managed_path}, which overrides yours.", "Change it there."
            )
        if type(written) is type(value) and written == value:
            return text
        try:
            return yaml_edit.with_value(text, section, name, settings.spelled(value))
        except ConfigError as error:
            raise ConfigError(
                f"Cannot edit {self.path}: {error}.", "Change it in an editor."
            ) from None


@dataclass(frozen=True)
class Edit:
    path: Path
    before: str
    after: str

    def diff(self) -> list[str]:
        """The changed lines, each behind a `-` or a `+`."""
        before = self.before.lstrip("\ufeff").splitlines()
        after = self.after.lstrip("\ufeff").splitlines()
        without_file_names = list(difflib.unified_diff(before, after, n=0))[2:]
        return [line for line in without_file_names if not line.startswith("@@")]

    def save(self) -> None:
        if self.after == self.before:
            return
        try:
            self._replace(self.path.resolve())
        except OSError as error:
            raise ConfigError(
                f"Cannot save {self.path}: {error.strerror}.", "The file is unchanged."
            ) from None

    def _replace(self, target: Path) -> None:
        if target.exists() and not os.access(target, os.W_OK):
            raise ConfigError(f"No permission to write {self.path}.", "The file is unchanged.")
        handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        draft = Path(name)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(self.after.encode())
                file.flush()
                os.fsync(handle)
            if target.exists():
                new_files.hand_over(draft, like=target)
                shutil.copymode(target, draft)
            else:
                new_files.hand_over(draft)
            if read_text(target) != self.before:
                raise ConfigError(
                    f"{self.path} was edited meanwhile, so nothing was saved.", "Try again."
                )
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _parse(text: str) -> dict[Any, Any]:
    data = yaml_text.load(text)
    for section in settings.SECTIONS:
        if not isinstance(data.get(section), dict | None):
            raise ConfigError(f"{section} holds a value or a list where keys belong")
    return data


def _section(data: dict[Any, Any], section: str) -> dict[Any, Any]:
    block = data.get(section)
    if section in settings.SECTIONS and isinstance(block, dict):
        return block
    return {}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than the limit of {format_bytes(MAX_BYTES)}.")
        return raw.decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path} is not UTF-8 text (line {line}).", "Save it as UTF-8, as Hermes needs."
        ) from None
