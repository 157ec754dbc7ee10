"""Choose sessions by id or by Hermes's filters, and say which of them must be left alone."""

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from hermes_tui.errors import InputError
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.projects import project_test
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import parse_count, parse_size, parse_time

Test = Callable[[Session, int], bool]  # of a session and its bytes


@dataclass(frozen=True)
class Filter:
    metavar: str
    help: str
    build: Callable[[str], Test]
    dated: bool = False


def _by_time(
    moment_of: Callable[[Session], float | None], *, earlier: bool
) -> Callable[[str], Test]:
    def build(text: str) -> Test:
        cutoff = parse_time(text)
        return lambda session, _: ((moment_of(session) or time.time()) < cutoff) == earlier

    return build


def _by_count(*, most: bool) -> Callable[[str], Test]:
    def build(text: str) -> Test:
        limit = parse_count(text)
        return lambda session, _: (
            session.message_count <= limit if most else session.message_count >= limit
        )

    return build


def _by_size(text: str) -> Test:
    limit = parse_size(text)
    return lambda _, size: size > limit


def _by_project(text: str) -> Test:
    is_wanted = project_test(text)
    return lambda session, _: is_wanted(session.project)


def _by_answer(is_so: Callable[[Session], bool]) -> Callable[[str], Test]:
    def build(text: str) -> Test:
        if (answer := text.strip().lower()) not in ("yes", "no"):
            raise InputError(f"{text!r} is neither yes nor no.")
        return lambda session, _: is_so(session) == (answer == "yes")

    return build


def _scheduled(text: str) -> Test:
    parse_count(text)
    return lambda session, _: session.job is not None


def _newest_runs(sessions: Iterable[Session], count: int) -> set[str]:
    runs: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        runs[session.job].append(session)
    newest = (
        heapq.nlargest(count, of_job, key=lambda run: run.started_at or math.inf)
        for of_job in runs.values()
    )
    return {run.id for of_job in newest for run in of_job}


KEEP_LAST = "keep-last"
FILTERS = {
    "older-than": Filter(
        "AGE",
        "Last active before this: 90d, 12h",
        _by_time(lambda s: s.last_active, earlier=True),
        dated=True,
    ),
    "newer-than": Filter(
        "AGE",
        "Last active since this",
        _by_time(lambda s: s.last_active, earlier=False),
        dated=True,
    ),
    "before": Filter(
        "DATE",
        "Started before this: 2026-01-31",
        _by_time(lambda s: s.started_at, earlier=True),
        dated=True,
    ),
    "after": Filter(
        "DATE",
        "Started at or after this",
        _by_time(lambda s: s.started_at, earlier=False),
        dated=True,
    ),
    "source": Filter(
        "NAME", "From this source: cli, cron", lambda text: lambda s, _: s.source == text
    ),
    "title": Filter(
        "TEXT",
        "With this in the title",
        lambda text: lambda s, _: text.lower() in (s.title or "").lower(),
    ),
    "min-messages": Filter("N", "With at least this many live messages", _by_count(most=False)),
    "max-messages": Filter("N", "With at most this many live messages", _by_count(most=True)),
    "larger-than": Filter("SIZE", "Storing more than this: 50MB", _by_size),
    "model": Filter(
        "TEXT",
        "With this in the model's name",
        lambda text: lambda s, _: text.lower() in s.model.lower(),
    ),
    "project": Filter("NAME|PATH", "Of this project: billing, or ~/work", _by_project),
    "pinned": Filter("yes|no", "Pinned: yes or no", _by_answer(lambda session: session.pinned)),
    "ended": Filter("yes|no", "Ended: yes or no", _by_answer(lambda session: session.ended)),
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
        self.skipped |= {
            session: reason for session in self.chosen if (reason := objection(session))
        }
        self.chosen = [session for session in self.chosen if session not in self.skipped]

    def spare_earlier_parts(self, lineage: Lineage) -> None:
        """A filter must not take the start of a conversation that goes on."""
        going = {session.id for session in self.chosen}
        staying = (
            session
            for session in lineage.sessions.values()
            if session.parent_id and session.id not in going
        )
        needed = {part.id for session in staying for part in lineage.earlier_parts(session)}
        self.skip(
            lambda session: (
                "a later part of its conversation stays" if session.id in needed else None
            )
        )

    def skips(self, size: Callable[[str], int], but: Iterable[Session] = ()) -> tuple[Skip, ...]:
        taken = {session.id for session in but}
        return tuple(
            Skip(s.id, reason, size(s.id))
            for s, reason in self.skipped.items()
            if s.id not in taken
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
        self._tests()

    def _tests(self) -> list[Test]:
        tests = []
        for name, typed in self.filters.items():
            try:
                if (
                    not typed.strip()
                ):  # as from an unset shell variable, and it would match everything
                    raise InputError("it is empty.")
                tests.append(FILTERS[name].build(typed))
            except InputError as error:
                raise InputError(f"--{name}: {error.message}", error.hint) from None
        return tests

    def choose(self, among: Iterable[Session], size: Callable[[str], int]) -> Choice:
        tests = dict(zip(self.filters, self._tests(), strict=True))
        dated = [tests.pop(name) for name in self.filters if FILTERS[name].dated]
        choice, among = Choice(), list(among)
        if KEEP_LAST in self.filters:
            kept = _newest_runs(among, parse_count(self.filters[KEEP_LAST]))
            among = [session for session in among if session.id not in kept]
        for session in (s for s in among if all(test(s, size(s.id)) for test in tests.values())):
            if dated and None in (session.started_at, session.last_active):
                choice.skipped[session] = "no usable date"
            elif all(test(session, size(session.id)) for test in dated):
                choice.chosen.append(session)
        return choice

    def matches_title(self, session: Session) -> bool:
        """Of what the filters read, the one thing that a user can change without writing to the session."""
        return "title" not in self.filters or FILTERS["title"].build(self.filters["title"])(
            session, 0
        )

    def never_ended(self, session: Session) -> str | None:
        """Only an id, never a filter, chooses an open session."""
        return None if self.names or session.ended else "open: it never ended"
