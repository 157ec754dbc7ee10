"""The values in config.yaml that steer the prune."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hermes_tui.home import settings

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
