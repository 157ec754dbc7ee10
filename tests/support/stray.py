"""The files in which Hermes leaves messages outside its store."""

import json
import os
import shutil
import time
import zipfile
from datetime import datetime

from hermes_tui.units import DAY
from tests.support.building import LONG_AGO, add_session, new_home, talk


def _aged(path, days_old):
    os.utime(path, (time.time() - days_old * DAY,) * 2)
    return path


def copy_store(home, name, days_old=30):
    """As a snapshot, or with a name that ends in .zip as a backup."""
    path = home.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(home.store, "state.db")
    else:
        shutil.copy(home.store, path)
    return _aged(path, days_old)


def move_store_aside(home):
    """What Hermes does with a store whose header is ruined. It then starts an empty one."""
    aside = home.store.rename(home.folder / "state.db.notadb-20260101-120000-7.bak")
    with aside.open("r+b") as file:
        file.write(b"ruined" * 16)
    new_home(home.folder)
    return aside


def _untimed(message):
    if not isinstance(message, dict):
        return message
    return {key: value for key, value in message.items() if key not in ("timestamp", "_row_id")}


def session_log(home, session, messages):
    log = {
        "session_id": session,
        "model": "some-model",
        "platform": "cli",
        "session_start": datetime.fromtimestamp(LONG_AGO).isoformat(),
        "last_updated": datetime.fromtimestamp(LONG_AGO + 600).isoformat(),
        "system_prompt": "Be brief.",
        "messages": [_untimed(message) for message in messages],
    }
    home.transcripts.mkdir(exist_ok=True)
    path = home.transcripts / f"session_{session}.json"
    path.write_text(json.dumps(log, indent=2))
    return _aged(path, 30)


def divert(home, session, messages):
    home.transcripts.mkdir(exist_ok=True)
    path = home.transcripts / f"{session}.jsonl"
    with path.open("a") as file:
        file.writelines(json.dumps(message) + "\n" for message in messages)
    return _aged(path, 30)


def add_stray_history(home):
    """A session with copies in a store that was set aside, and further turns of `big`."""
    former = new_home(home.folder / "former")
    add_session(former, "lost", talk(12), copies=3)
    former.store.rename(home.folder / "state.db.malformed-backup-1")
    former.folder.rmdir()
    divert(home, "big", talk(6, 99, 1.9e9))
