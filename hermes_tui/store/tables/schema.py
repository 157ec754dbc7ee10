"""Create an empty store."""

from hermes_tui.store.hermes import definitions
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite.connection import Connection


def create(conn: Connection) -> None:
    with conn.transaction():
        fts.run_all(conn, definitions.new_store())
        fts.install_compact(conn)
