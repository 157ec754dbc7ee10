"""The config keys that we know: their defaults, how Hermes reads them, and what a user may type for them."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from hermes_tui.errors import InputError
from hermes_tui.units import parse_count

Value = bool | int | float | str | None

TRIGGER = "compression.proactive_prune_tokens"
MIN_RESULT_CHARS = "compression.proactive_prune_min_result_chars"
MIN_RECLAIM_TOKENS = "compression.proactive_prune_min_reclaim_tokens"
PROTECT_LAST = "compression.protect_last_n"
PROTECT_FIRST = "compression.protect_first_n"
AUTO_PRUNE = "sessions.auto_prune"
RETENTION_DAYS = "sessions.retention_days"
MAX_RESUME = "sessions.max_resume_messages"

DEFAULT, OWN_FILE = "default", "config.yaml"  # where a value can come from

COPIES_WARNING = "Hermes up to 0.22.2 stores a copy of the whole conversation at every prune. `hermes update` brings the fix."

LARGEST_COUNT = 10**9
SMALLEST_RESULT = 200

DEFAULTS: dict[str, Value] = {
    TRIGGER: 0,
    MIN_RESULT_CHARS: 8000,
    MIN_RECLAIM_TOKENS: 4096,
    PROTECT_LAST: 20,
    PROTECT_FIRST: 3,
    "compression.enabled": True,
    "compression.in_place": True,
    "compression.threshold": 0.5,
    "compression.target_ratio": 0.2,
    AUTO_PRUNE: True,
    RETENTION_DAYS: 90,
    MAX_RESUME: 20_000,
    "sessions.auto_archive": False,
    "sessions.auto_archive_days": 3,
    "sessions.cjk_fts": True,
    "sessions.max_export_messages": 20_000,
    "sessions.min_interval_hours": 24,
    "sessions.min_vacuum_interval_days": 30,
    "sessions.vacuum_after_prune": True,
}
_SWITCH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Setting:
    key: str
    value: object  # what Hermes will use
    written: object = None  # what the file says, if it is set there
    source: str = DEFAULT
    warning: str = ""

    @property
    def is_set(self) -> bool:
        return self.source != DEFAULT


def as_hermes_reads(
    key: str, written: object, source: str = OWN_FILE, expanded: str | None = None
) -> Setting:
    """`expanded` is the written text with its variables filled in, if it has any."""
    value = written if expanded is None else expanded
    default, warning = DEFAULTS.get(key), ""
    if key in (TRIGGER, MIN_RESULT_CHARS, MIN_RECLAIM_TOKENS):
        number = _whole(value)
        value = used = default if number is None else max(number, 0)
        if key == MIN_RESULT_CHARS and number is not None:
            value = used = max(number, SMALLEST_RESULT) if number else default
        if used != number:
            off = ", off" if key == TRIGGER else ""
            warning = f"Hermes reads {key}: {spelled(written)} as {used}{off}."
    elif type(default) is int:
        value = _whole(
            int(value) if isinstance(value, float) and abs(value) < LARGEST_COUNT else value
        )
        if value is None:
            value, warning = (
                default,
                f"{key}: {spelled(written)} is not a number, which Hermes cannot use.",
            )
        elif key == PROTECT_FIRST:
            value = max(value, 0)
    elif key == AUTO_PRUNE and not isinstance(value, bool):
        value = bool(value)
        warning = f"Hermes reads {key}: {written!r} as {spelled(value)}."
    return Setting(key, value, written, source, warning)


def _whole(value: object) -> int | None:
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    try:
        return int(value) if isinstance(value, int | str) and not isinstance(value, bool) else None
    except ValueError:
        return None


def spelled(value: object) -> str:
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def unknown_key(key: str) -> InputError:
    if key.partition(".")[0] in ("compression", "sessions"):
        close = get_close_matches(key, DEFAULTS, n=1, cutoff=0.8)
    else:
        close = [known for known in DEFAULTS if known.endswith(f".{key}")]
    hint = (
        f"Did you mean {close[0]}?"
        if close
        else "Use `hermes config` for keys that `config get` does not list."
    )
    return InputError(
        f"{key!r} is not a compression.* or sessions.* key that hermes-tui knows.", hint
    )


def parse_value(key: str, typed: str, like: object) -> bool | int | float:
    """What the user typed for `key`, whose values have the type of `like`."""
    word = typed.strip().lower()
    if isinstance(like, bool):
        if word not in _SWITCH_WORDS:
            raise InputError(f"{typed!r} is not true or false.")
        return _SWITCH_WORDS[word]
    if isinstance(like, float):
        if not re.fullmatch(r"0?\.\d{1,4}|1(\.0+)?", word) or not float(word):
            raise InputError(
                f"{typed!r} is not a fraction above 0 and up to 1.", "Write it like 0.5."
            )
        return float(word)
    if not isinstance(like, int):
        raise unknown_key(key)
    number = 0 if key == TRIGGER and word == "off" else parse_count(typed)
    if number > LARGEST_COUNT:
        raise InputError(f"{typed!r} is too large.", f"The limit is {LARGEST_COUNT:,}.")
    return number
