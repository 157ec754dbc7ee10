"""The home that each release left, with its undo files, cold storage and policy."""

import hashlib
import json
import tarfile
from pathlib import Path

from hermes_tui.home.locate import Home
from tests.support import oracle

HERE = Path(__file__).parent
RELEASES = sorted(path.stem for path in HERE.glob("*.json"))


def promised(release):
    return json.loads((HERE / f"{release}.json").read_text("utf-8"))


def unpack(release, folder):
    """`record.write_home` says what the home holds."""
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Home.at(folder / "home")


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()


def fingerprint(home):
    """Of every message, session and transcript file."""
    tables = [oracle.table(home, name) for name in ("messages", "sessions")]
    files = {path.name: path.read_text() for path in sorted(home.transcripts.glob("*"))}
    return digest((tables, files))


def session_fingerprint(home, session):
    """Of the session's rows and its system prompt."""
    rows = [row for row in oracle.table(home) if row["session_id"] == session]
    (own,) = (row for row in oracle.table(home, "sessions") if row["id"] == session)
    shared = {row["hash"]: row["prompt"] for row in oracle.table(home, "system_prompts")}
    return digest((rows, own["system_prompt"], shared.get(own["system_prompt_hash"])))


def reading_fingerprint(messages):
    """Of the answer of `sessions read --full`."""
    return digest([(each["role"], each["text"], each["reasoning"]) for each in messages])
