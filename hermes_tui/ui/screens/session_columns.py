"""The columns of the list. Each has its heading, its cell and its order in one place."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hermes_tui.store.tables.projects import project_name
from hermes_tui.ui.screens.listing import Line, View
from hermes_tui.ui.theme import Cell, Piece, bar, usage_parts
from hermes_tui.ui.widgets.table import Column
from hermes_tui.units import format_age, format_bytes, format_cost


class LineState(NamedTuple):
    """What the cells of a line depend on, besides the line."""

    is_marked: bool
    is_expanded: bool
    is_unlisted: bool  # by Hermes
    is_too_long: bool  # for Hermes to resume
    is_measured: bool
    largest: int  # the size that fills the bar
    bar_width: int


class ListColumn(NamedTuple):
    heading: Column  # its title, its width, and the width of terminal from which it is shown
    cell: Callable[[Line, LineState], Cell]
    order: Callable[[Line], Any]
    is_text: bool = False  # text sorts from A to Z at first, and figures from the largest
    is_optional: bool = False  # left out when no line has a value in it


def _name_cell(line: Line, state: LineState) -> Cell:
    pieces: list[Piece] = []
    if state.is_marked:
        pieces.append(("● ", "accent"))
    if line.group:
        arrow = "▾ " if state.is_expanded else "▸ "
        return [*pieces, (arrow, "muted"), (line.label, "")]
    if line.is_nested:
        pieces.append(("  ", ""))
    if state.is_too_long:
        pieces.append(("! ", "error"))
    if line.session.pinned:
        pieces.append(("★ ", "accent"))
    pieces.append((line.label, "muted" if state.is_unlisted else ""))
    if line.session.is_flagged_hidden:
        pieces.append((" (hidden)", "muted"))
    return pieces


def _cost_cell(line: Line, _: LineState) -> Cell:
    if line.cost:
        return _muted(format_cost(line.cost))
    if any(session.tokens and session.cost is None for session in line.members):
        return _muted("?")  # unknown, which is not free
    return ""


def _bytes_cell(size: int, line: Line, state: LineState, tone: str) -> Cell:
    if not state.is_measured and not line.size:
        return _muted("…")
    if not size:
        return _muted("-")
    return [(format_bytes(size), tone)]


def _bar_cell(line: Line, state: LineState) -> Cell:
    parts = usage_parts(line.usage)
    parts["other"] = line.size - line.usage.bytes
    return bar(parts, state.largest, state.bar_width)


def _muted(text: str) -> Cell:
    return [(text, "muted")]


_PROFILE = ListColumn(
    Column("Profile", 9),
    cell=lambda line, _: [(line.profile.home.profile, "accent")],
    order=lambda line: line.profile.home.profile,
    is_text=True,
)
COLUMNS = (
    ListColumn(
        Column("Session", 14, share=5),
        cell=_name_cell,
        order=lambda line: line.label.casefold(),
        is_text=True,
    ),
    _PROFILE,
    ListColumn(
        Column("Project", 14, needs=120),
        cell=lambda line, _: _muted(project_name(line.session.project)),
        order=lambda line: line.session.project,
        is_text=True,
        is_optional=True,
    ),
    ListColumn(
        Column("Source", 8, needs=92),
        cell=lambda line, _: _muted(line.session.source),
        order=lambda line: line.session.source,
        is_text=True,
        is_optional=True,
    ),
    ListColumn(
        Column("Active", 10, needs=60),
        cell=lambda line, _: _muted(format_age(line.session.last_active)),
        order=lambda line: line.session.last_active or 0,
    ),
    ListColumn(
        Column("Cost", 7, right=True, needs=102),
        cell=_cost_cell,
        order=lambda line: line.cost,
        is_optional=True,
    ),
    ListColumn(
        Column("Live", 7, right=True, needs=48),
        cell=lambda line, state: _bytes_cell(line.usage.live_bytes, line, state, "live"),
        order=lambda line: line.usage.live_bytes,
    ),
    ListColumn(
        Column("Archived", 8, right=True, needs=48),
        cell=lambda line, state: _bytes_cell(line.usage.archived_bytes, line, state, "accent"),
        order=lambda line: line.usage.archived_bytes,
    ),
    ListColumn(
        Column("Size", 7, right=True),
        cell=lambda line, state: _bytes_cell(line.size, line, state, ""),
        order=lambda line: line.size,
    ),
    ListColumn(Column("", 3, share=1, graphic=True), cell=_bar_cell, order=lambda line: line.size),
)
BY_TITLE = {column.heading.title: column for column in COLUMNS if column.heading.title}
# The orders that the key steps through. A click on a heading reaches the others too.
CYCLED_ORDERS = ("Size", "Active", "Live", "Archived", "Cost")


def order_of(view: View) -> Callable[[Line], Any]:
    if view.subject and view.order == "Size":
        return view.share_of
    return BY_TITLE[view.order].order


def columns_for(lines: Sequence[Line], view: View) -> list[ListColumn]:
    """Those that have something to show, with an arrow on the one that sorts the list."""
    columns = []
    for column in COLUMNS:
        if column is _PROFILE and not view.all_profiles:
            continue
        if column.heading.title == view.order:
            columns.append(_with_arrow(column, view.descending))
        elif not column.is_optional or _has_a_value(column, lines):
            columns.append(column)
    return columns


def _has_a_value(column: ListColumn, lines: Sequence[Line]) -> bool:
    """A line is sorted by its value, which is empty or zero where it has none."""
    return any(column.order(line) for line in lines)


def _with_arrow(column: ListColumn, descending: bool) -> ListColumn:
    title = f"{column.heading.title} {'▼' if descending else '▲'}"
    width = max(column.heading.width, len(title))
    return column._replace(heading=column.heading._replace(title=title, width=width, needs=0))
