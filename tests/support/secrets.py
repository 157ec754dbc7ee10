"""A made-up key, and a search for it that owes nothing to the product's own."""

import re
import sqlite3
import zlib
from contextlib import closing, suppress

from tests.support.building import add_session, assistant, tool_round, user
from tests.support.bulk import picture, prose

KEY = "sk-madeup7qx4zv9wk2jf8hb3"
PEM = f"-----BEGIN MADE-UP KEY-----\n{KEY}\n-----END MADE-UP KEY-----"
MARKER = "[redacted by hermes-tui]"


def leaky_conversation():
    call, result = tool_round("c1", f"{prose(1, 9000)} {KEY}", command=f"curl -H 'Key: {KEY}'")
    return [
        user(f"my key is {KEY}"),
        call | {"reasoning": f"I will use {KEY}"},
        result,
        assistant(f"{KEY} works.", reasoning="It answered."),
        user(picture(1, 2000, f"it is {KEY} here too")),
        assistant("Seen."),
    ]


def add_leak(home):
    add_session(home, "leak", leaky_conversation(), copies=1, title=f"About {KEY}")
    home.transcripts.mkdir(exist_ok=True)
    (home.transcripts / "leak.jsonl").write_text(f"{KEY}\n")


def files_with(home, text):
    """Also as the word index has it, and in whatever unpacks from a file of ours."""
    forms = {text.encode(), text.removeprefix("sk-").encode()}
    return [
        path.relative_to(home.folder).as_posix()
        for path in sorted(home.folder.rglob("*"))
        if path.is_file() and any(form in _unpacked(path) for form in forms)
    ]


def _unpacked(path):
    data = path.read_bytes()
    if path.suffix in (".undo", ".cold"):
        table = "payload FROM records" if path.suffix == ".undo" else "data FROM pieces"
        with closing(sqlite3.connect(path)) as conn:
            whole = [zlib.decompress(blob) for (blob,) in conn.execute(f"SELECT {table}")]
        return b"".join([data, *whole, *_remains(data)])
    return data


def _remains(data):
    """The beginning of each stream, whether or not a row still refers to it."""
    for start in re.finditer(b"\x78[\x01\x5e\x9c]", data):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(data[start.start() :][:400])
