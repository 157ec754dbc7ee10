"""Stands in for Hermes in a chain. `tests.interop.inside.Agent` is the real thing."""

from contextlib import ExitStack

from tests.support import oracle
from tests.support.building import Writer, connect, new_home
from tests.support.running import holder


class Imitation:
    """Has the methods of `Writer` too. It keeps no connection, since a chain forks."""

    def __init__(self, home):
        self._home = new_home(home.folder)
        self._holding = ExitStack()

    def open(self):
        self._holding.enter_context(holder(self._home))

    def stop(self):
        self._holding.close()

    def __getattr__(self, name):
        def call(*arguments):
            with connect(self._home) as conn:
                return getattr(Writer(conn), name)(*arguments)

        return call

    def replace(self, session, rows):
        with connect(self._home) as conn:
            conn.execute("DELETE FROM messages WHERE session_id = ? AND active = 1", (session,))
            Writer(conn).compact(session, rows)

    def delete(self, session):
        with connect(self._home) as conn:
            conn.execute("DELETE FROM messages WHERE session_id = ?", (session,))
            conn.execute("DELETE FROM sessions WHERE id = ?", (session,))

    def exports_every_row(self):
        return True

    def reimport(self, session):
        """The rows move past the highest id, in their order."""
        rows = [row for row in oracle.table(self._home) if row["session_id"] == session]
        with connect(self._home) as conn, conn.transaction():
            conn.execute("DELETE FROM messages WHERE session_id = ?", (session,))
            new_orders = {}  # a place in the history is named by the id of its first row
            for row in rows:
                del row["id"]
                old_order = row.pop("display_order")
                marks = ", ".join("?" * len(row))
                insert = f"INSERT INTO messages ({', '.join(row)}) VALUES ({marks})"
                row_id = conn.execute(insert, tuple(row.values())).lastrowid
                order = new_orders.setdefault(old_order or row_id, row_id)
                conn.execute("UPDATE messages SET display_order = ? WHERE id = ?", (order, row_id))
