"""Hermes's optional CJK index. Without its tokenizer, no message can be changed or deleted."""

from hermes_tui.store.hermes import definitions
from hermes_tui.store.hermes.layouts import CJK_INDEX, CJK_STALE, triggers_of
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite.connection import Connection

# What Hermes does when it cannot load the tokenizer. The marker keeps it from trusting the index,
# or attaching it again, until it has rebuilt it.
DETACH = (
    definitions.STATE_META,
    f"REPLACE INTO state_meta (key, value) VALUES ('{CJK_STALE}', '1')",
    *(f"DROP TRIGGER IF EXISTS {trigger}" for trigger in triggers_of(CJK_INDEX)),
)
HOW_TO_REBUILD = "To rebuild the CJK index, run `hermes sessions optimize-storage`."


def detach(conn: Connection) -> None:
    with conn.transaction():
        fts.run_all(conn, DETACH)
