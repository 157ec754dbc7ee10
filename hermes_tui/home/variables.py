"""The ${NAME} and ${env:NAME} references in a config value.

A .env file holds secrets, so only the variables that a value names leave this module.
"""

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_REFERENCE = re.compile(r"\$\{\s*(?:env:)?\s*([^}]+?)\s*\}")
_MOST_CHARACTERS_READ = 1_000_000


class Expanded(NamedTuple):
    text: str
    origins: list[str]  # where each variable came from


def expand(text: str, env_files: Sequence[Path]) -> Expanded:
    """The text as Hermes reads it. The files, in order, outrank the environment."""
    origins = []

    def look_up(reference: re.Match[str]) -> str:
        name = reference[1]
        sources = {str(path): _read_env_file(path) for path in env_files}
        sources["the environment"] = os.environ
        for origin, variables in sources.items():
            value = variables.get(name)
            if value is not None:
                origins.append(f"{name} in {origin}")
                return value
        return reference[0]

    return Expanded(_REFERENCE.sub(look_up, text), origins)


def _read_env_file(path: Path) -> Mapping[str, str | None]:
    from dotenv import dotenv_values  # imported late, because few configs need it

    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS_READ)
    except OSError:
        return {}
    return dotenv_values(stream=io.StringIO(text))
