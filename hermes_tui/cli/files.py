"""files list."""

import click

from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for
from hermes_tui.errors import InputError
from hermes_tui.home.file_kinds import KINDS
from hermes_tui.home.inventory import Entry
from hermes_tui.home.locate import Home
from hermes_tui.jobs.files.clean import spare_restore_points_if_sick
from hermes_tui.jobs.stray_history.proofs import proved_inventory
from hermes_tui.progress import Progress
from hermes_tui.store.examining.examination import Depth
from hermes_tui.units import format_age, format_bytes, iso_time, usable_time

_KIND_WIDTH = 15


@click.command("list")
@json_option
def list_files(as_json: bool) -> None:
    """List the home by folder and kind, with what can be removed."""
    home = workspace().home
    if not home.folder.is_dir():
        raise InputError(
            f"There is no Hermes home at {home.folder}.", "Name one with --home or -p."
        )
    progress = Progress()
    entries = wait_for(_entries(home, progress), progress)
    if as_json:
        emit_json([_as_json(entry) for entry in entries])
        return

    table([("Size", "Can go", "Changed", "Kind", "Path"), *map(_cells, entries)], ">><<<")
    say(f"\n{format_bytes(sum(entry.bytes for entry in entries))} in {home.folder}\n")
    for name in dict.fromkeys(entry.kind for entry in entries):
        kind = KINDS[name]
        meaning = f"{kind.what}: {kind.remedy}" if kind.remedy else kind.what
        paragraph(meaning, name.ljust(_KIND_WIDTH), " " * _KIND_WIDTH)


async def _entries(home: Home, progress: Progress) -> list[Entry]:
    entries = await proved_inventory(home, progress)
    entries, _ = await spare_restore_points_if_sick(
        entries, home, Depth.PAGES, progress, is_held=True
    )
    return entries


def _spare_bytes(entry: Entry) -> int:
    """Stray history can be removed by name, but it is nothing to spare."""
    return 0 if entry.kind == "stray_history" else entry.removable_bytes


def _as_json(entry: Entry) -> dict[str, object]:
    return {
        "path": entry.path,
        "kind": entry.kind,
        "bytes": entry.bytes,
        "removable_bytes": _spare_bytes(entry),
        "files": entry.files,
        "modified": iso_time(usable_time(entry.newest)),
        "remedy": KINDS[entry.kind].remedy or None,
    }


def _cells(entry: Entry) -> tuple[str, ...]:
    spare = _spare_bytes(entry)
    can_go = format_bytes(spare) if spare else "-"
    changed = format_age(usable_time(entry.newest))
    return format_bytes(entry.bytes), can_go, changed, entry.kind, entry.path
