"""Choose sessions by id or by Hermes's filters, and say which of them must be left alone."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from hermes_tui.errors import InputError
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import parse_count, parse_size, parse_time

Test = Callable[[Session, int], bool]  # of a session and its bytes


@dataclass(frozen=True)
class Filter:
    metavar: str
    help: str
    build: Callable[[str], Test]
    dated: bool = False


def _by_time(moment_of: Callable[[Session], float | None], *, earlier: bool) -> Callable[[str], Test]:
    def build(text: str) -> Test:
        cutoff = parse_time(text)
        return lambda session, _: ((moment_of(session) or time.time()) < cutoff) == earlier

    return build


def _by_count(*, most: bool) -> Callable[[str], Test]:
    def build(text: str) -> Test:
        limit = parse_count(text)
        return lambda session, _: session.message_count <= limit if most else session.message_count >= limit

    return build


def _by_size(text: str) -> Test:
    limit = parse_size(text)
    return lambda _, size: size > limit


FILTERS = {
    "older-than": Filter(
        "AGE", "Last active before this: 90d, 12h", _by_time(lambda s: s.last_active, earlier=True), dated=True
    ),
    "newer-than": Filter("AGE", "Last active since this", _by_time(lambda s: s.last_active, earlier=False), dated=True),
    "before": Filter(
        "DATE", "Started before this: 2026-01-31", _by_time(lambda s: s.started_at, earlier=True), dated=True
    ),
    "after": Filter("DATE", "Started at or after this", _by_time(lambda s: s.started_at, earlier=False), dated=True),
    "source": Filter("NAME", "From this source: cli, cron", lambda text: lambda s, _: s.source == text),
    "title": Filter(
        "TEXT", "With this in the title", lambda text: lambda s, _: text.lower() in (s.title or "").lower()
    ),
    "min-messages": Filter("N", "With at least this many live messages", _by_count(most=False)),
    "max-messages": Filter("N", "With at most this many live messages", _by_count(most=True)),
    "larger-than": Filter("SIZE", "Storing more than this: 50MB", _by_size),
}


@dataclass(frozen=True)
class Selection:
    names: tuple[str, ...] = ()
    filters: Mapping[str, str] = field(default_factory=dict)  # as typed
    include_pinned: bool = False
    include_archived: bool = False

    def __post_init__(self) -> None:
        if not self.names and not self.filters:
            raise InputError("No sessions were chosen.", "Give ids, or at least one filter such as --older-than 90d.")
        self._tests()

    def _tests(self) -> list[Test]:
        tests = []
        for name, typed in self.filters.items():
            try:
                if not typed.strip():  # as from an unset shell variable, and it would match everything
                    raise InputError("it is empty.")
                tests.append(FILTERS[name].build(typed))
            except InputError as error:
                raise InputError(f"--{name}: {error.message}", error.hint) from None
        return tests

    def choose(
        self, among: Iterable[Session], lineage: Lineage, size: Callable[[str], int], in_use: InUse
    ) -> dict[Session, str | None]:
        """The sessions that match, each with the reason to skip it, if there is one."""
        tests = list(zip((FILTERS[name].dated for name in self.filters), self._tests(), strict=True))
        chosen: dict[Session, str | None] = {}
        for session in among:
            undated = session.started_at is None or session.last_active is None
            if all(test(session, size(session.id)) for dated, test in tests if not (dated and undated)):
                unusable = undated and any(dated for dated, _ in tests)
                chosen[session] = "no usable date" if unusable else self.objection(session, lineage, in_use)
        return chosen

    def matches_title(self, session: Session) -> bool:
        """Of what the filters read, the one thing that a user can change without writing to the session."""
        return "title" not in self.filters or FILTERS["title"].build(self.filters["title"])(session, 0)

    def objection(self, session: Session, lineage: Lineage, in_use: InUse) -> str | None:
        if not self.include_pinned and lineage.is_pinned(session):
            return "pinned"
        if not self.names and not session.ended:
            return "open: it never ended"
        return in_use.reason(session)
