"""Synthetic stores in the shapes that users report. Each is built once and kept."""

import asyncio
import math
import random
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from functools import cached_property

from hermes_tui.demo.build import build_demo
from hermes_tui.demo.script import Script
from hermes_tui.demo.topics import BILLING
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import transcript
from tests.benchmarks.timing import ours
from tests.support.bulk import picture
from tests.support.shapes import INDEXES, reshape

LONG_SESSION = "long"


@contextmanager
def bulk(path, *, inline=False):
    """A connection for mass inserts. External indexes are built once, at the end."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA cache_size = -400000; "
            "PRAGMA secure_delete = OFF; BEGIN"
        )
        triggers = (
            []
            if inline
            else db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        )
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        yield db
        for index in () if inline else INDEXES:
            db.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
        for _, sql in triggers:
            db.execute(sql)
        db.execute("COMMIT")


def insert_copies(db, table, changed, where):
    names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(changed.get(name, name) for name in names)
    db.execute(
        f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE {where}"
    )


def clone_sessions(db, times, where="1"):
    last_session, last_row = db.execute(
        "SELECT max(rowid), (SELECT max(id) FROM messages) FROM sessions"
    ).fetchone()
    chosen = f"rowid <= {last_session} AND {where}"
    for number in range(times):
        tag = f"'_{last_session}_{number}'"
        (shift,) = db.execute("SELECT max(id) FROM messages").fetchone()
        insert_copies(
            db,
            "sessions",
            {c: f"{c} || {tag}" for c in ("id", "parent_session_id", "title")},
            chosen,
        )
        moved = {c: f"{c} + {shift}" for c in ("id", "display_order")} | {
            "session_id": f"session_id || {tag}"
        }
        owned = f"+session_id IN (SELECT id FROM sessions WHERE {chosen})"
        insert_copies(db, "messages", moved, f"id <= {last_row} AND {owned}")


async def add_conversation(store, session_id, count):
    script, messages = Script(BILLING, random.Random(1)), []
    while len(messages) < count:
        messages += script.turn(1.78e9 + 60 * len(messages))
    await store.create_session(
        session_id, "cli", title=f"Synthetic session {session_id}", ended_at=1.79e9
    )
    await store.write(transcript.append, session_id, messages[:count])


class Stores:
    def __init__(self, folder, standard=None, inline=None):
        """`standard` and `inline` name stores that real Hermes wrote, to use in place of ours."""
        self.folder, self._standard, self._inline = folder, standard, inline

    def _made(self, name, source, change=lambda path: None):
        path = self.folder / name / "state.db"
        if not (self.folder / name / "built").exists():
            source = source()
            print(f"building {name}", file=sys.stderr)
            shutil.rmtree(path.parent, ignore_errors=True)
            path.parent.mkdir(parents=True)
            shutil.copy(source, path) if source else asyncio.run(build_demo(path.parent))
            change(path)
            (path.parent / "built").touch()
        return path

    @cached_property
    def small(self):
        return self._made("small", lambda: None)

    @cached_property
    def modest(self):
        return self._made("30mb", lambda: self.small, lambda path: self._grow(path, 3e7))

    @cached_property
    def standard(self):
        return self._standard or self._made(
            "1gb", lambda: self.small, lambda path: self._grow(path, 1e9)
        )

    @cached_property
    def inline(self):
        def change(path):
            reshape(path, "0.19.0")
            self._grow(path, 1e9, inline=True)

        return self._inline or self._made("inline", lambda: self.small, change)

    @cached_property
    def inline_tenfold(self):
        def change(path):
            with bulk(path, inline=True) as db:
                clone_sessions(db, 9)

        return self._made("inline-10gb", lambda: self.inline, change)

    @cached_property
    def written_to(self):
        """The standard store, for the groups that add turns to it."""
        return self._made("written-to", lambda: self.standard)

    @cached_property
    def reclaimed(self):
        """The standard store after a reclaim. Turns are added to it too."""
        return self._made(
            "reclaimed", lambda: self.standard, lambda path: ours(path, "reclaim", "--yes")
        )

    @cached_property
    def tenfold(self):
        def change(path):
            with bulk(path) as db:
                clone_sessions(db, 9)

        return self._made("10gb", lambda: self.standard, change)

    @cached_property
    def many_sessions(self):
        def change(path):
            with bulk(path) as db:
                clone_sessions(db, 55_000 // 40, "source = 'cron'")

        return self._made("55k", lambda: self.small, change)

    @cached_property
    def long_session(self):
        """81 messages, each stored 2,334 times."""

        def change(path):
            asyncio.run(add_conversation(Store(path), LONG_SESSION, 81))
            with bulk(path) as db:
                first, last = db.execute(
                    "SELECT min(id), max(id) FROM messages WHERE session_id = 'long'"
                ).fetchone()
                db.execute(
                    "UPDATE messages SET active = 0, compacted = 1 WHERE session_id = 'long'"
                )
                for live in [0] * 2332 + [1]:
                    flags = {"id": "NULL", "active": str(live), "compacted": str(1 - live)}
                    insert_copies(db, "messages", flags, f"id BETWEEN {first} AND {last}")

        return self._made("189k", lambda: self.small, change)

    @cached_property
    def huge_rows(self):
        """A tool result of 50 MB, stored four times."""

        async def write(store):
            await add_conversation(store, LONG_SESSION, 3)
            body = "".join(
                f"{n:09} INFO a line of a very long synthetic build log\n" for n in range(900_000)
            )
            await store.append_message(
                LONG_SESSION, "tool", body, tool_call_id="huge", tool_name="terminal"
            )
            for _ in range(3):
                await store.archive_and_compact(
                    LONG_SESSION, await store.get_messages(LONG_SESSION)
                )
            for number in range(30):
                await store.append_message(LONG_SESSION, "user", f"message {number}")

        return self._made(
            "50mb-rows", lambda: self.small, lambda path: asyncio.run(write(Store(path)))
        )

    @cached_property
    def long_conversation(self):
        """5,000 live messages."""

        def change(path):
            asyncio.run(add_conversation(Store(path), LONG_SESSION, 5000))

        return self._made("5000-live", lambda: self.small, change)

    @cached_property
    def huge_message(self):
        async def write(store):
            await add_conversation(store, LONG_SESSION, 3)
            await store.append_message(
                LONG_SESSION, "assistant", "A **long** line of `Markdown`.\n\n" * 500_000
            )

        return self._made(
            "16mb-message", lambda: self.small, lambda path: asyncio.run(write(Store(path)))
        )

    @cached_property
    def images(self):
        """500 MB of them, in ended sessions."""

        async def write(store):
            for number in range(250):
                session = f"pictures{number // 10}"
                if number % 10 == 0:
                    await add_conversation(store, session, 3)
                await store.append_message(
                    session, "tool", picture(number, 1_500_000), tool_name="vision"
                )

        return self._made(
            "images", lambda: self.small, lambda path: asyncio.run(write(Store(path)))
        )

    @cached_property
    def many_files(self):
        """200,000 of them, in the home."""

        def change(path):
            for number in range(200_000):
                kind = ("cron/output", "skills")[number % 2]
                file = path.parent / kind / f"job{number // 2 % 100}" / f"{number}.md"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text("output")

        return self._made("files", lambda: self.small, change)

    @staticmethod
    def _grow(path, size, *, inline=False):
        with bulk(path, inline=inline) as db:
            clone_sessions(db, math.ceil(size / path.stat().st_size) - 1)
