"""The first screen's one line: what most needs the user, and the key that deals with it."""

from typing import NamedTuple

from hermes_tui.ui.catalog import Catalog
from hermes_tui.ui.theme import Piece
from hermes_tui.units import counted, format_bytes

_WORTH_FREEING = 0.05  # of the file


class Need(NamedTuple):
    statement: str
    advice: str
    tone: str = "bold"


def headline(catalog: Catalog) -> list[Piece]:
    if catalog.problem or (catalog.health and not catalog.health.sound):
        return [(" ", "")]  # ill health has a banner on every screen, and nothing competes with it
    if not catalog.is_settled:  # so that one need does not flash by before a greater one
        return [(f"{str(catalog.progress) or 'Measuring'}…", "muted")]
    for find_need in _MOST_URGENT_FIRST:
        need = find_need(catalog)
        if need:
            return [(need.statement, need.tone), (need.advice, "")]
    return [("Press 2 to see where the space went.", "muted")]


def _auto_delete(catalog: Catalog) -> Need | None:
    if not catalog.due_for_deletion:
        return None
    sessions = counted(catalog.due_for_deletion, "session")
    return Need(
        f"Hermes is about to delete {sessions}", ": press K to keep a copy.", "bold warning"
    )


def _space_to_gain(catalog: Catalog) -> Need | None:
    shares = catalog.shares
    if shares is None:
        return None
    least = max(_WORTH_FREEING * catalog.file_bytes, 1)
    if shares.copies >= least:
        statement = f"Removing copies frees {format_bytes(shares.copies)}"
        return Need(statement, " and loses nothing: press r.")
    if shares.unused >= least:
        statement = f"Returning unused space frees {format_bytes(shares.unused)}"
        return Need(statement, " and loses nothing: press 4.")
    return None


_MOST_URGENT_FIRST = (_auto_delete, _space_to_gain)
