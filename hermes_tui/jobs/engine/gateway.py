"""Stop the gateway for a part of a job, and start it again. Only Hermes's own command does either."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import scan_holders
from hermes_tui.progress import Progress
from hermes_tui.store.sqlite.database import to_the_end
from hermes_tui.store.sqlite.holders import Holders

PATIENCE = 30.0  # seconds for the store to come free, once Hermes says that the gateway has stopped


def _command(home: Home, verb: str) -> HermesCommand:
    return HermesCommand(home, ("gateway", verb))


def check_restartable(home: Home, holders: Holders) -> None:
    """Otherwise we could start a gateway that was not running, or stop one for nothing."""
    if holders.doubt:
        raise RefusedError(
            f"After a stop, we could not tell that the store is free: {holders.doubt}.",
            "If only the gateway uses it, pass --assume-stopped as well.",
        )
    if not holders.has_gateway:
        raise holders.refusal("That is not the gateway, so restarting the gateway would not help.")
    _command(home, "stop").check_possible()


def notice(home: Home) -> str:
    return (
        "The gateway is stopped for the part that needs it, and then started again. "
        f"Should this program be killed meanwhile, run: {_command(home, 'start')}"
    )


@asynccontextmanager
async def stopped(home: Home, progress: Progress, *, assume_stopped: bool) -> AsyncIterator[None]:
    try:
        progress.begin("Stopping the gateway")
        await _run_whole(_command(home, "stop"))
        deadline = time.monotonic() + PATIENCE
        while holders := await scan_holders(home, assume_stopped=assume_stopped):
            if time.monotonic() > deadline:
                raise RefusedError(
                    f"The gateway was told to stop, but the store did not come free. {holders}",
                    "A gateway that serves several profiles keeps it open. Stop Hermes yourself, then try again.",
                )
            await asyncio.sleep(0.1)
        yield
    finally:
        progress.begin("Starting the gateway")
        try:
            await _run_whole(_command(home, "start"))
        except HermesTuiError as error:
            raise HermesTuiError(
                f"The gateway may still be stopped: {error.message}", "Start it yourself."
            ) from error


async def _run_whole(command: HermesCommand) -> None:
    """A cancel waits for it, so that a start never overtakes a stop."""
    running = asyncio.get_running_loop().run_in_executor(None, command.run)
    await to_the_end(lambda: asyncio.shield(running))
