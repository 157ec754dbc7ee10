"""The JSON files of one session that Hermes leaves in `sessions/`.

`session_<id>.json` is the log that older releases rewrote after each turn. `<id>.jsonl` has a
message a line. An older gateway wrote every turn there, and a newer Hermes writes there what the
store refuses.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from hermes_tui.errors import InputError
from hermes_tui.store.importing.fingerprints import GUESSED_TIME, TICK, Fingerprint
from hermes_tui.store.importing.json_rows import check_size, json_lines, message_row, session_row
from hermes_tui.store.importing.source import Source
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.copying import SessionCopy
from hermes_tui.text import images_in, json_object
from hermes_tui.units import counted, usable_time


class Transcript(Source):
    """Raises InputError if the file is no transcript. It holds the rows only until `close`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.has_images = False
        self._session_id = path.stem
        self._session: Raw = {}
        self._rows: list[Raw] | None = self._read()

    def session_ids(self) -> list[str]:
        return [self._session_id]

    def session(self, session_id: str) -> SessionCopy:
        self._loaded()
        return SessionCopy(self._session)

    def sizes(self, session_id: str) -> dict[int, int]:
        return {row["id"]: rows.size_of(row) for row in self._loaded()}

    def rows(self, session_id: str, row_ids: Sequence[int]) -> Iterator[Raw]:
        by_id = {row["id"]: row for row in self._loaded()}
        return (dict(by_id[row_id]) for row_id in row_ids)

    def close(self) -> None:
        self._rows, self._session = None, {}

    def _loaded(self) -> list[Raw]:
        if self._rows is None:
            self._rows = self._read()
        return self._rows

    def _read(self) -> list[Raw]:
        check_size(self.path)
        if self.path.suffix == ".jsonl":
            log: dict[str, Any] = {}
            records = [record for _, record in json_lines(self.path)]
        else:
            log = json_object(self.path.read_bytes())
            if not isinstance(log.get("messages"), list):
                raise InputError(f"{self.path} is not a whole session log.")
            records = log["messages"]
            self._session_id = str(log.get("session_id") or self.path.stem.removeprefix("session_"))

        messages = [record for record in records if _is_message(record)]
        if len(messages) < len(records):
            passed_over = counted(len(records) - len(messages), "entry", "entries")
            self.unread = f"It has {passed_over} that cannot be read as a message."
        self.has_images = any(images_in(message.get("content")) for message in messages)
        ended = _written_time(log.get("last_updated")) or self.path.stat().st_mtime
        started = _written_time(log.get("session_start")) or ended - TICK * len(messages)
        message_rows = _without_repeats(_as_rows(messages, started, ended))

        # The gateway opens a transcript with a line about the session.
        about = next((line for line in messages if line["role"] == "session_meta"), log)
        times = [row["timestamp"] for row in message_rows[:1]]
        self._session = session_row(
            {
                "source": _string(about.get("platform")),
                "model": _string(about.get("model")),
                "system_prompt": _string(about.get("system_prompt")),
                "started_at": min([started, *times]),
            }
        )
        return message_rows


def _is_message(record: object) -> bool:
    return isinstance(record, dict) and bool(_string(record.get("role")))


def _string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _written_time(value: object) -> float | None:
    """Of a date in local time, as Hermes writes it into these files."""
    with suppress(ValueError, OverflowError, OSError):
        return usable_time(datetime.fromisoformat(str(value)).timestamp())
    return None


def _as_rows(messages: list[dict[str, Any]], started: float, ended: float) -> list[Raw]:
    """A message with no time follows the one before it. In a log, none has a time."""
    times = [usable_time(message.get("timestamp")) for message in messages]
    written = [_written_time(message.get("timestamp")) for message in messages]
    known = list(filter(None, [*times, *written]))
    step = TICK
    if known:
        started = min(known) - TICK * len(messages)
    elif messages:
        step = max((ended - started) / len(messages), TICK)

    message_rows = []
    previous = started - step
    for position, message in enumerate(messages):
        row = message_row(message)
        time = times[position]
        if time is None:
            time = max(written[position] or 0, previous + step)
            row[GUESSED_TIME] = True
        previous = max(previous, time)
        message_rows.append(row | {"id": position, "timestamp": time})
    return message_rows


def _without_repeats(message_rows: list[Raw]) -> list[Raw]:
    """Each time that a save fails, Hermes writes out all that is unsaved, so turns come again."""
    first_rows: dict[object, Raw] = {}
    request_time, place_in_turn = None, 0
    for row in message_rows:
        fingerprint = Fingerprint.of(row)
        place_in_turn += 1
        if fingerprint.role == "user":
            request_time = fingerprint.time if fingerprint.is_time_exact else None
            place_in_turn = 0
        if not fingerprint.is_spoken:
            continue
        when: object = fingerprint.time
        if request_time is not None and not fingerprint.is_time_exact:
            when = (request_time, place_in_turn)
        first_rows.setdefault((fingerprint.digest, when), row)
    return list(first_rows.values())
