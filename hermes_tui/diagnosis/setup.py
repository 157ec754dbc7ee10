"""Warnings about how the store is looked after. With any of them, it is still sound."""

import asyncio
from contextlib import suppress

from hermes_tui.errors import ConfigError, StoreError
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.jobs.upkeep.watching import upkeep_trouble
from hermes_tui.store.health.problems import Problem
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite.kernel import shared_file_system


async def warnings_about_the_setup(home: Home) -> list[Problem]:
    warnings = []
    trouble = await asyncio.to_thread(upkeep_trouble, home)
    if trouble is not None:
        warnings.append(Problem("upkeep_failing", trouble.what, trouble.remedy))
    with suppress(StoreError):  # that is a problem of its own
        if await Store(home.store).is_wal():
            warnings += await asyncio.to_thread(_risky_journal, home)
    return warnings


def _risky_journal(home: Home) -> list[Problem]:
    """For a store in WAL mode. Hermes never takes a store out of that mode by itself."""
    commands = [HermesCommand(home, ("sessions", "set-journal-mode", "delete"))]
    file_system = shared_file_system(home.store)
    if _config_asks_for_delete(home):
        what = "config.yaml sets database.journal_mode to delete, but the store is in WAL mode."
    elif file_system is not None:
        what = f"The store is in WAL mode on {file_system}, where that can corrupt it."
        commands.insert(
            0, HermesCommand(home, ("config", "set", "database.journal_mode", "delete"))
        )
    else:
        return []
    to_run = ", and then ".join(f"`{command}`" for command in commands)
    remedy = f"Stop Hermes, and run {to_run}. That needs Hermes 0.21.5 or later."
    return [Problem("risky_journal", what, remedy)]


def _config_asks_for_delete(home: Home) -> bool:
    from hermes_tui.home.config import Config  # not before it is needed: YAML is slow to import

    with suppress(ConfigError):
        config = Config.load(home.config)
        for layer in (config.managed, config.data):
            section = layer.get("database")
            if isinstance(section, dict) and "journal_mode" in section:
                return str(section["journal_mode"]).strip().lower() == "delete"
    return False
