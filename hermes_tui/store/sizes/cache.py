"""What we keep of a store's measurements, in the user's cache folder.

It holds no message text and is safe to delete. Nothing depends on it, so a failure to read or to
write it is passed over.
"""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from hermes_tui import __version__, new_files
from hermes_tui.store.hermes import columns
from hermes_tui.store.sizes.usage import FileShares, Sizes, Usage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection

SESSIONS = "sessions.db"
PAGES = "pages.json"
_FIRST_PAGE = "first-page.json"
_EDITS = "edits"

SMALLEST_STORE = 20_000_000  # bytes; a smaller one is measured in a moment
# Some edits in place leave no sign (see marks.py), so no measurement is used for longer than this.
LONGEST_AGE = 7 * 86_400
_FORMAT = 3  # goes up whenever a size, or the rule for copies, changes
_FIRST_PAGE_DRIFT = 0.05  # of the store's size
_THE_REST = "\x00the rest"


def path_of(store: Path, name: str) -> Path:
    folder = f"store-{zlib.crc32(os.fsencode(store.resolve())):08x}"
    return user_cache_path("hermes-tui").absolute() / folder / name


def key_of(conn: Connection) -> str:
    """Stands for all that must stay the same for any measurement to hold. Take it beforehand."""
    # SQLite raises this number for a migration, a VACUUM, and a backup that is put back.
    schema_version = conn.one("PRAGMA schema_version")
    time_zone = [time.timezone, time.altzone, *time.tzname]  # it decides the day of a row
    return json.dumps([*_identity(conn.path), schema_version, time_zone])


def _identity(store: Path) -> list[object]:
    last_edit = ""
    with suppress(OSError):
        last_edit = path_of(store, _EDITS).read_bytes().hex()
    # A column that we learn of can change the size of a row, and which rows are copies.
    known_columns = zlib.crc32(repr(columns.MESSAGES).encode())
    inode = store.stat().st_ino
    return [_FORMAT, __version__, known_columns, str(store.resolve()), inode, last_edit]


def note_edit(store: Path) -> None:
    """Outdate all measurements of the store, also those that another process holds or is taking."""
    with suppress(OSError):
        path = path_of(store, _EDITS)
        new_files.make_folder(path.parent)
        path.write_bytes(os.urandom(8))


def save(store: Path, name: str, write: Callable[[Path], object]) -> None:
    """`write` fills a file, which then takes the place of the old one."""
    if vacuum.stored_bytes(store) < SMALLEST_STORE:
        return
    path = path_of(store, name)
    draft = path.with_name(f".{name}.{os.urandom(4).hex()}")
    with suppress(OSError, sqlite3.Error):
        new_files.make_folder(path.parent)
        try:
            new_files.create_file(draft)
            write(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def save_json(store: Path, name: str, value: object) -> None:
    save(store, name, lambda path: path.write_text(json.dumps(value), encoding="utf-8"))


def load_json(store: Path, name: str) -> Any:
    try:
        return json.loads(path_of(store, name).read_bytes())
    except (OSError, ValueError):
        return None


class FirstPage(NamedTuple):
    """What the browser last showed, to draw while it measures again."""

    largest: list[str]
    sizes: Sizes
    shares: FileShares


def save_first_page(store: Path, page: FirstPage, also: Iterable[str]) -> None:
    """With the sizes of the largest sessions and of those in `also`, and the sum of the rest."""
    sizes = page.sizes
    shown = {*page.largest, *also}
    entries = {}
    for session_id in shown:
        entries[session_id] = [sizes.prompts.get(session_id, 0), *sizes.usage(session_id)]
    entries[_THE_REST] = [0, *sizes.total(sizes.usages.keys() - shown)]
    with suppress(OSError):
        save_json(store, _FIRST_PAGE, [_identity(store), page.largest, page.shares, entries])


def load_first_page(store: Path) -> FirstPage | None:
    try:
        identity, largest, numbers, entries = load_json(store, _FIRST_PAGE)
        shares = FileShares(*numbers)
        drift = abs(vacuum.stored_bytes(store) - shares.total)
        if identity != _identity(store) or drift > _FIRST_PAGE_DRIFT * shares.total:
            return None
        sizes = Sizes()
        for session_id, (prompt, *usage) in entries.items():
            sizes.usages[session_id] = Usage(*usage)
            sizes.prompts[session_id] = prompt
    except (OSError, TypeError, ValueError):
        return None
    return FirstPage(largest, sizes, shares)
