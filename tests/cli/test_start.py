"""Installing, starting and completing."""

import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import click
import pytest
from hatchling.build import build_wheel

from hermes_tui import __version__
from hermes_tui.cli import main, start
from hermes_tui.cli.overview import TASKS
from hermes_tui.ui.app import HermesApp
from tests.support import oracle
from tests.support.running import ask, invoke, refusal


def test_a_command_does_not_load_textual(home):
    probe = (
        "import sys; from hermes_tui.cli import main; main(standalone_mode=False); "
        "sys.exit('textual' in sys.modules)"
    )
    command = [sys.executable, "-c", probe, "--home", home.folder, "diagnose"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_wheel_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        packed = set(wheel.namelist())
    assert {
        path.as_posix() for path in Path("hermes_tui").rglob("*.*") if path.suffix != ".pyc"
    } < packed


def test_the_version():
    assert __version__ in invoke("--version").stdout


def test_the_help_names_every_command_on_one_screen():
    text = invoke("--help").stdout
    assert len(text.splitlines()) < 24
    assert max(map(len, text.splitlines())) < 80
    for name in set(main.list_commands(click.Context(main))) - {"sessions"}:
        assert re.search(rf" {name}[ ,\n]", text), name
    assert invoke("sessions", "--help").stdout == text


def test_the_help_names_only_commands_that_exist():
    for task in TASKS:
        for name in (*task.everyday, *task.single_steps.split(", ")):
            assert invoke(*name.split(), "--help").exit_code == 0


def test_the_word_sessions_may_be_left_out(home):
    for words in (["list"], ["search", "invoice"], ["reclaim", "--dry-run"]):
        assert ask(home, *words) == ask(home, "sessions", *words)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("serach", "search"), ("sessions reclame", "reclaim"), ("files claen", "clean")],
)
def test_a_mistyped_command_gets_a_suggestion(home, typed, meant):
    assert f"'{meant}'" in refusal(home, *typed.split(), code=2)


def test_an_option_of_the_program_after_the_command_is_sent_to_its_place(home):
    assert "--read-only goes before the command" in refusal(home, "list", "--read-only", code=2)


def test_with_no_store_the_demo_opens_and_says_so(monkeypatch):
    seen = []
    monkeypatch.setattr(start, "_require_terminal", lambda: None)
    monkeypatch.setattr(
        HermesApp,
        "run",
        lambda app: seen.append((app._demo_notice, app.workspace.home.store.exists())),
    )
    assert invoke().exit_code == 0
    ((notice, has_store),) = seen
    assert has_store
    assert "No Hermes store was found" in notice


def test_the_browser_needs_a_terminal(home):
    assert "needs a terminal" in refusal(home)


def test_the_demo_has_a_bit_of_everything(demo):
    rows = oracle.table(demo)
    assert {oracle.state(row) for row in rows} == {"live", "archived", "withdrawn"}
    assert len(oracle.redundant(demo)) > len(rows) / 3
    assert any("data:image/png" in row["content"] for row in rows)
    assert "cron" in {row["source"] for row in oracle.table(demo, "sessions")}


def test_the_demo_is_never_written_over_a_home(home):
    before = home.store.read_bytes()
    assert "already exists" in refusal(home, "demo", home.folder)
    assert home.store.read_bytes() == before


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("sess", "sessions"),
        ("sessions recl", "reclaim"),
        ("prune mi", "middle"),
        ("config get sessions.ret", "retention_days"),
    ],
)
def test_completion(home, typed, completed):
    assert (
        "_HERMES_TUI_COMPLETE"
        in json.loads(invoke("completion", "bash", "--json").stdout)["script"]
    )
    words = ["hermes-tui", "--home", str(home.folder), *typed.split()]
    asked = {
        "_HERMES_TUI_COMPLETE": "bash_complete",
        "COMP_WORDS": shlex.join(words),
        "COMP_CWORD": str(len(words) - 1),
    }
    (line,) = invoke(env=asked, prog_name="hermes-tui").stdout.split()
    assert line.endswith(completed)
