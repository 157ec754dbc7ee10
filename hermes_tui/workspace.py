"""One home, as a front end has opened it."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hermes_tui.errors import ConfigError, RefusedError, StoreError
from hermes_tui.home.locate import Home
from hermes_tui.home.settings import MAX_RESUME
from hermes_tui.store.session_db import Store

if TYPE_CHECKING:
    from hermes_tui.home.config import Config, Edit


@dataclass(frozen=True)
class Workspace:
    home: Home
    read_only: bool = False

    @property
    def store(self) -> Store:
        return Store(self.home.store, read_only=self.read_only)

    def check_writable(self) -> None:
        if self.read_only:
            raise RefusedError("hermes-tui was started with --read-only, so it changes nothing.")

    async def config(self) -> "Config":
        from hermes_tui.home.config import Config  # not before it is needed: YAML is slow to import

        try:
            auto_prunes = (await self.store.features()).auto_deletes_by_default
        except StoreError:
            auto_prunes = True
        return await asyncio.to_thread(Config.load, self.home.config, auto_prunes=auto_prunes)

    async def resume_limit(self) -> int:
        """The most rows that Hermes will resume. 0 if there is no limit, or no readable config."""
        try:
            return (await self.config()).number(MAX_RESUME)
        except ConfigError:
            return 0

    def save(self, edit: "Edit") -> None:
        self.check_writable()
        edit.save()
