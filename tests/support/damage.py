"""Ways to damage a store."""

import random

from tests.support.building import sql
from tests.support.shapes import INDEXES

PAGE = 4096


def pages_of(home, name, kind=None):
    """Of one table or index, or with None of all. `kind` is leaf, internal or overflow."""
    query = "SELECT pageno FROM dbstat WHERE +name = ifnull(?, name) AND pagetype = ifnull(?, pagetype) ORDER BY path"
    return [number for (number,) in sql(home, query, name, kind)]


def root_of(home, name):
    return sql(home, "SELECT rootpage FROM sqlite_master WHERE name = ?", name)[0][0]


def overwrite(home, numbers, noise=None):
    """With zeros, or with bytes from the random generator `noise`."""
    with home.store.open("r+b") as file:
        for number in numbers:
            file.seek((number - 1) * PAGE)
            file.write(noise.randbytes(PAGE) if noise else bytes(PAGE))


def zero_three_leaves(home):
    overwrite(home, random.Random(1).sample(pages_of(home, "messages", "leaf"), 3))


def ruin_search_index(home):
    for row_id, size in sql(home, "SELECT id, length(block) FROM messages_fts_data WHERE id > 10"):
        sql(home, "UPDATE messages_fts_data SET block = ? WHERE id = ?", b"\xff" * size, row_id)


def empty_search_indexes(home):
    for index in INDEXES:
        inline = sql(home, "SELECT 1 FROM sqlite_master WHERE name = ?", f"{index}_content")
        sql(
            home,
            f"DELETE FROM {index}"
            if inline
            else f"INSERT INTO {index} ({index}) VALUES ('delete-all')",
        )


def interrupt_migration(home):
    for index in INDEXES:
        sql(home, f"CREATE TABLE fts_v22_trash_{index}_data AS SELECT * FROM {index}_data")
    empty_search_indexes(home)


def detach_search_indexes(home):
    for index in INDEXES:
        for event in ("insert", "delete", "update"):
            sql(home, f"DROP TRIGGER {index}_{event}")
    sql(home, "INSERT INTO state_meta VALUES ('fts_stale', '1')")


def lose_sessions(home):
    sql(home, "DELETE FROM sessions WHERE id NOT LIKE 'cron%'")


def zero_ordinary_index(home):
    overwrite(
        home, [root_of(home, "idx_messages_session"), root_of(home, "sqlite_autoindex_sessions_1")]
    )


def zero_search_pages(home):
    overwrite(
        home, [root_of(home, "messages_fts_config"), *pages_of(home, "messages_fts_data")[:4]]
    )


REPAIRABLE = {
    ruin_search_index: "damaged_index",
    zero_ordinary_index: "damaged_index",
    zero_search_pages: "damaged_index",
    empty_search_indexes: "stale_index",
    detach_search_indexes: "stale_index",
    interrupt_migration: "unfinished_migration",
    lose_sessions: "orphan_messages",
}
