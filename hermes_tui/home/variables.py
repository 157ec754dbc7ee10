"""The ${NAME} and ${env:NAME} references in a config value. Only the variables that a value names leave here."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_REFERENCE = re.compile(r"\$\{\s*(?:env:)?\s*([^}]+?)\s*\}")
_MOST_READ = 1_000_000  # characters of a .env file


def expand(text: str, env_files: Sequence[Path]) -> tuple[str, list[str]]:
    """The text as Hermes reads it, and where each variable came from. The files, in order, outrank the shell."""
    origins = []

    def look_up(reference: re.Match[str]) -> str:
        name = reference[1]
        sources = {str(path): _read(path) for path in env_files} | {"the environment": os.environ}
        for origin, variables in sources.items():
            if (value := variables.get(name)) is not None:
                origins.append(f"{name} in {origin}")
                return value
        return reference[0]

    return _REFERENCE.sub(look_up, text), origins


def _read(path: Path) -> Mapping[str, str | None]:
    from dotenv import dotenv_values  # few configs need it

    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return dotenv_values(stream=io.StringIO(file.read(_MOST_READ)))
    return {}
