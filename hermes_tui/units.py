"""Sizes, counts and times, as people type and read them."""

import re
import time
from datetime import UTC, datetime
from decimal import Decimal

from hermes_tui.errors import InputError

DAY = 86_400
LATEST_TIME = 4.2e9  # Hermes ignores timestamps outside 0 to this

_AMOUNT = re.compile(r"(\d{1,3}(?:,\d{3}){1,5}|\d[\d_]{0,18})(\.\d{1,9})?\s*([a-z]*)", re.ASCII)
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6}
_SIZE_UNITS = {
    "": 1, "b": 1,
    "k": 10**3, "kb": 10**3, "kib": 2**10,
    "m": 10**6, "mb": 10**6, "mib": 2**20,
    "g": 10**9, "gb": 10**9, "gib": 2**30,
    "t": 10**12, "tb": 10**12, "tib": 2**40,
}  # fmt: skip
_TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["", "d", "day", "days"], DAY),
    **dict.fromkeys(["w", "wk", "wks", "week", "weeks"], 7 * DAY),
}


def _amount(text: str, units: dict[str, int]) -> Decimal | None:
    match = _AMOUNT.fullmatch(text.strip().lower())
    if not match or match[3] not in units:
        return None
    return Decimal(re.sub("[,_]", "", match[1]) + (match[2] or "")) * units[match[3]]


def parse_count(text: str) -> int:
    amount = _amount(text, _COUNT_UNITS)
    if text.strip().startswith("-"):
        raise InputError(f"{text!r} is negative.", "Use 0 or more.")
    # "48.000" is 48 in English and 48,000 in German.
    if amount is None or amount % 1 or re.fullmatch(r"\d+\.\d{3}", text.strip()):
        raise InputError(f"{text!r} is not a whole number.", "Write it like 48000 or 48k.")
    return int(amount)


def parse_size(text: str) -> int:
    amount = _amount(text, _SIZE_UNITS)
    if amount is None:
        raise InputError(f"{text!r} is not a size.", "Write it like 500MB or 2GB.")
    return int(amount)


def parse_time(text: str) -> float:
    """An age (`90`, `12h`, `2 weeks`) or an ISO date, as epoch seconds."""
    age = _amount(text, _TIME_UNITS)
    if age is not None:
        _check_unambiguous(text.strip(), age)
        return time.time() - float(age)
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"{text!r} is not an age or a date.", "Write it like 90d, 12h, 2w or 2026-01-31."
        ) from None


def _check_unambiguous(text: str, age: Decimal) -> None:
    if text.endswith("M"):
        raise InputError(f"{text!r} could be months or minutes.", "Write it like 180d or 6min.")
    # Taken as days, 2026 or 20260131 would match everything.
    if age >= 1970 * DAY and not text[-1].isalpha():
        raise InputError(
            f"{text!r} could be a date or a number of days.", "Write it like 2026-01-31 or 2000d."
        )


def usable_time(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value <= LATEST_TIME else None


def format_bytes(size: float) -> str:
    if abs(size) < 1000:
        return f"{size:.0f} B"
    for unit in ("kB", "MB", "GB", "TB"):  # noqa: B007
        size /= 1000
        if abs(size) < 999.5:
            break
    return f"{_three_digits(size)} {unit}"


def _three_digits(amount: float) -> str:
    return f"{amount:.1f}" if abs(amount) < 99.95 else f"{amount:.0f}"


def format_tokens(tokens: int) -> str:
    for unit, scale in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if tokens >= scale * 0.9995:
            return f"{_three_digits(tokens / scale)}{unit}"
    return str(tokens)


def format_cost(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.005 else "<$0.01"


def counted(number: int, noun: str, plural: str = "") -> str:
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def format_age(moment: float | None) -> str:
    if moment is None:
        return "?"
    age = time.time() - moment
    if not -60 < age < 100 * DAY:
        return format_time(moment)[:10]
    for unit, seconds in (("d", DAY), ("h", 3600), ("min", 60)):
        if age >= seconds:
            return f"{age // seconds:.0f} {unit} ago"
    return "now"


def format_time(moment: float | None) -> str:
    return "?" if moment is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def iso_time(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()
