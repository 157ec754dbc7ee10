"""What we hand to Hermes's own command, and the labels that it must see."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from hermes_tui.diagnosis import setup
from hermes_tui.jobs.upkeep import log
from hermes_tui.jobs.upkeep.cron import scheduled_jobs
from tests.interop.hermes import command, each_release, release_of
from tests.support.building import sql
from tests.support.running import ask


@pytest.fixture
def on_path(python, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}")


@each_release(since=(0, 19))
def test_hermess_cron_runs_the_scheduled_upkeep(python, written, on_path):
    for _ in range(2):
        ask(written, "upkeep", "--schedule", "daily")
    (job_id,) = scheduled_jobs(written)
    command(python, written, "cron", "run", job_id)
    last_run = log.entries(written)[0]
    assert (last_run.failed, last_run.freed > 0) == (False, True)
    ask(written, "upkeep", "--schedule", "off")
    assert "hermes-tui" not in command(python, written, "cron", "list").stdout


@each_release()
def test_hermes_sees_a_rename_and_a_pin(python, hermes, written):
    can_pin = release_of(python) >= (0, 20)
    ask(written, "sessions", "rename", "plain", "  Our\u200b  title ")
    if can_pin:
        ask(written, "sessions", "pin", "plain")
    with hermes:
        found = hermes.call(
            "get_session_by_title", hermes.call("sanitize_title", "  Our\u200b  title ")
        )
    assert (found["id"], bool(found.get("pinned"))) == ("plain", can_pin)


@each_release()
def test_hermes_accepts_the_arguments_of_a_resume(python, written):
    """In front of a command that needs no model."""
    _, *words = ask(written, "sessions", "resume", "pla", "--print")["argv"]
    assert command(python, written, *words, "sessions", "stats").returncode == 0
    assert command(python, written, "--resumed", *words, "sessions", "stats").returncode != 0


@each_release(since=(0, 21, 5))
def test_the_remedy_for_a_risky_journal_works(python, written, on_path, monkeypatch):
    sql(written, "PRAGMA journal_mode = WAL")
    monkeypatch.setattr(setup, "shared_file_system", lambda _: "nfs4")
    (problem,) = ask(written, "check")["problems"]
    for line in re.findall("`(.*?)`", problem["remedy"]):
        subprocess.run(line, shell=True, check=True, stdin=subprocess.DEVNULL)
    assert sql(written, "PRAGMA journal_mode") == [("delete",)]
    assert ask(written, "check")["problems"] == []
