"""How an undo record holds rows, so that text which is not valid UTF-8 comes back exactly.

A frame is a line of JSON with the row's numbers and the lengths of its strings, and then the
strings' own bytes.
"""

import io
import json
from collections.abc import Iterable, Iterator

from hermes_tui.store.sqlite.rows import Raw

_compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(rows: Iterable[Raw]) -> Iterator[bytes | bytearray]:
    for row in rows:
        plain = {}
        lengths = {}
        strings = []
        for column, value in row.items():
            if isinstance(value, (bytes, bytearray)):
                is_text = isinstance(value, bytearray)
                lengths[column] = [is_text, len(value)]
                strings.append(value)
            else:
                plain[column] = value
        yield _compact_json([plain, lengths]).encode() + b"\n"
        yield from strings


def decode(pieces: Iterable[bytes]) -> Iterator[Raw]:
    stream = io.BytesIO()
    stream.writelines(pieces)
    stream.seek(0)
    for line in stream:
        row, lengths = json.loads(line)
        for column, (is_text, length) in lengths.items():
            value = bytearray(length)
            stream.readinto(value)
            row[column] = value if is_text else bytes(value)
        yield row
