"""What a store holds and shows, worked out the slow way, with none of the product's code."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

KEY = ("role", "content", "timestamp", "tool_call_id", "tool_calls", "tool_name")
LARGE = (
    "content api_content tool_calls reasoning reasoning_content reasoning_details "
    "codex_reasoning_items codex_message_items"
)
_NOT_COMPARED = {
    "id", "active", "compacted", "display_identity", "display_order",
    "message_uid", "absorbed_message_uids", "tool_call_uids", "tool_call_uid",
}  # fmt: skip


def _open(home):
    db = sqlite3.connect(home.store, timeout=30)
    db.text_factory = lambda raw: raw.decode("utf-8", "surrogateescape")
    return closing(db)


def table(home, name="messages"):
    with _open(home) as db:
        rows = db.execute(f"SELECT * FROM {name} ORDER BY 1")
        columns = [column[0] for column in rows.description]
        return [dict(zip(columns, row, strict=True)) for row in rows]


def everything(home):
    """Every column of every row that is not part of a search index, and the schema."""
    schema = {(row["name"], row["sql"]) for row in table(home, "sqlite_master")}
    contents = {"schema": schema}
    for name, sql in schema:
        is_table = (sql or "").startswith("CREATE TABLE")
        if is_table and "_fts" not in name and not name.startswith("sqlite_"):
            contents[name] = table(home, name)
    return contents


def assert_sound(home, *, trigrams_match_rows=True):
    """To another SQLite than the one that wrote them, the trigrams of text with a NUL do not."""
    with _open(home) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not db.execute("PRAGMA foreign_key_check").fetchall()
        for index in ("messages_fts", "messages_fts_trigram"):
            against_rows = int(trigrams_match_rows or index == "messages_fts")
            check = f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', ?)"
            db.execute(check, (against_rows,))
            assert not db.execute(
                f"SELECT id FROM {index}_docsize EXCEPT SELECT id FROM messages"
            ).fetchall()


def state(row):
    if row.get("active") != 0:
        return "live"
    if row["compacted"] == 1:
        return "archived"
    return "withdrawn"


def size(row):
    total = 0
    for column in LARGE.split():
        value = row.get(column) or b""
        if not isinstance(value, bytes):
            value = str(value).encode("utf-8", "surrogateescape")
        total += len(value)
    return total


def _by_session(home):
    return _groups(table(home), lambda row: row["session_id"])


def _key(row):
    return tuple(row[column] for column in KEY)


def _said(row):
    return tuple((column, value) for column, value in row.items() if column not in _NOT_COMPARED)


def _hidden(row):
    return '"model_only":true' in (row.get("display_metadata") or "").replace(" ", "")


def _groups(rows, by):
    groups = defaultdict(list)
    for row in rows:
        groups[by(row)].append(row)
    return groups


def _representative(group):
    return max(group, key=lambda row: (state(row) == "live", row["id"]))


def _is_todo(row):
    return row["role"] == "tool" and row["tool_name"] == "todo"


def _call_before(row, visible):
    """The nearest earlier row that is no tool result, or an empty one."""
    for other in reversed(visible):
        if other["id"] < row["id"] and other["role"] != "tool":
            return other
    return {}


def shown(home):
    """Per session: what each of Hermes's readers would show."""
    views = {}
    for session, rows in _by_session(home).items():
        visible = [row for row in rows if state(row) != "withdrawn"]
        history = [row for row in visible if not _hidden(row)]
        slots = _groups(history, lambda row: row.get("display_order") or 0)
        todos = [
            row["content"]
            for row in filter(_is_todo, visible)
            if row["tool_call_id"] in (_call_before(row, visible).get("tool_calls") or "")
        ]
        views[session] = {
            "replay": [row for row in rows if state(row) == "live"],
            "resume": [_said(_representative(group)) for group in _groups(history, _key).values()],
            "paged": [_said(_representative(slots[slot])) for slot in sorted(slots) if slot],
            "searchable": {_key(row) for row in visible},
            "any": {_key(row) for row in rows},
            "todo": todos[-1:],
        }
    return views


def _covers(kept, row):
    return all(value is None or value == kept[column] for column, value in _said(row))


def redundant(home):
    """The ids that the safe rule of docs/safety.md lets go."""
    return {row_id for rows in _by_session(home).values() for row_id in _redundant_in(rows)}


def _redundant_in(rows):
    visible = [row for row in rows if state(row) != "withdrawn"]
    copies = _groups(visible, lambda row: (_key(row), row.get("display_kind"), _hidden(row)))
    gone = set()
    for group in copies.values():
        gone |= _redundant_copies(group)

    # Hermes finds a todo list through the call before it.
    for row in visible:
        if _is_todo(row) and row["id"] not in gone:
            gone.discard(_call_before(row, visible).get("id"))

    staying = _groups([row for row in visible if row["id"] not in gone], _key)
    for row in rows:
        if state(row) == "withdrawn" and any(_covers(kept, row) for kept in staying[_key(row)]):
            gone.add(row["id"])
    return gone


def _redundant_copies(group):
    """The first copy gives a message its place, and the last is the one that is shown."""
    last = _representative(group)
    kept = [group[0], last]
    gone = set()
    for row in group:
        if row in kept:
            continue
        if state(row) == "archived" and any(_covers(other, row) for other in kept):
            gone.add(row["id"])
        else:
            kept.append(row)

    others = [row for row in kept if row is not last]
    is_archived_result = last["role"] == "tool" and state(last) == "archived"
    one_is_enough = "display_order" in last and is_archived_result and not _is_todo(last)
    if one_is_enough and others and _said(_representative(others)) == _said(last):
        gone.add(last["id"])
    return gone


def usage(home):
    """Per session, as the JSON has it."""
    gone = redundant(home)
    usages = {}
    for session in table(home, "sessions"):
        kinds = ("live", "archived", "withdrawn", "redundant")
        usages[session["id"]] = {kind: {"rows": 0, "bytes": 0} for kind in kinds}
    for row in table(home):
        kinds = [state(row)]
        if row["id"] in gone:
            kinds.append("redundant")
        for kind in kinds:
            tally = usages[row["session_id"]][kind]
            tally["rows"] += 1
            tally["bytes"] += size(row)
    return usages


def model_config(home, session):
    (row,) = (row for row in table(home, "sessions") if row["id"] == session)
    return json.loads(row["model_config"] or "{}")
