"""Give a store of our own making the schema of another Hermes release, with no Hermes."""

import sqlite3
from contextlib import closing

INDEXES = ("messages_fts", "messages_fts_trigram")
_ADDED_TO_MESSAGES = {
    "0.22.2": "message_uid absorbed_message_uids tool_call_uids tool_call_uid",
    "0.21.5": "display_identity display_order",
    "0.20.6": "display_kind display_metadata _compressed_summary",
    "0.19.0": "active compacted api_content platform_message_id observed effect_disposition",
}
RELEASES = [*_ADDED_TO_MESSAGES, "0.13.0"]

# What Hermes's triggers do to the display columns, which a writer has to withstand.
_PEERS = """session_id = old.session_id AND display_identity = old.display_identity
    AND active + compacted > 0"""
_DISPLAY_TRIGGERS = f"""
    CREATE TRIGGER messages_display_identity_delete AFTER DELETE ON messages
    WHEN old.active + old.compacted > 0 BEGIN
        UPDATE messages SET display_order = (SELECT min(id) FROM messages WHERE {_PEERS})
        WHERE {_PEERS};
    END;
    CREATE TRIGGER messages_display_identity_update AFTER UPDATE OF content, tool_calls ON messages
    WHEN (new.content, new.tool_calls) IS NOT (old.content, old.tool_calls) BEGIN
        UPDATE messages SET (display_identity, display_order) = (NULL, NULL)
        WHERE id = old.id OR {_PEERS};
    END;"""


def reshape(path, release):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        newer = RELEASES[: RELEASES.index(release)]
        if "0.20.6" in newer:
            _make_inline(db)
            db.executescript("DROP TABLE session_turn_leases; PRAGMA journal_mode = WAL")
        if "0.21.5" in newer:
            db.execute("DROP INDEX idx_messages_display_identity")
        else:
            db.executescript(_DISPLAY_TRIGGERS)
        if "0.19.0" in newer:
            db.executescript("""
                DELETE FROM messages WHERE active = 0; DROP INDEX idx_messages_session_active;
                DROP INDEX idx_messages_session_id; DROP TABLE compression_locks;
                ALTER TABLE sessions DROP COLUMN archived;
                ALTER TABLE sessions DROP COLUMN pinned""")
        for column in " ".join(_ADDED_TO_MESSAGES[name] for name in newer).split():
            db.execute(f"ALTER TABLE messages DROP COLUMN {column}")
        if newer:
            db.execute("VACUUM")


def _make_inline(db):
    def text(row):
        return " || ' ' || ".join(
            f"ifnull({row}.{column}, '')" for column in ("content", "tool_name", "tool_calls")
        )

    for index, tokenizer in zip(INDEXES, ("unicode61", "trigram"), strict=True):
        add = f"INSERT INTO {index} (rowid, content) SELECT new.id, {text('new')};"
        remove = f"DELETE FROM {index} WHERE rowid = old.id;"
        db.executescript(f"""
            DROP TRIGGER {index}_insert; DROP TRIGGER {index}_delete; DROP TRIGGER {index}_update;
            DROP TABLE {index}; DROP VIEW {index}_src;
            CREATE VIRTUAL TABLE {index} USING fts5(content, tokenize='{tokenizer}');
            INSERT INTO {index} (rowid, content) SELECT id, {text("messages")} FROM messages;
            CREATE TRIGGER {index}_insert AFTER INSERT ON messages BEGIN {add} END;
            CREATE TRIGGER {index}_delete AFTER DELETE ON messages BEGIN {remove} END;
            CREATE TRIGGER {index}_update AFTER UPDATE ON messages BEGIN {remove} {add} END;
            DELETE FROM state_meta WHERE key = 'fts_storage_version'""")
