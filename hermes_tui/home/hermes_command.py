"""Calls of Hermes's own command, for one home. No word of them passes through a shell."""

import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass

from hermes_tui.errors import HermesTuiError, InputError, RefusedError
from hermes_tui.home.locate import Home, default_root
from hermes_tui.text import clip, one_line

_PATIENCE = 300  # seconds; a gateway finishes its turns before it stops


@dataclass(frozen=True)
class HermesCommand:
    home: Home
    words: tuple[str, ...]

    @classmethod
    def resume(cls, home: Home, session_id: str) -> "HermesCommand":
        if session_id.startswith("-") or not session_id.isprintable():
            raise InputError(
                f"Hermes's command line cannot take the id {session_id!r}.",
                "Resume it from inside Hermes.",
            )
        return cls(home, ("--resume", session_id))

    @staticmethod
    def is_installed() -> bool:
        return shutil.which("hermes") is not None

    @property
    def argv(self) -> list[str]:
        return [
            "hermes",
            "-p",
            self.home.profile,
            *self.words,
        ]  # always -p, or the active profile would win

    @property
    def variables(self) -> dict[str, str]:
        """What must be set for Hermes to find this home."""
        is_usual = (
            self.home.root == default_root() and not os.environ.get("HERMES_HOME", "").strip()
        )
        return {} if is_usual else {"HERMES_HOME": str(self.home.root)}

    def __str__(self) -> str:
        return " ".join(
            [
                *(f"{name}={shlex.quote(value)}" for name, value in self.variables.items()),
                shlex.join(self.argv),
            ]
        )

    def check_possible(self) -> None:
        self._program()

    def _program(self) -> list[str]:
        if self.home.store != Home.at(self.home.folder).store:
            raise RefusedError(
                f"Hermes does not use {self.home.store.name}, only the state.db beside it."
            )
        if (program := shutil.which("hermes")) is None:
            raise RefusedError(
                "The hermes command is not on the path.", f"Where it is, run: {self}"
            )
        return [program, *self.argv[1:]]

    def hand_over_terminal(self) -> int:
        """Returns Hermes's exit status. Ctrl+C is Hermes's meanwhile."""
        with subprocess.Popen(self._program(), env=os.environ | self.variables) as process:
            while True:
                try:
                    return process.wait()
                except KeyboardInterrupt:
                    continue

    def run(self) -> None:
        """In a session of its own, so that our Ctrl+C does not stop it halfway."""
        with tempfile.TemporaryFile(
            "w+", errors="replace"
        ) as said:  # a gateway that it starts would hold a pipe open
            try:
                status = subprocess.call(
                    self._program(),
                    env=os.environ | self.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=said,
                    stderr=said,
                    timeout=_PATIENCE,
                    start_new_session=True,
                )
            except subprocess.TimeoutExpired:
                raise HermesTuiError(f"`{self}` did not end within {_PATIENCE} seconds.") from None
            said.seek(0)
            if status:
                raise HermesTuiError(
                    f"`{self}` failed: {clip(one_line(said.read()[-600:]), 400) or status}"
                )
