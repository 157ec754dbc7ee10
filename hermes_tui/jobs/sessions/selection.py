"""Choose sessions by id or by filter, and say which of them must be left alone."""

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from hermes_tui.errors import InputError
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.projects import project_test
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import format_time, parse_count, parse_size, parse_time

KEEP_LAST = "keep-last"
_LARGER_THAN = "larger-than"
YES_OR_NO = "yes|no"


@dataclass
class Population:
    """The sessions to choose among, for filters that need more than a session's own row."""

    sessions: list[Session]
    size: Callable[[str], int]
    known_lineage: Lineage | None = None

    @cached_property
    def lineage(self) -> Lineage:
        return self.known_lineage or Lineage(self.sessions)


Test = Callable[[Session, Population], bool]


@dataclass(frozen=True)
class Filter:
    metavar: str
    help: str
    build: Callable[[str], Test]  # from what was typed
    dated: bool = False


def _by_last_activity(text: str, *, earlier: bool) -> Test:
    cutoff = parse_time(text)
    return lambda session, _: ((session.last_active or time.time()) < cutoff) == earlier


def _by_start(text: str, *, earlier: bool) -> Test:
    cutoff = parse_time(text)
    return lambda session, _: ((session.started_at or time.time()) < cutoff) == earlier


def _by_source(text: str) -> Test:
    return lambda session, _: session.is_from(text)


def _by_title(text: str) -> Test:
    return lambda session, _: text.lower() in (session.title or "").lower()


def _by_model(text: str) -> Test:
    return lambda session, _: text.lower() in session.model.lower()


def _by_project(text: str) -> Test:
    is_wanted = project_test(text)
    return lambda session, _: is_wanted(session.project)


def _by_fewest_messages(text: str) -> Test:
    limit = parse_count(text)
    return lambda session, _: session.message_count >= limit


def _by_most_messages(text: str) -> Test:
    limit = parse_count(text)
    return lambda session, _: session.message_count <= limit


def _by_size(text: str) -> Test:
    limit = parse_size(text)
    return lambda session, among: among.size(session.id) > limit


def _by_pin(text: str) -> Test:
    wanted = _is_yes(text)
    return lambda session, _: session.pinned == wanted


def _by_end(text: str) -> Test:
    wanted = _is_yes(text)
    return lambda session, _: session.ended == wanted


def _by_hiddenness(text: str) -> Test:
    wanted = _is_yes(text)
    return lambda session, among: bool(among.lineage.hidden_because(session)) == wanted


def _is_yes(text: str) -> bool:
    answer = text.strip().lower()
    if answer not in ("yes", "no"):
        raise InputError(f"{text!r} is neither yes nor no.")
    return answer == "yes"


def _scheduled(text: str) -> Test:
    """Matches every scheduled run. `Selection.choose` takes out each job's newest ones first."""
    parse_count(text)
    return lambda session, _: session.job is not None


def _newest_runs(sessions: Iterable[Session], count: int) -> set[str]:
    by_job: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        by_job[session.job].append(session)
    newest = set()
    for runs in by_job.values():
        for run in heapq.nlargest(count, runs, key=lambda run: run.started_at or math.inf):
            newest.add(run.id)
    return newest


FILTERS = {
    "older-than": Filter(
        "AGE",
        "Last active before this: 90d, 12h",
        partial(_by_last_activity, earlier=True),
        dated=True,
    ),
    "newer-than": Filter(
        "AGE", "Last active since this", partial(_by_last_activity, earlier=False), dated=True
    ),
    "before": Filter(
        "DATE", "Started before this: 2026-01-31", partial(_by_start, earlier=True), dated=True
    ),
    "after": Filter(
        "DATE", "Started at or after this", partial(_by_start, earlier=False), dated=True
    ),
    "source": Filter("NAME", "From this source: cli, cron", _by_source),
    "title": Filter("TEXT", "With this in the title", _by_title),
    "min-messages": Filter("N", "With at least this many live messages", _by_fewest_messages),
    "max-messages": Filter("N", "With at most this many live messages", _by_most_messages),
    _LARGER_THAN: Filter("SIZE", "Storing more than this: 50MB", _by_size),
    "model": Filter("TEXT", "With this in the model's name", _by_model),
    "project": Filter("NAME|PATH", "Of this project: billing, or ~/work", _by_project),
    "pinned": Filter(YES_OR_NO, "Pinned: yes or no", _by_pin),
    "ended": Filter(YES_OR_NO, "Ended: yes or no", _by_end),
    "hidden": Filter(YES_OR_NO, "Left out of Hermes's lists: yes or no", _by_hiddenness),
    KEEP_LAST: Filter("N", "Scheduled runs, but for each job's newest N", _scheduled),
}


@dataclass
class Choice:
    """The sessions that a job will act on, and those that matched but must be left alone."""

    chosen: list[Session] = field(default_factory=list)
    skipped: dict[Session, str] = field(default_factory=dict)

    def add(self, more: Iterable[Session]) -> None:
        self.chosen = list(dict.fromkeys([*self.chosen, *more]))

    def skip(self, objection: Callable[[Session], str | None]) -> None:
        still_chosen = []
        for session in self.chosen:
            reason = objection(session)
            if reason:
                self.skipped[session] = reason
            else:
                still_chosen.append(session)
        self.chosen = still_chosen

    def spare_earlier_parts(self, lineage: Lineage) -> None:
        """A filter must not take the start of a conversation that goes on."""
        going = {session.id for session in self.chosen}
        reasons = {}
        for session in lineage.sessions.values():
            if session.parent_id and session.id not in going:
                for part in lineage.earlier_parts(session):
                    reasons[part.id] = "a later part of its conversation stays"
        self.skip(lambda session: reasons.get(session.id))

    def skips(self, size: Callable[[str], int], but: Iterable[Session] = ()) -> tuple[Skip, ...]:
        taken = {session.id for session in but}
        return tuple(
            Skip(session.id, reason, size(session.id))
            for session, reason in self.skipped.items()
            if session.id not in taken
        )


@dataclass(frozen=True)
class Selection:
    names: tuple[str, ...] = ()
    filters: Mapping[str, str] = field(default_factory=dict)  # as typed

    def __post_init__(self) -> None:
        if not self.names and not self.filters:
            raise InputError(
                "No sessions were chosen.",
                "Give ids, or at least one filter such as --older-than 90d.",
            )
        for name in self.filters:
            self._test(name)

    @property
    def goes_by_size(self) -> bool:
        """A job must then measure afresh, since a cached size can be out of date."""
        return _LARGER_THAN in self.filters

    def cutoffs(self) -> list[str]:
        """Each age as a date, so that a slip in its unit shows before anything is changed."""
        return [
            f"{name.replace('-', ' ').capitalize()} {typed.strip()}: the cutoff is "
            f"{format_time(parse_time(typed))}."
            for name, typed in self.filters.items()
            if FILTERS[name].dated
        ]

    def _test(self, name: str) -> Test:
        typed = self.filters[name]
        # An empty value, as from an unset shell variable, would match everything.
        if not typed.strip():
            raise InputError(f"--{name}: it is empty.")
        try:
            return FILTERS[name].build(typed)
        except InputError as error:
            raise InputError(f"--{name}: {error.message}", error.hint) from None

    def choose(
        self, among: Iterable[Session], size: Callable[[str], int], lineage: Lineage | None = None
    ) -> Choice:
        """Pass `lineage` unless `among` are all the sessions of the store."""
        population = Population(list(among), size, lineage)
        dated = [self._test(name) for name in self.filters if FILTERS[name].dated]
        undated = [self._test(name) for name in self.filters if not FILTERS[name].dated]
        kept = set()
        if KEEP_LAST in self.filters:
            kept = _newest_runs(population.sessions, parse_count(self.filters[KEEP_LAST]))

        choice = Choice()
        for session in population.sessions:
            if session.id in kept or not all(test(session, population) for test in undated):
                continue
            if dated and None in (session.started_at, session.last_active):
                choice.skipped[session] = "no usable date"
            elif all(test(session, population) for test in dated):
                choice.chosen.append(session)
        return choice

    def matches_title(self, session: Session) -> bool:
        """Of all that filters read, only the title can change while the session stays idle."""
        return self.filters.get("title", "").lower() in (session.title or "").lower()
