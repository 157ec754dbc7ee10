"""Once SQLite has found damage, find out from the pages what is damaged."""

from hermes_tui.store.health.problems import REPAIR, RESCUE, Problem
from hermes_tui.store.hermes.layouts import is_search_object
from hermes_tui.store.salvage.page_file import PageFile
from hermes_tui.store.salvage.remains import Remains

_ESSENTIAL = {"messages", "sessions"}


def locate(pages: PageFile, complaint: str) -> Problem:
    """`complaint` is SQLite's, or empty if it was we who found a torn row."""
    if pages.read(1) and not any(pages.read(number).strip(b"\x00") for number in pages.numbers()):
        return Problem("empty_file", "The store holds nothing but zeros.", RESCUE, at_risk=True)

    remains = Remains(pages)
    damaged = _damaged_tables(remains)
    if damaged:
        what = f"Pages of the table {', '.join(damaged)} cannot be read."
        return Problem("damaged_pages", what, RESCUE, at_risk=not _ESSENTIAL.isdisjoint(damaged))
    if not remains.tables.keys() >= _ESSENTIAL:
        return Problem("damaged_pages", "Its tables cannot be read.", RESCUE, at_risk=True)
    if "schema" in complaint or not _has_whole_frame(pages, remains):
        what = "The file's header, schema or list of free pages is damaged."
        return Problem("damaged_pages", f"{what} Every row is still there.", RESCUE)
    if not complaint or " value in " in complaint:
        what = "A row holds something that Hermes cannot have written."
        return Problem("damaged_pages", what, RESCUE, at_risk=True)
    what = "An index is damaged. The rows that it is built from are whole."
    return Problem("damaged_index", what, REPAIR)


def _damaged_tables(remains: Remains) -> list[str]:
    tables = [table for name, table in remains.tables.items() if not is_search_object(name)]
    for table in tables:
        for _ in remains.rows(table):  # reading them notes the losses
            pass
    return [table.name for table in tables if remains.losses[table.name].spans]


def _has_whole_frame(pages: PageFile, remains: Remains) -> bool:
    if not pages.header or pages.page_count < pages.header.page_count:
        return False
    return remains.has_whole_schema and pages.free.is_whole
