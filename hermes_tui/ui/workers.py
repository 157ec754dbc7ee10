"""Start workers that replace their predecessor and fail gently."""

from collections.abc import Awaitable, Callable
from typing import Any

from textual.dom import DOMNode

from hermes_tui.errors import HermesTuiError, os_failure


def in_background(
    node: DOMNode,
    work: Callable[[], Awaitable[None]],
    group: str,
    report: Callable[[HermesTuiError], None] | None = None,
) -> None:
    """Cancels the node's earlier work of the same group. An expected failure goes to `report`, and the app goes on."""

    async def guarded() -> Any:
        try:
            await work()
        except (HermesTuiError, OSError) as error:
            if report is None:
                raise
            report(error if isinstance(error, HermesTuiError) else os_failure(error))

    node.run_worker(guarded, group=group, exclusive=True)
