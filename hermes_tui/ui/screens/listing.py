"""Turn sessions into the lines of the list: filtered, grouped and sorted."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from hermes_tui.home.locate import Home
from hermes_tui.store.sizes.usage import Sizes, Usage
from hermes_tui.store.tables.lineage import Lineage, job_name
from hermes_tui.store.tables.projects import project_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted

if TYPE_CHECKING:
    from hermes_tui.jobs.sessions.selection import Selection

GROUPINGS = ("", "conversation", "project")  # "" leaves every session on a line of its own


class Profile(NamedTuple):
    home: Home
    sessions: list[Session]
    sizes: Sizes


class Group(NamedTuple):
    id: str
    label: str
    members: list[Session]
    usage: Usage
    size: int


@dataclass(slots=True, eq=False)
class Line:
    """One session, or a group of them. There can be 100,000, so a line holds no figures."""

    profile: Profile
    session: Session  # of a group, the newest
    group: Group | None = None
    is_nested: bool = False  # whether it is shown under its open group

    @property
    def id(self) -> str:
        return self.group.id if self.group else self.session.id

    @property
    def label(self) -> str:
        return self.group.label if self.group else self.session.label

    @property
    def members(self) -> Sequence[Session]:
        return self.group.members if self.group else (self.session,)

    @property
    def usage(self) -> Usage:
        return self.group.usage if self.group else self.profile.sizes.usage(self.session.id)

    @property
    def size(self) -> int:
        """The bytes of its rows and system prompts."""
        return self.group.size if self.group else self.profile.sizes.size(self.session.id)

    @property
    def cost(self) -> float:
        if self.group:
            return sum(session.cost or 0 for session in self.group.members)
        return self.session.cost or 0


@dataclass(frozen=True)
class View:
    """What the user has chosen to see."""

    order: str = "Size"  # the title of a column
    descending: bool = True
    grouping: str = ""
    expanded: frozenset[str] = frozenset()  # the ids of the open groups
    all_profiles: bool = False
    text: str = ""
    selection: "Selection | None" = None
    # From the Growth screen: only these sessions, ranked by how much of something they hold.
    subject: str = ""
    shares: Mapping[str, int] = field(default_factory=dict)

    def share_of(self, line: Line) -> int:
        return sum(self.shares.get(session.id, 0) for session in line.members)


@dataclass(frozen=True)
class Listing:
    lines: list[Line] = field(default_factory=list)
    largest: int = 0  # the size of the largest line
    sessions_shown: int = 0
    sessions_in_all: int = 0
    lineages: Mapping[Home, Lineage] = field(default_factory=dict)

    def hidden_because(self, line: Line) -> str | None:
        """Why Hermes leaves it out of its own lists."""
        return self.lineages[line.profile.home].hidden_because(line.session)

    def position(self, wanted: Line) -> int | None:
        """Where a line from an earlier listing is now."""
        wanted_id = wanted.id
        for position, line in enumerate(self.lines):
            if line.id == wanted_id and line.profile.home == wanted.profile.home:
                return position
        return None


def arrange(profiles: Sequence[Profile], view: View, order: Callable[[Line], Any]) -> Listing:
    top_lines = []
    sessions_shown = 0
    lineages = {profile.home: Lineage(profile.sessions) for profile in profiles}
    for profile in profiles:
        sessions = _filtered(profile, view, lineages[profile.home])
        sessions_shown += len(sessions)
        top_lines += _grouped(profile, sessions, view.grouping, lineages[profile.home])
    top_lines.sort(key=order, reverse=view.descending)

    lines = []
    for line in top_lines:
        lines.append(line)
        if line.group and line.id in view.expanded:
            nested = [Line(line.profile, session, is_nested=True) for session in line.members]
            lines += sorted(nested, key=order, reverse=view.descending)
    return Listing(
        lines,
        largest=max((line.size for line in top_lines), default=0),
        sessions_shown=sessions_shown,
        sessions_in_all=sum(len(profile.sessions) for profile in profiles),
        lineages=lineages,
    )


def _filtered(profile: Profile, view: View, lineage: Lineage) -> list[Session]:
    sessions = profile.sessions
    if view.subject:
        sessions = [session for session in sessions if session.id in view.shares]
    if view.selection:
        sessions = view.selection.choose(sessions, profile.sizes.size, lineage).chosen
    for word in view.text.casefold().split():
        sessions = [session for session in sessions if word in _findable_text(session)]
    return sessions


def _findable_text(session: Session) -> str:
    name = session.title or session.preview
    return f"{name} {session.id} {session.source} {session.model} {session.project}".casefold()


class _GroupKey(NamedTuple):
    kind: str  # "conversation", "job" or "project"
    name: str


def _grouped(
    profile: Profile, sessions: list[Session], grouping: str, lineage: Lineage
) -> list[Line]:
    if not grouping:
        return [Line(profile, session) for session in sessions]

    groups: dict[_GroupKey, list[Session]] = defaultdict(list)
    if grouping == "project":
        for session in sessions:
            groups[_GroupKey("project", session.project)].append(session)
    else:
        for session in sessions:
            groups[_conversation_or_job(session, lineage)].append(session)

    lines = []
    for key, members in groups.items():
        if len(members) == 1 and key.kind != "project":
            lines.append(Line(profile, members[0]))
        else:
            lines.append(_group_line(profile, key, members))
    return lines


def _conversation_or_job(session: Session, lineage: Lineage) -> _GroupKey:
    origin = session
    if session.parent_id or session.delegate_of:
        origin = lineage.origin(session)
    if origin.job is None:
        return _GroupKey("conversation", origin.id)
    return _GroupKey("job", origin.job)


def _group_line(profile: Profile, key: _GroupKey, members: list[Session]) -> Line:
    # A conversation goes by the title of its latest part, never by that of a delegate.
    own_sessions = [session for session in members if session.delegate_of is None] or members
    newest = max(own_sessions, key=lambda session: session.last_active or 0)
    if key.kind == "job":
        label = f"{job_name(newest)} ({counted(len(members), 'run')})"
    elif key.kind == "project":
        label = f"{project_name(key.name) or 'No project'} ({counted(len(members), 'session')})"
    else:
        label = f"{newest.label} ({counted(len(members), 'session')})"
    group = Group(
        id=f"\x00{profile.home.profile} {key.kind} {key.name}",  # unlike any session's
        label=label,
        members=members,
        usage=profile.sizes.total(session.id for session in members),
        size=sum(profile.sizes.size(session.id) for session in members),
    )
    return Line(profile, newest, group)
