"""Ways to damage a store."""

import random

from tests.support.building import connect, sql
from tests.support.shapes import INDEXES

PAGE = 4096


def pages_of(home, name, kind=None):
    """Of one table or index, or with None of all. `kind` is leaf, internal or overflow."""
    query = """SELECT pageno FROM dbstat
        WHERE +name = ifnull(?, name) AND pagetype = ifnull(?, pagetype) ORDER BY path"""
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


def run_script(home, script):
    with connect(home) as conn:
        conn.executescript(script)


def add_disguised_trigger(home, event, body):
    """Under the name of one of Hermes's, so that the audit lets it fire."""
    sql(home, f"CREATE TRIGGER messages_display_revision_update {event} BEGIN {body}; END")


def _leftover_index_rows(ids_skipped):
    return f"""
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 200)
        INSERT INTO messages_fts_trigram_idx SELECT n, x'', 2 FROM numbers
        WHERE n NOT IN (SELECT id >> 37 FROM messages_fts_trigram_data)
        LIMIT 5 OFFSET {ids_skipped}"""


# Scripts after which Hermes cannot open the store or save to it, though SQLite's checks pass.
STOPS_HERMES_UNTIL_REPAIRED = {
    "leftover index rows": _leftover_index_rows(0),
    "leftover index rows that a later save meets": _leftover_index_rows(1),
    "a lost table of the index": "DROP TABLE messages_fts_docsize",
    "a broken trigger of the index": """
        DROP TRIGGER messages_fts_insert;
        CREATE TRIGGER messages_fts_insert AFTER INSERT ON messages
        BEGIN INSERT INTO messages_fts (rowid, gone) VALUES (new.id, ''); END""",
    "a plugin's trigger without its table": """
        CREATE TRIGGER plugin AFTER INSERT ON messages BEGIN INSERT INTO gone VALUES (1); END""",
    "an added unique index": """
        CREATE UNIQUE INDEX once ON messages (session_id, role) WHERE id > 100000;
        UPDATE sqlite_sequence SET seq = 100000""",
    "no row ids left": "UPDATE sqlite_sequence SET seq = 9223372036854775807",
}
STOPS_HERMES_UNTIL_RESCUED = {
    "a schema version that is text": "UPDATE schema_version SET version = 'new'",
    "a table under the name of an index": """
        DROP INDEX idx_sessions_parent; CREATE TABLE idx_sessions_parent (x)""",
    "an added constraint": """
        ALTER TABLE messages ADD COLUMN owner CHECK (owner NOT NULL OR session_id NOT GLOB '2*')""",
    "a view in place of a table": """
        DROP TABLE IF EXISTS session_model_usage;
        CREATE VIEW session_model_usage AS SELECT 1 AS session_id""",
}
# And these it mends by itself.
HERMES_COPES_WITH = {
    "no schema version": "DELETE FROM schema_version",
    "no state_meta": "DROP TABLE state_meta",
    "a lost column": "ALTER TABLE messages DROP COLUMN token_count",
    "a lost index": "DROP INDEX idx_sessions_title_unique",
    "a plugin's trigger that works": """
        CREATE TABLE tally (n); INSERT INTO tally VALUES (0);
        CREATE TRIGGER plugin AFTER INSERT ON messages BEGIN
            SELECT raise(ABORT, 'not set up') WHERE NOT EXISTS (SELECT 1 FROM tally);
            UPDATE tally SET n = n + 1;
        END""",
}


def add_cjk_index(home):
    """Built with a tokenizer that we have, and then given the name of Hermes's own."""
    entry = "{0}.id, {0}.content WHERE {0}.role <> 'tool'"
    add = f"INSERT INTO messages_fts_cjk (rowid, content) SELECT {entry.format('new')};"
    remove = f"""INSERT INTO messages_fts_cjk (messages_fts_cjk, rowid, content)
        SELECT 'delete', {entry.format("old")};"""
    script = f"""
        CREATE VIEW messages_fts_cjk_src AS SELECT * FROM messages WHERE role <> 'tool';
        CREATE VIRTUAL TABLE messages_fts_cjk USING fts5(
            content, content='messages_fts_cjk_src', content_rowid='id', tokenize='unicode61');
        INSERT INTO messages_fts_cjk (messages_fts_cjk) VALUES ('rebuild');
        CREATE TRIGGER messages_fts_cjk_insert AFTER INSERT ON messages BEGIN {add} END;
        CREATE TRIGGER messages_fts_cjk_delete AFTER DELETE ON messages BEGIN {remove} END;
        CREATE TRIGGER messages_fts_cjk_update AFTER UPDATE OF content ON messages
            BEGIN {remove} {add} END;
        PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, 'unicode61', 'cjk_unicode61')
        WHERE name = 'messages_fts_cjk'"""
    run_script(home, script)
