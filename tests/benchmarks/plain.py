"""The obvious SQL that our commands are measured against. Prints its seconds.

python -m tests.benchmarks.plain NAME STORE [IDS]
"""

import sqlite3
import sys
import time
from pathlib import Path

from hermes_tui.store.hermes.columns import REASONING


def like(db, word):
    columns = ("content", "tool_calls", "tool_name", *REASONING)
    matches = " OR ".join(f"{column} LIKE ?1" for column in columns)
    return db.execute(f"SELECT id FROM messages WHERE {matches}", [f"%{word}%"]).fetchall()


def delete(db, ids):
    db.execute(
        "DELETE FROM messages WHERE id IN (SELECT value FROM json_each(?))", [Path(ids).read_text()]
    )
    for index in ("messages_fts", "messages_fts_trigram"):
        db.execute(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
    db.execute("VACUUM")


if __name__ == "__main__":
    began = time.perf_counter()
    globals()[sys.argv[1]](sqlite3.connect(sys.argv[2], isolation_level=None), *sys.argv[3:])
    print(time.perf_counter() - began)
