"""What a job may look at while it plans. Nothing here writes."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from hermes_tui.home.files import open_sessions
from hermes_tui.home.inventory import Entry
from hermes_tui.home.locate import Home
from hermes_tui.progress import Progress
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite.holders import Holders, find_holders
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.workspace import Workspace


async def holders_now(home: Home, *, assume_stopped: bool, for_preview: bool = False) -> Holders:
    """The user's word settles a doubt, but counts for nothing against a holder that is there."""
    holders = await asyncio.to_thread(find_holders, home.store, must_be_fresh=not for_preview)
    return replace(holders, doubt="") if assume_stopped else holders


@dataclass(frozen=True)
class Permits:
    """What the user allows a job, whichever it is."""

    assume_stopped: bool = False
    restart_gateway: bool = False
    scratch: Path | None = None  # the folder for the copy that a VACUUM builds


@dataclass
class Inspection:
    """Several jobs can plan from one inspection, and then share its measurements."""

    workspace: Workspace
    progress: Progress
    holders: Holders
    permits: Permits = Permits()
    previewed: bool = True  # whether anyone will look at the estimates
    measured: Space | None = None
    files: list[Entry] | None = None

    @classmethod
    async def begin(
        cls,
        workspace: Workspace,
        progress: Progress,
        permits: Permits = Permits(),
        *,
        previewed: bool = True,
    ) -> "Inspection":
        progress.begin("Looking at the store")
        holders = await holders_now(
            workspace.home, assume_stopped=permits.assume_stopped, for_preview=True
        )
        return cls(workspace, progress, holders, permits, previewed)

    @property
    def home(self) -> Home:
        return self.workspace.home

    @property
    def store(self) -> Store:
        return self.workspace.store

    @property
    def alone(self) -> bool:
        return not self.holders

    @property
    def can_be_alone(self) -> bool:
        return self.alone or self.permits.restart_gateway

    async def is_incremental(self) -> bool:
        return await self.store.is_incremental()

    async def in_use(self) -> InUse:
        return await self.store.read(
            InUse.read, open_sessions(self.home), store_is_held=not self.alone
        )

    async def space(self, *, afresh: bool = False, exact: bool = False) -> Space:
        """Only the sessions that have changed are measured again, unless `afresh` is set.

        A job whose choice of rows rests on a size must set it: the cache is never trusted that far.
        """
        if exact:
            return await Space.measure(self.store, self.progress, exact=True)
        if self.measured is None or (afresh and not self.measured.survey.afresh):
            self.measured = await Space.measure(self.store, self.progress, afresh=afresh)
        return self.measured

    async def inventory(self) -> list[Entry]:
        if self.files is None:
            # Imported late: it brings the readers of every file format with it.
            from hermes_tui.jobs.stray_history.proofs import proved_inventory

            self.files = await proved_inventory(self.home, self.progress)
        return self.files
