"""files list."""

import click

from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for
from hermes_tui.errors import InputError
from hermes_tui.home.file_kinds import KINDS, RESTORE_POINTS
from hermes_tui.home.inventory import take_inventory
from hermes_tui.progress import Progress
from hermes_tui.units import format_age, format_bytes, iso_time, usable_time


@click.command("list")
@json_option
def list_files(as_json: bool) -> None:
    """List the home by folder and kind, with what can be removed."""
    home = workspace().home
    if not home.folder.is_dir():
        raise InputError(
            f"There is no Hermes home at {home.folder}.", "Name one with --home or -p."
        )
    entries = take_inventory(home)
    if restore_points := [
        entry for entry in entries if entry.kind in RESTORE_POINTS and entry.removable
    ]:
        from hermes_tui.jobs.files.clean import is_sick
        from hermes_tui.store.examining.examination import Depth

        if wait_for(is_sick(home, Depth.PAGES, Progress(), is_held=True)):
            for entry in restore_points:
                entry.removable = []
    if as_json:
        emit_json([
            {"path": e.path, "kind": e.kind, "bytes": e.bytes, "removable_bytes": e.removable_bytes, "files": e.files}
            | {"modified": iso_time(usable_time(e.newest)), "remedy": KINDS[e.kind].remedy or None}
            for e in entries
        ])  # fmt: skip
        return
    rows = [
        (
            format_bytes(e.bytes),
            format_bytes(e.removable_bytes) if e.removable else "-",
            format_age(usable_time(e.newest)),
            e.kind,
            e.path,
        )
        for e in entries
    ]
    table([("Size", "Can go", "Changed", "Kind", "Path"), *rows], ">><<<")
    say(f"\n{format_bytes(sum(entry.bytes for entry in entries))} in {home.folder}\n")
    for name in dict.fromkeys(entry.kind for entry in entries):
        kind = KINDS[name]
        paragraph(kind.what + (f": {kind.remedy}" if kind.remedy else ""), f"{name:<15}", " " * 15)
