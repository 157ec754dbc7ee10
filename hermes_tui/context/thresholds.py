"""The values in config.yaml that steer the prune."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hermes_tui.errors import StoreError
from hermes_tui.home import settings
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.home.config import Config

CONFIG_KEYS = {
    "trigger": settings.TRIGGER,
    "min_result_chars": settings.MIN_RESULT_CHARS,
    "min_reclaim_tokens": settings.MIN_RECLAIM_TOKENS,
    "protect_last": settings.PROTECT_LAST,
    "protect_first": settings.PROTECT_FIRST,
}


@dataclass(frozen=True)
class Thresholds:
    trigger: int = 0  # the prune is off at 0
    min_result_chars: int = 8000
    min_reclaim_tokens: int = 4096
    protect_last: int = 20
    protect_first: int = 3
    # The model's input window, of which an unanswered tool round may fill a fifth.
    window: int = 200_000
    # Where Hermes compacts. Past this size, a prune does not wait for the context to grow back.
    compress_at: int = 0

    @classmethod
    def from_config(cls, config: "Config", **tried: int | None) -> "Thresholds":
        """As configured, except for the values to try, which are read as Hermes would read them."""
        values: dict[str, Any] = {}
        for name, key in CONFIG_KEYS.items():
            if tried.get(name) is None:
                values[name] = config.get(key).value
            else:
                values[name] = settings.as_hermes_reads(key, tried[name]).value
        return cls(**values)


async def cautions(workspace: Workspace, config: "Config") -> list[str]:
    """For someone who has the prune on, or is about to."""
    texts = []
    if config.get(settings.COMPRESSION_ENABLED).value is False:
        texts.append(f"Hermes does not prune while {settings.COMPRESSION_ENABLED} is false.")
    try:
        leaves_copies = not (await workspace.store.features()).prunes_in_place
    except StoreError:  # without a store, nothing says which Hermes it is
        leaves_copies = True
    if leaves_copies:
        texts.append(
            "Hermes up to 0.22.2 stores a copy of the whole conversation at every prune. "
            "A reclaim removes the copies, and `hermes update` brings the fix."
        )
    return texts
