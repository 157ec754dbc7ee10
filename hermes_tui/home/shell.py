"""Commands that we print for the user to type: for a POSIX shell, or on Windows for PowerShell."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

_PLAIN_IN_POWERSHELL = re.compile(r"[\w-]+|\w[\w.:/\\-]*")


def command_line(*words: str | Path, variables: Mapping[str, str] | None = None) -> str:
    parts = []
    for name, value in (variables or {}).items():
        if sys.platform == "win32":
            parts.append(f"$env:{name}={_powershell_string(value)};")
        else:
            parts.append(f"{name}={shlex.quote(value)}")
    parts += [_word(str(word)) for word in words]
    return " ".join(parts)


def _word(text: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(text)
    if _PLAIN_IN_POWERSHELL.fullmatch(text):
        return text
    return _powershell_string(text)


def _powershell_string(text: str) -> str:
    """A quote is doubled. PowerShell takes typographic quotes for plain ones."""
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"
