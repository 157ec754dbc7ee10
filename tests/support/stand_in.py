"""A stand-in for the `hermes` command, with a gateway that holds the store and a cron list.

Files in the home steer it: `fails-VERB` makes that verb fail, `parks` makes a stop leave the store
open, `interrupts` presses Ctrl+C during a stop, and `older` makes it a release without
`gateway ensure`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# Only on Linux does `gateway start` need a service manager, which this gateway lacks.
START = "ensure" if sys.platform == "linux" else "start"
_HOLD = """import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1])
db.execute("SELECT 1 FROM sessions").fetchall()
print(flush=True)
time.sleep(900)"""


def install(folder, monkeypatch):
    program = folder / "bin" / "hermes"
    program.parent.mkdir(exist_ok=True)
    if sys.platform == "win32":
        program.with_suffix(".cmd").write_text(f'@"{sys.executable}" -I "{__file__}" %*\n')
    else:
        program.write_text(f"#!{sys.executable}\n{Path(__file__).read_text()}")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")


def calls(home):
    """The words of each call, and the size of the store at that moment."""
    log = home.folder / "calls"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def verbs(home):
    return [words[3] for words, _ in calls(home)]


@contextmanager
def gateway(home):
    _start(home.folder)
    try:
        yield
    finally:
        _stop(home.folder)


def _start(folder):
    if not (folder / "gateway.pid").exists():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, "-c", _HOLD, folder / "state.db"], **pipes)
        with process.stdout:
            process.stdout.readline()
        (folder / "gateway.pid").write_text(json.dumps({"pid": process.pid}))


def _stop(folder):
    with suppress(OSError):  # it is not running
        os.kill(json.loads((folder / "gateway.pid").read_text())["pid"], signal.SIGTERM)
    (folder / "gateway.pid").unlink(missing_ok=True)


def _cron(folder, verb, words):
    path = folder / "cron" / "jobs.json"
    jobs = json.loads(path.read_text())["jobs"] if path.exists() else []
    if verb == "create":
        jobs.append({"id": str(time.time_ns()), "script": words[words.index("--script") + 1]})
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"jobs": [job for job in jobs if job["id"] != words[-1]]}))


def _main(words):
    root, profile, command, verb = Path(os.environ["HERMES_HOME"]), *words[1:4]
    folder = root if profile == "default" else root / "profiles" / profile
    if "--help" in words:
        sys.exit(2 if (folder / "older").exists() else 0)
    with (folder / "calls").open("a") as log:
        print(json.dumps([words, (folder / "state.db").stat().st_size]), file=log)
    if (folder / f"fails-{verb}").exists():
        sys.exit(f"could not {verb}")
    if verb == "stop" and (folder / "interrupts").exists():
        os.killpg(os.getppid(), signal.SIGINT)  # a terminal signals the caller's whole group
    if command == "cron":
        _cron(folder, verb, words)
    elif verb in ("start", "ensure"):
        _start(folder)
    elif verb == "stop" and not (folder / "parks").exists():
        _stop(folder)


if __name__ == "__main__":
    _main(sys.argv[1:])
