"""The stats and list commands."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import click

from hermes_tui.cli.filters import filter_options, selection_from
from hermes_tui.cli.invocation import (
    all_profiles_option,
    despite_damage,
    in_each_profile,
    json_option,
    workspace,
)
from hermes_tui.cli.output import (
    JsonArray,
    emit_json,
    paragraph,
    say,
    table,
    terminal_width,
    wait_for,
)
from hermes_tui.cli.states import show_usage
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.sizes.usage import Sizes
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip, one_line
from hermes_tui.units import counted, format_age, format_bytes, format_cost, iso_time


def _measure(store: Store, *, previews: bool) -> tuple[list[Session], Sizes]:
    survey = Survey(store, totals_only=True)
    return wait_for(survey.run_and_list(previews=previews), survey.progress), survey


def _cost(session: Session) -> str:
    if session.cost:
        return format_cost(session.cost)
    if session.tokens and session.cost is None:
        return "?"
    return ""


def session_entry(session: Session, usage: dict[str, dict[str, int]]) -> dict[str, Any]:
    return {
        "id": session.id,
        "title": session.title,
        "source": session.source,
        "last_active": iso_time(session.last_active),
        "model": session.model or None,
        "tokens": session.tokens,
        "cost": session.cost,
        "pinned": session.pinned,
        "project": session.project or None,
        "usage": usage,
    }


@click.command()
@json_option
def stats(as_json: bool) -> None:
    """Count sessions, rows and bytes."""
    sessions, sizes = despite_damage(partial(_measure, previews=False))
    sources = dict(Counter(session.source for session in sessions).most_common())
    path = workspace().home.store
    file_bytes = vacuum.file_bytes(path, "")
    wal_bytes = vacuum.file_bytes(path, "-wal")
    if as_json:
        emit_json(
            {
                "file_bytes": file_bytes,
                "wal_bytes": wal_bytes,
                "sessions": len(sessions),
                "sources": sources,
                "usage": sizes.total().as_json(),
            }
        )
        return
    headline = f"{path}: {format_bytes(file_bytes)}"
    if wal_bytes:
        headline += f", and a WAL of {format_bytes(wal_bytes)}"
    say(headline)
    count = counted(len(sessions), "session")
    by_source = ", ".join(f"{number:,} {one_line(source)}" for source, number in sources.items())
    paragraph(f"{count}: {by_source}" if sessions else count)
    say()
    show_usage(sizes.total())


_WHY_HIDDEN = "Hidden because"
_ROOM_FOR_ALL = 100  # columns; on a narrower terminal, the title would be left a few letters


class _Listed(NamedTuple):
    profile: str
    session: Session
    lineage: Lineage  # of its store
    sizes: Sizes

    @property
    def hidden_because(self) -> str | None:
        return self.lineage.hidden_because(self.session)

    @property
    def size(self) -> int:
        return self.sizes.size(self.session.id)

    def as_json(self) -> dict[str, Any]:
        usage = self.sizes.usage(self.session.id)
        return session_entry(self.session, usage.as_json()) | {
            "bytes": self.size,
            "prompt_bytes": self.sizes.prompts.get(self.session.id, 0),
            "profile": self.profile,
            "hidden_because": self.hidden_because,
        }

    def cells(self) -> dict[str, str]:
        session = self.session
        usage = self.sizes.usage(session.id).as_json()
        return {
            "Profile": self.profile,
            "ID": clip(session.id, 60),
            "Live": format_bytes(usage["live"]["bytes"]),
            "Archived": format_bytes(usage["archived"]["bytes"]),
            "Size": format_bytes(self.size),
            "Cost": _cost(session),
            "Active": format_age(session.last_active),
            _WHY_HIDDEN: self.hidden_because or "",
            "Title": f"★ {session.label}" if session.pinned else session.label,
        }


_ALIGNMENT = {
    "Profile": "<",
    "ID": "<",
    "Live": ">",
    "Archived": ">",
    "Size": ">",
    "Cost": ">",
    "Active": "<",
    _WHY_HIDDEN: "<",
    "Title": "<",
}


@click.command("list", params=filter_options())
@click.option(
    "--sort", type=click.Choice(["size", "recent", "cost"]), default="size", help="Default: size."
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N.")
@all_profiles_option
@json_option
def list_sessions(
    sort: str, limit: int | None, all_profiles: bool, as_json: bool, **filters: str | None
) -> None:
    """List sessions: the largest, the most recent or the costliest first."""
    explains = filters["hidden"] is not None
    selection = selection_from(filters, required=False)

    def list_profile(profile: str, store: Store) -> list[_Listed]:
        sessions, sizes = _measure(store, previews=not as_json)
        lineage = Lineage(sessions)
        if selection is not None:
            sessions = selection.choose(sessions, sizes.size, lineage).chosen
        return [_Listed(profile, session, lineage, sizes) for session in sessions]

    def rank(entry: _Listed) -> tuple[float, str]:
        measure: float | None = entry.size
        if sort == "recent":
            measure = entry.session.last_active
        elif sort == "cost":
            measure = entry.session.cost
        return -(measure or 0), entry.session.id

    by_profile = in_each_profile(list_profile, all_profiles=all_profiles)
    listed = sorted((entry for entries in by_profile for entry in entries), key=rank)[:limit]
    if as_json:
        array = JsonArray()
        array.extend(entry.as_json() for entry in listed)
        array.close()
    else:
        _print_table(listed, sort, names_profile=all_profiles, explains=explains)


def _print_table(listed: list[_Listed], sort: str, *, names_profile: bool, explains: bool) -> None:
    headings = list(_ALIGNMENT)
    if not names_profile:
        headings.remove("Profile")
    is_narrow = (terminal_width() or _ROOM_FOR_ALL) < _ROOM_FOR_ALL
    if not any(_cost(entry.session) for entry in listed) or (is_narrow and sort != "cost"):
        headings.remove("Cost")
    if is_narrow and sort != "recent":
        headings.remove("Active")
    if explains and any(entry.hidden_because for entry in listed):  # the reason needs their room
        headings = [name for name in headings if name not in ("Live", "Archived", "Cost", "Active")]
    else:
        headings.remove(_WHY_HIDDEN)
    cells = [[row[heading] for heading in headings] for row in map(_Listed.cells, listed)]
    table([headings, *cells], "".join(_ALIGNMENT[heading] for heading in headings))
