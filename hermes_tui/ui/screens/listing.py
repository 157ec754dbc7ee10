"""Turn sessions into the lines of the Sessions table: filtered, grouped and sorted."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from hermes_tui.store.sizes.usage import Sizes
from hermes_tui.store.tables.lineage import Lineage, job_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted

if TYPE_CHECKING:
    from hermes_tui.jobs.sessions.selection import Selection


class Group(NamedTuple):
    id: str
    label: str
    members: list[Session]


Line = Session | Group


def members(line: Line) -> Sequence[Session]:
    return line.members if isinstance(line, Group) else (line,)


# What each order reads from a session, and how a group sums that up.
ORDERS: dict[str, tuple[Callable[[Sizes, Session], Any], Callable[[Any], Any]]] = {
    "Size": (lambda sizes, session: sizes.size(session.id), sum),
    "Active": (lambda _, session: session.last_active or 0, max),
    "Cost": (lambda _, session: session.cost or 0, sum),
    "Copies": (lambda sizes, session: sizes.usage(session.id).redundant.bytes, sum),
    "Live": (lambda sizes, session: sizes.usage(session.id).live_rows, sum),
    "Session": (lambda _, session: session.label.casefold(), min),
    "Source": (lambda _, session: session.source, min),
}
CYCLED = ("Size", "Active", "Cost")  # the others are reached by a click on their heading
ALPHABETICAL = ("Session", "Source")


@dataclass(frozen=True)
class View:
    order: str = "Size"
    descending: bool = True
    text: str = ""
    selection: "Selection | None" = None
    grouped: bool = False
    expanded: frozenset[str] = frozenset()
    # From the Growth screen: only these sessions, ranked by how much of something they hold.
    subject: str = ""
    shares: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    lines: list[Line] = field(default_factory=list)
    nested: frozenset[str] = frozenset()  # the sessions shown under an open group
    largest: int = 0
    sessions: int = 0

    def position(self, line_id: str) -> int | None:
        return next((at for at, line in enumerate(self.lines) if line.id == line_id), None)


def arrange(sessions: list[Session], sizes: Sizes, view: View) -> Listing:
    shown = (
        [session for session in sessions if session.id in view.shares] if view.subject else sessions
    )
    shown = view.selection.choose(shown, sizes.size).chosen if view.selection else shown
    for word in view.text.casefold().split():
        shown = [
            s
            for s in shown
            if word in f"{s.title or s.preview} {s.id} {s.source} {s.model}".casefold()
        ]
    read, combine = ORDERS[view.order]

    def key(line: Line) -> Any:
        if isinstance(line, Group):
            return (
                line.label.casefold()
                if view.order == "Session"
                else combine(map(key, line.members))
            )
        return view.shares[line.id] if view.subject and view.order == "Size" else read(sizes, line)

    top = sorted(
        _grouped(shown, Lineage(sessions)) if view.grouped else shown,
        key=key,
        reverse=view.descending,
    )
    lines: list[Line] = []
    nested: list[Session] = []
    for line in top:
        lines.append(line)
        if isinstance(line, Group) and line.id in view.expanded:
            nested += line.members
            lines += sorted(line.members, key=key, reverse=view.descending)
    largest = (
        sum(sizes.size(s.id) for s in line.members)
        if isinstance(line, Group)
        else sizes.size(line.id)
        for line in top
    )
    return Listing(
        lines, frozenset(session.id for session in nested), max(largest, default=0), len(shown)
    )


def _grouped(sessions: list[Session], lineage: Lineage) -> list[Line]:
    groups: dict[tuple[str, str], list[Session]] = defaultdict(list)
    for session in sessions:
        origin = lineage.origin(session) if session.parent_id or session.delegate_of else session
        job = origin.job
        groups[("conversation", origin.id) if job is None else ("job", job)].append(session)
    lines: list[Line] = []
    for (kind, name), found in groups.items():
        lead = next(
            (session for session in found if session.delegate_of is None), found[0]
        )  # the newest
        if kind == "job":
            label = f"{job_name(lead)} ({counted(len(found), 'run')})"
        else:
            label = f"{lead.label} ({counted(len(found), 'session')})"
        lines.append(Group(f"\x00{kind} {name}", label, found) if len(found) > 1 else lead)
    return lines
