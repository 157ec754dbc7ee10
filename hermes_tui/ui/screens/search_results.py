"""The hits of a search, grouped by session and ranked."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_tui.home.locate import Home
from hermes_tui.store.reading.search import TITLE, Hit
from hermes_tui.store.tables.sessions import Session

SHOWN_WHEN_FOLDED = 3  # hits of a session


@dataclass(eq=False)
class Group:
    home: Home
    session: Session
    hits: list[Hit] = field(default_factory=list)  # in messages
    is_in_title: bool = False
    is_unfolded: bool = False
    _said: int = 0
    _is_outside_tool_output: bool = False

    def add(self, hit: Hit) -> None:
        if hit.role == TITLE:
            self.is_in_title = True
            return
        self.hits.append(hit)
        if hit.is_said:
            self._said += 1
        if hit.role != "tool":
            self._is_outside_tool_output = True

    def rank(self) -> tuple[float, ...]:
        """The greater, the better. Past a few hits, the more recent session wins."""
        return (
            self.session.job is None,  # not a scheduled run
            self.is_in_title,
            min(self._said, SHOWN_WHEN_FOLDED),
            self._is_outside_tool_output,
            self.session.last_active or 0,
        )

    def best_first(self) -> list[Hit]:
        def rank(hit: Hit) -> tuple[bool, bool, float]:
            return hit.is_said, hit.role != "tool", hit.time or 0

        return sorted(self.hits, key=rank, reverse=True)


class Line(NamedTuple):
    """The heading of a group, one of its hits, or the count of those that are folded away."""

    group: Group
    hit: Hit | None = None
    folded_away: int = 0


class Results:
    def __init__(self) -> None:
        self.count = 0
        self.groups: dict[tuple[Home, str], Group] = {}

    def add(self, home: Home, session: Session, hit: Hit) -> None:
        key = (home, session.id)
        if key not in self.groups:
            self.groups[key] = Group(home, session)
        self.groups[key].add(hit)
        self.count += 1

    def lines(self) -> list[Line]:
        lines = []
        for group in sorted(self.groups.values(), key=Group.rank, reverse=True):
            hits = group.best_first()
            shown = hits
            if not group.is_unfolded and len(hits) > SHOWN_WHEN_FOLDED + 1:
                shown = hits[:SHOWN_WHEN_FOLDED]
            lines.append(Line(group))
            lines += [Line(group, hit) for hit in shown]
            if len(shown) < len(hits):
                lines.append(Line(group, folded_away=len(hits) - len(shown)))
        return lines
