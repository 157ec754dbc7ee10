"""Stop the gateway for a part of a job, and start it again. Hermes's own command does both."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.home import gateway
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import holders_now
from hermes_tui.progress import Progress
from hermes_tui.store.sqlite.database import to_the_end
from hermes_tui.store.sqlite.holders import Holders

PATIENCE = 30.0  # seconds for the store to come free, once Hermes says that the gateway has stopped
NOTICE = "The gateway is stopped for the part that needs it, and then started again."
STARTING = Holders(("a gateway that is starting or stopping",))


@dataclass(frozen=True)
class Restart:
    pid: int
    stop: HermesCommand
    start: HermesCommand

    @classmethod
    async def prepare(cls, home: Home, holders: Holders) -> "Restart":
        """Refuses to stop a gateway for nothing, or one that we could not start again."""
        if holders.doubt:
            raise RefusedError(
                f"After a stop, we could not tell that the store is free: {holders.doubt}.",
                "If only the gateway uses it, pass --assume-stopped as well.",
            )
        if holders.gateway_pid is None:
            raise holders.refusal("That is not the gateway, so restarting it would not help.")
        stop = HermesCommand(home, ("gateway", "stop"))
        stop.check_possible()
        start = await asyncio.to_thread(gateway.start_command, home, holders.gateway_pid)
        if start is None:
            raise RefusedError(
                "The gateway was started by hand, so we could not start it again after a stop.",
                "Stop it yourself, run this again, and then start it as you did before.",
            )
        return cls(holders.gateway_pid, stop, start)


@asynccontextmanager
async def stopped(
    restart: Restart, progress: Progress, *, assume_stopped: bool
) -> AsyncIterator[None]:
    home = restart.stop.home
    gateway.note_stop(restart.start, restart.pid)
    try:
        progress.begin("Stopping the gateway")
        await _run_whole(restart.stop.run)
        await _wait_until_free(home, assume_stopped=assume_stopped)
        yield
    finally:
        progress.begin("Starting the gateway")
        await _start(restart.start)


async def _wait_until_free(home: Home, *, assume_stopped: bool) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        holders = await holders_now(home, assume_stopped=assume_stopped)
        if not holders:
            with gateway.kept_out(home) as lock_is_free:
                if lock_is_free:
                    return
        if time.monotonic() > deadline:
            raise RefusedError(
                f"The gateway was told to stop, but the store did not come free. "
                f"{holders or STARTING}",
                "A gateway that serves several profiles keeps it open. "
                "Stop Hermes yourself, then try again.",
            )
        await asyncio.sleep(0.1)


async def _start(command: HermesCommand) -> None:
    def start() -> None:
        try:
            command.run()
        except HermesTuiError as error:
            raise HermesTuiError(
                f"The gateway may still be stopped: {error.message}", "Start it yourself."
            ) from error
        gateway.forget_stop(command.home)

    await _run_whole(start)


async def _run_whole(work: Callable[[], None]) -> None:
    """A cancel waits for it, so that a start never overtakes a stop."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    await to_the_end(lambda: asyncio.shield(running))
