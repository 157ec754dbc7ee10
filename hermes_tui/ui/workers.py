"""Start background work that replaces its predecessor, and reports a failure without a crash."""

from collections.abc import Awaitable, Callable
from typing import Any

from textual.dom import DOMNode

from hermes_tui.errors import HermesTuiError, os_failure, out_of_memory


def in_background(
    node: DOMNode,
    work: Callable[[], Awaitable[None]],
    group: str,
    report: Callable[[HermesTuiError], None] | None = None,
) -> None:
    """Cancels the node's earlier work of the same group. An expected failure goes to `report`."""

    async def run_and_report() -> Any:
        if report is None:
            await work()
            return
        try:
            await work()
        except HermesTuiError as error:
            report(error)
        except OSError as error:
            report(os_failure(error))
        except MemoryError:
            report(out_of_memory())

    node.run_worker(run_and_report, group=group, exclusive=True)


def is_running(node: DOMNode, group: str) -> bool:
    return any(worker.group == group for worker in node.workers)
