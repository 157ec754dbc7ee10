"""What the browser remembers from one start to the next. The file is safe to delete."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from hermes_tui import new_files
from hermes_tui.text import json_object


class Preferences(NamedTuple):
    order: str = "Size"
    descending: bool = True
    grouping: str = ""
    theme: str = ""

    @classmethod
    def load(cls) -> "Preferences":
        """Whatever is missing or of the wrong type has its default."""
        try:
            saved = json_object(_path().read_bytes())
        except OSError:
            return cls()
        usable = {}
        for name, default in cls._field_defaults.items():
            if isinstance(saved.get(name), type(default)):
                usable[name] = saved[name]
        return cls(**usable)

    def save(self) -> None:
        with suppress(OSError):  # nothing depends on it
            new_files.write_atomically(_path(), [json.dumps(self._asdict()).encode()])


def _path() -> Path:
    return user_config_path("hermes-tui") / "browser.json"
