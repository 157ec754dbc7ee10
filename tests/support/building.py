"""Write synthetic stores for tests."""

import json
import random
import sqlite3
import time
from contextlib import closing, contextmanager

from hermes_tui.context.prune import pruned
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.demo.script import Script
from hermes_tui.demo.topics import BILLING
from hermes_tui.home.locate import Home
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import fetch
from hermes_tui.store.tables import messages, schema, transcript
from hermes_tui.units import DAY

LONG_AGO = 1_700_000_000.0


def connect(home):
    conn = sqlite3.connect(home.store, isolation_level=None, factory=Connection)
    conn.execute("PRAGMA synchronous = OFF")
    return closing(conn)


def sql(home, statement, *parameters):
    with connect(home) as conn:
        return conn.all(statement, parameters)


def new_home(folder):
    folder.mkdir(parents=True, exist_ok=True)
    home = Home.at(folder)
    with connect(home) as conn:
        schema.create(conn)
    return home


class Writer:
    """Writes as an agent does. `tests.interop.hermes.Hermes` has the same methods, for real."""

    def __init__(self, conn):
        self.conn = conn

    def create(self, session, source="cli", **columns):
        transcript.create_session(self.conn, session, source, {"started_at": LONG_AGO} | columns)

    def end(self, session):
        self.conn.execute("UPDATE sessions SET ended_at = started_at + 60 WHERE id = ?", (session,))

    def append(self, session, rows):
        return transcript.append(self.conn, session, rows)

    def live(self, session):
        ids = messages.live_ids(self.conn, session)
        return [messages.decode(fetch(self.conn, row_id)) for row_id in ids]

    def compact(self, session, rows, tail=0):
        """The originals of the last `tail` rows end up withdrawn."""
        carried = messages.live_ids(self.conn, session)[-tail:] if tail else []
        for row_id in carried:
            self.conn.execute(
                "UPDATE messages SET active = 0, compacted = 0 WHERE id = ?", (row_id,)
            )
        transcript.archive_and_compact(self.conn, session, rows, None, None)

    def rewind(self, session, row_id):
        transcript.rewind(self.conn, session, row_id)

    def react(self, session, row_id, emoji):
        reactions = json.dumps({"reactions": [{"emoji": emoji}]} if emoji else {"reactions": None})
        merged = "nullif(json_patch(ifnull(display_metadata, '{}'), ?), '{}')"
        self.conn.execute(
            f"UPDATE messages SET display_metadata = {merged} WHERE id = ?", (reactions, row_id)
        )

    def session(self, session, rows, source="cli", *, copies=0, **columns):
        """An ended session. Each of `copies` commits stores the whole transcript again."""
        with self.conn.transaction():
            self.create(session, source, **{"ended_at": LONG_AGO + 60} | columns)
            ids = self.append(
                session, [{"timestamp": LONG_AGO + at} | row for at, row in enumerate(rows)]
            )
            for _ in range(copies):
                self.compact(session, self.live(session))
        return ids


@contextmanager
def writing(home):
    with connect(home) as conn:
        yield Writer(conn)


def add_session(home, session, rows, source="cli", **more):
    with writing(home) as writer:
        return writer.session(session, rows, source, **more)


def user(text, **more):
    return {"role": "user", "content": text, **more}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def tool_round(call_id, result, tool="terminal", **arguments):
    call = {
        "id": call_id,
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }
    return [
        assistant("", tool_calls=[call]),
        {"role": "tool", "content": result, "tool_call_id": call_id, "tool_name": tool},
    ]


def talk(count, seed=1, began=LONG_AGO):
    """At least `count` messages, in whole turns."""
    script, rows = Script(BILLING, random.Random(seed)), []
    while len(rows) < count:
        rows += script.turn(began + 60 * len(rows))
    return rows


def prune_the_old_way(writer, session):
    shorter, prune = pruned(writer.live(session), Thresholds(1, 2000, 0, protect_last=6))
    if prune:
        writer.compact(session, shorter)


def bloat(home, commits_of_big=9, commits_of_middle=4):
    """Add these sessions, and a config.

    big, middle   full of copies
    fresh         can be pruned
    open          never ended
    cron_job1_*   three runs of a scheduled job
    """
    bloated = {"big": commits_of_big, "middle": commits_of_middle}
    now = time.time()
    with writing(home) as writer, writer.conn.transaction():
        for seed, (session, commits) in enumerate(bloated.items()):
            began = now - (40 + 100 * seed) * DAY
            writer.create(
                session, title=f"The {session} one", started_at=began, ended_at=began + DAY
            )
            for commit in range(commits):
                writer.append(session, talk(14, 10 * seed + commit, began + 3600 * commit))
                prune_the_old_way(writer, session)
        results = [
            tool_round(f"c{n}", f"result {n} of zebra{n} " + "line of output\n" * 700)
            for n in range(3)
        ]
        filler = [user(f"and then {n}") for n in range(22)]
        writer.session(
            "fresh",
            [user("look"), *(row for pair in results for row in pair), *filler],
            title="Fresh",
        )
        writer.session(
            "open", talk(6, 7, now - 60), "telegram", copies=3, started_at=now - 99, ended_at=None
        )
        for day in (1, 2, 3):
            writer.session(
                f"cron_job1_2023110{day}_120000", talk(2, day), "cron", title=f"digest · Nov {day}"
            )
    home.config.write_text("# mine\ncompression:\n  proactive_prune_tokens: 12000  # 0 = off\n")
