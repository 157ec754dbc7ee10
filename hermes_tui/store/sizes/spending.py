"""Tokens and cost by session, model and day, from Hermes's own records.

Hermes keeps a total for each session, and from 0.19.0 one for each model and task. It does not
record the day. So a total is spread over the days of the session's calls, which is an estimate.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import TOKEN_COUNTS
from hermes_tui.store.hermes.tables import USAGE
from hermes_tui.store.sizes.cells import NO_DAY, day_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed, text_of
from hermes_tui.store.tables.costs import known_cost
from hermes_tui.units import usable_time

MILLIONTHS = 1_000_000  # cost is counted in these parts of a dollar, so that sums are exact
_MOST_TOKENS = 10**13  # anything above is noise
_SESSION_COLUMNS = (
    *TOKEN_COUNTS,
    "model",
    "actual_cost_usd",
    "estimated_cost_usd",
    "cost_status",
    "started_at",
)


class Spent(NamedTuple):
    tokens: int = 0  # sent and received, cached ones included
    cached_tokens: int = 0  # those that were read from the provider's cache
    cost: int = 0  # in millionths of a dollar, as far as it is known
    unpriced_tokens: int = 0  # those whose cost is unknown

    @property
    def dollars(self) -> float | None:
        """None where no part of the cost is known."""
        if self.unpriced_tokens and not self.cost:
            return None
        return self.cost / MILLIONTHS


class Total(NamedTuple):
    """What one session spent on one model."""

    session_id: str
    model: str
    spent: Spent
    days: range | None  # within which it was spent, if Hermes says
    likely_day: int  # for a total that no stored message answers


def read_totals(conn: Connection, after: int, size: int) -> tuple[list[Total], int | None]:
    """A step for `Database.in_chunks`, over the sessions' rowids."""
    features = conn.features
    columns = ", ".join(f"{features.session_column(name)} AS {name}" for name in _SESSION_COLUMNS)
    query = (
        f"SELECT rowid AS number, id, {columns} FROM sessions s WHERE rowid > ? ORDER BY 1 LIMIT ?"
    )
    sessions = {text_of(row["id"]) or "": row for row in conn.raw(query, (after, size))}

    by_model: dict[str, list[dict[str, Any]]] = defaultdict(list)
    if features.has_usage_by_model:
        for row in conn.raw(
            f"SELECT * FROM {USAGE} WHERE session_id {IN_LIST}", (listed(sessions),)
        ):
            by_model[text_of(row["session_id"]) or ""].append(row)

    totals: list[Total] = []
    for session_id, session in sessions.items():
        totals += _totals_of(session_id, session, by_model[session_id])
    totals = [total for total in totals if any(total.spent)]
    if not sessions:
        return totals, None
    return totals, max(row["number"] for row in sessions.values())


def _totals_of(
    session_id: str, session: dict[str, Any], by_model: list[dict[str, Any]]
) -> Iterator[Total]:
    started = _day_in(session, "started_at")
    rest = _spent_in(session)
    for row in by_model:
        spent = _spent_in(row)
        first = _day_in(row, "first_seen")
        last = _day_in(row, "last_seen")
        days = range(first, last + 1) if first and last else None
        yield Total(session_id, text_of(row["model"]) or "", spent, days, last or started)
        # Side calls, such as those for titles, have a task. The session's own total lacks them.
        if not row.get("task"):
            rest = Spent(*(max(whole - part, 0) for whole, part in zip(rest, spent, strict=True)))
    if rest.tokens or not by_model:
        rest = rest._replace(
            cached_tokens=min(rest.cached_tokens, rest.tokens),
            unpriced_tokens=min(rest.unpriced_tokens, rest.tokens),
        )
        yield Total(session_id, text_of(session["model"]) or "", rest, None, started)


def _day_in(row: dict[str, Any], column: str) -> int:
    moment = usable_time(row.get(column))
    return day_of(moment) if moment else NO_DAY


def _count(value: object) -> int:
    if isinstance(value, int) and 0 <= value < _MOST_TOKENS:
        return value
    return 0


def _spent_in(row: dict[str, Any]) -> Spent:
    tokens = sum(_count(row.get(column)) for column in TOKEN_COUNTS)
    status = text_of(row.get("cost_status"))
    dollars = known_cost(row.get("actual_cost_usd"), row.get("estimated_cost_usd"), status)
    return Spent(
        tokens=tokens,
        cached_tokens=_count(row.get("cache_read_tokens")),
        cost=round((dollars or 0) * MILLIONTHS),
        unpriced_tokens=tokens if dollars is None else 0,
    )


def spread(total: Total, calls_by_day: dict[int, int]) -> dict[int, Spent]:
    """In proportion to each day's calls. The parts sum to the total exactly."""
    calls = calls_by_day
    if total.days is not None:
        calls = {day: count for day, count in calls_by_day.items() if day in total.days}
    if not calls:
        return {total.likely_day: total.spent}
    if len(calls) == 1:
        return dict.fromkeys(calls, total.spent)

    all_calls = sum(calls.values())
    parts = {}
    before = 0
    for day, count in calls.items():
        after = before + count
        parts[day] = Spent._make(
            amount * after // all_calls - amount * before // all_calls for amount in total.spent
        )
        before = after
    return parts
