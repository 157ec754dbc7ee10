"""Whether other programs have the store open. The kernel decides, and a scan supplies names."""

import time
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.errors import RefusedError
from hermes_tui.store.sqlite import kernel, processes
from hermes_tui.store.sqlite.connection import OPEN_CONNECTIONS

_UNNAMED = "another program, which may be in a container"
_last_answers: dict[Path, bool | None] = {}


@dataclass(frozen=True)
class Holders:
    """True if the store is open in another program, or may be."""

    processes: tuple[str, ...] = ()
    doubt: str = ""  # why we cannot tell whether there are others
    gateway_pid: int | None = None
    is_by_scan: bool = False  # if so, the kernel gave no answer

    @property
    def has_gateway(self) -> bool:
        return self.gateway_pid is not None

    def __bool__(self) -> bool:
        return bool(self.processes or self.doubt)

    def __str__(self) -> str:
        if self.processes:
            return f"The store is open in {', '.join(self.processes)}."
        if self.doubt:
            return f"Cannot tell whether the store is open: {self.doubt}."
        if self.is_by_scan:
            return "No process that can be seen from here has the store open."
        return "No other process has the store open."

    def refusal(self, why: str, other_way: str = "") -> RefusedError:
        if self.has_gateway:
            step = "Pass --restart-gateway, or stop Hermes and try again"
        elif self.processes:
            step = "Stop Hermes, then try again"
        else:
            step = "If Hermes is stopped, pass --assume-stopped"
        return RefusedError(f"{self} {why}", f"{step}{other_way}.")


def find_holders(store: Path, *, must_be_fresh: bool = False) -> Holders:
    """The kernel can be asked only while we have no connection to the store ourselves.

    While the browser is reading, a preview makes do with the last answer and a scan. A job that is
    about to write passes `must_be_fresh`.
    """
    if not _ask_kernel(store, patience=5.0 if must_be_fresh else 0.2):
        if must_be_fresh:
            return Holders(doubt="hermes-tui itself is still reading it")
        scanned = scan_for_holders(store)
        if _last_answers.get(store) is None:
            return scanned
        if _last_answers[store] and not scanned.processes:
            return Holders((_UNNAMED,))
        return Holders(scanned.processes, gateway_pid=scanned.gateway_pid, is_by_scan=True)

    if _last_answers[store] is None:
        return scan_for_holders(store)
    if not _last_answers[store]:
        return Holders()
    scanned = scan_for_holders(store)
    if not scanned.processes:
        _ask_kernel(store, patience=0)  # it may have been a short read, which is over by now
        if _last_answers[store] is False:
            return Holders()
    return Holders(scanned.processes or (_UNNAMED,), gateway_pid=scanned.gateway_pid)


def scan_for_holders(store: Path) -> Holders:
    """Works while we are connected, but misses other users' processes and other containers."""
    scan = processes.scan(store)
    gateways = [pid for pid in scan.pids if processes.is_gateway(pid, store.parent)]
    return Holders(
        processes=tuple(map(processes.describe, scan.pids)),
        doubt=scan.doubt,
        gateway_pid=gateways[0] if gateways else None,
        is_by_scan=True,
    )


def _ask_kernel(store: Path, *, patience: float) -> bool:
    """Returns whether it could be asked. The answer goes to `_last_answers`."""
    deadline = time.monotonic() + patience
    while True:
        with OPEN_CONNECTIONS.lock:
            if not OPEN_CONNECTIONS.any_to(store):
                _last_answers[store] = kernel.is_open_elsewhere(store)
                return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.005)
