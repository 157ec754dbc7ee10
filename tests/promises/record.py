"""Record what a release offers, and what it stores, so that later releases can be held to it.

    python -m tests.promises.record CHECKOUT NAME

CHECKOUT holds the source of the release. This writes NAME.json and NAME.tar.xz beside this file.
"""

import json
import random
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from hermes_tui.home.locate import Home
from tests.promises import stored
from tests.promises.questions import interface, json_keys
from tests.support.building import add_session, bloat, new_home, talk, writing
from tests.support.bulk import add_bulk, add_doubled_session, share_prompt, write_policy
from tests.support.chats import Chat

POLICY = """\
version: 1
reclaim: true
slim:
  older_than: 30d
delete:
  - keep_last: 1
  - {source: discord, older-than: 365d}
files: {older_than: 30d}
undo_older_than: 30d
"""
JOBS_WITH_UNDO = [
    "prune fresh",
    "sessions reclaim",
    "sessions undouble",
    "sessions slim big middle --include-live",
    "sessions delete deleted",
]


def answer(checkout, home, *words):
    command = [sys.executable, "-Bm", "hermes_tui", "--home", home.folder, *words, "--json"]
    return json.loads(subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE).stdout)


def write_home(checkout, folder):
    """A synthetic home after the release's jobs. Returns the fingerprints from before them.

    big, middle   slimmed, live rows too: reasoning, two images, a shared and an inline prompt
    kept          only in a keep file, as if Hermes had deleted it
    deleted       only in the undo file of a delete, with a prompt and a transcript file
    fresh         pruned in place
    chat          reclaimed, with its timestamps mended
    doubled       undoubled
    """
    home = new_home(folder)
    run = partial(answer, checkout, home)
    bloat(home)
    add_bulk(home)
    add_doubled_session(home)
    with writing(home) as writer:
        Chat(writer, "chat", random.Random(1)).play(6)
        writer.end("chat")
    for seed, session in enumerate(("kept", "deleted"), start=50):
        add_session(home, session, talk(10, seed), copies=1, title=f"The {session} one")
    share_prompt(home, "deleted", "A synthetic prompt.")
    home.transcripts.mkdir()
    (home.transcripts / "deleted.jsonl").write_text("a synthetic transcript")
    write_policy(home, POLICY)

    whole = {"kept": stored.session_fingerprint(home, "kept")}
    run("sessions", "keep", "kept", "--yes")
    run("sessions", "delete", "kept", "--no-undo", "--yes")

    before_each_job = []
    readings = {}
    for line in JOBS_WITH_UNDO:
        if "slim" in line:
            for session in ("big", "middle", "deleted"):
                whole[session] = stored.session_fingerprint(home, session)
            for session in ("big", "middle"):
                messages = run("sessions", "read", session, "--full")
                readings[session] = stored.reading_fingerprint(messages)
        before_each_job.append(stored.fingerprint(home))
        assert run(*line.split(), "--yes")["rows"], line
    return {"before_each_job": before_each_job, "whole_sessions": whole, "readings": readings}


def record(checkout, name, scratch):
    demo = Home.at(scratch / "demo")
    answer(checkout, demo, "demo", demo.folder)
    promised = interface(checkout)
    promised["json"] = json_keys(demo, partial(answer, checkout, demo))
    promised |= write_home(checkout, scratch / "home")

    one_list_a_line = json.dumps(promised, separators=(",", ":")).replace('],"', '],\n"')
    (stored.HERE / f"{name}.json").write_text(one_list_a_line + "\n")
    with tarfile.open(stored.HERE / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(scratch / "home", "home")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(sys.argv[1]), sys.argv[2], Path(folder))
