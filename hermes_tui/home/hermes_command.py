"""Calls of Hermes's own command, for one home. No word of them passes through a shell."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from hermes_tui.errors import HermesTuiError, InputError, RefusedError
from hermes_tui.home.locate import Home, default_root
from hermes_tui.home.shell import command_line
from hermes_tui.text import clip, one_line

_PATIENCE = 300  # seconds; a gateway finishes its turns before it stops
_NEW_PROCESS_GROUP = 0x200 if sys.platform == "win32" else 0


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
        # Always with -p, or the active profile would win.
        return ["hermes", "-p", self.home.profile, *self.words]

    @property
    def variables(self) -> dict[str, str]:
        """What must be set for Hermes to find this home."""
        if self.home.root == default_root() and not os.environ.get("HERMES_HOME", "").strip():
            return {}
        return {"HERMES_HOME": str(self.home.root)}

    def __str__(self) -> str:
        return command_line(*self.argv, variables=self.variables)

    def check_possible(self) -> None:
        self._program()

    def _program(self) -> list[str]:
        if self.home.store != Home.at(self.home.folder).store:
            raise RefusedError(
                f"Hermes does not use {self.home.store.name}, only the state.db beside it."
            )
        program = shutil.which("hermes")
        if program is None:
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
        """In a session or group of its own, so that our Ctrl+C does not stop it halfway."""
        # Not a pipe, which a gateway that it starts would hold open.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            try:
                status = subprocess.call(
                    self._program(),
                    env=os.environ | self.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=_PATIENCE,
                    start_new_session=True,
                    creationflags=_NEW_PROCESS_GROUP,
                )
            except subprocess.TimeoutExpired:
                raise HermesTuiError(f"`{self}` did not end within {_PATIENCE} seconds.") from None
            if status:
                output.seek(0)
                last_words = clip(one_line(output.read()[-600:]), 400)
                raise HermesTuiError(f"`{self}` failed: {last_words or status}")
