"""The warning about what a store has that we do not know."""

from hermes_tui.store.health.problems import Problem
from hermes_tui.store.hermes import audit
from hermes_tui.store.hermes.tables import NEWEST_SCHEMA_VERSION
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.text import one_line

_MOST_NAMES = 8


def warning(conn: Connection) -> Problem | None:
    """Tables and indexes that have nothing to do with Hermes's are not worth one."""
    sentences = []
    version = audit.schema_version(conn)
    if isinstance(version, int) and version > NEWEST_SCHEMA_VERSION:
        sentences.append(
            f"The store has schema version {version}, which is newer than any that hermes-tui "
            f"knows ({NEWEST_SCHEMA_VERSION})."
        )
    hazards = audit.Unknowns.read(conn).names
    if hazards:
        sentences.append(
            f"Jobs are refused if they could set off {_listed(hazards)}, "
            "which hermes-tui does not know."
        )
    columns = [f"messages.{name}" for name in conn.features.unknown_columns]
    columns += [f"sessions.{name}" for name in conn.features.unknown_session_columns]
    if columns:
        sentences.append(
            f"Jobs keep these columns, which are new to hermes-tui: {_listed(columns)}."
        )
    if not sentences:
        return None
    return Problem("unknown_schema", " ".join(sentences), "Look for a newer hermes-tui.")


def _listed(names: list[str]) -> str:
    shown = one_line(", ".join(names[:_MOST_NAMES]))
    if len(names) > _MOST_NAMES:
        shown += f" and {len(names) - _MOST_NAMES:,} more"
    return shown
