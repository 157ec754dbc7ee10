"""The config keys that we know: their defaults, how Hermes reads them, and how to type them."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

from hermes_tui.errors import InputError
from hermes_tui.units import parse_count

Value = bool | int | float | str | None

TRIGGER = "compression.proactive_prune_tokens"
MIN_RESULT_CHARS = "compression.proactive_prune_min_result_chars"
MIN_RECLAIM_TOKENS = "compression.proactive_prune_min_reclaim_tokens"
PROTECT_LAST = "compression.protect_last_n"
PROTECT_FIRST = "compression.protect_first_n"
COMPRESSION_ENABLED = "compression.enabled"
AUTO_PRUNE = "sessions.auto_prune"
RETENTION_DAYS = "sessions.retention_days"
MAX_RESUME = "sessions.max_resume_messages"

SECTIONS = ("compression", "sessions")

# Where a value can come from.
DEFAULT = "default"
OWN_FILE = "config.yaml"

LARGEST_COUNT = 10**9
SMALLEST_RESULT = 200
_SMALLEST_LIKELY_TRIGGER = 1000  # Hermes's system prompt alone is larger

DEFAULTS: dict[str, Value] = {
    TRIGGER: 0,
    MIN_RESULT_CHARS: 8000,
    MIN_RECLAIM_TOKENS: 4096,
    PROTECT_LAST: 20,
    PROTECT_FIRST: 3,
    COMPRESSION_ENABLED: True,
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
    setting = Setting(key, value, written, source)
    if key in (TRIGGER, MIN_RESULT_CHARS, MIN_RECLAIM_TOKENS):
        return _as_prune_threshold(setting)
    if type(DEFAULTS.get(key)) is int:
        return _as_count(setting)
    if key == AUTO_PRUNE and not isinstance(value, bool):
        warning = f"Hermes reads {key}: {written!r} as {spelled(bool(value))}."
        return replace(setting, value=bool(value), warning=warning)
    return setting


def _as_prune_threshold(setting: Setting) -> Setting:
    """Where Hermes cannot use one of these, it silently takes another value."""
    key = setting.key
    number = _whole_number(setting.value)
    if number is None or (key == MIN_RESULT_CHARS and number == 0):
        used = DEFAULTS[key]
    elif key == MIN_RESULT_CHARS:
        used = max(number, SMALLEST_RESULT)
    else:
        used = max(number, 0)

    warning = ""
    if used != number:
        meaning = f"{used}, off" if key == TRIGGER else used
        warning = f"Hermes reads {key}: {spelled(setting.written)} as {meaning}."
    elif key == TRIGGER and number and number < _SMALLEST_LIKELY_TRIGGER:
        warning = f"Every conversation is over {number} tokens. Did you mean {number * 1000:,}?"
    return replace(setting, value=used, warning=warning)


def _as_count(setting: Setting) -> Setting:
    key, value = setting.key, setting.value
    if isinstance(value, float) and abs(value) < LARGEST_COUNT:
        value = int(value)
    number = _whole_number(value)
    if number is None:
        warning = f"{key}: {spelled(setting.written)} is not a number, which Hermes cannot use."
        return replace(setting, value=DEFAULTS[key], warning=warning)
    if key == PROTECT_FIRST:
        number = max(number, 0)
    return replace(setting, value=number)


def _whole_number(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, float) and not value.is_integer():
        return None
    try:
        return int(value)
    except ValueError:
        return None


def spelled(value: object) -> str:
    """As YAML spells it."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def unknown_key(key: str) -> InputError:
    section, _, _ = key.partition(".")
    if section in SECTIONS:
        similar = get_close_matches(key, DEFAULTS, n=1, cutoff=0.8)
    else:
        similar = [known for known in DEFAULTS if known.endswith(f".{key}")]
    message = f"{key!r} is not a compression.* or sessions.* key that hermes-tui knows."
    if similar:
        return InputError(message, f"Did you mean {similar[0]}?")
    return InputError(message, "Use `hermes config` for keys that `config get` does not list.")


def parse_value(key: str, typed: str, like: object) -> bool | int | float:
    """What the user typed for `key`, whose values have the type of `like`."""
    word = typed.strip().lower()
    if isinstance(like, bool):
        if word not in _SWITCH_WORDS:
            raise InputError(f"{typed!r} is not true or false.")
        return _SWITCH_WORDS[word]
    if isinstance(like, float):
        if not re.fullmatch(r"0?\.\d{1,4}|1(\.0+)?", word) or float(word) == 0:
            raise InputError(
                f"{typed!r} is not a fraction above 0 and up to 1.", "Write it like 0.5."
            )
        return float(word)
    if not isinstance(like, int):
        raise unknown_key(key)
    if key == TRIGGER and word == "off":
        return 0
    number = parse_count(typed)
    if number > LARGEST_COUNT:
        raise InputError(f"{typed!r} is too large.", f"The limit is {LARGEST_COUNT:,}.")
    return number
