"""The commands that we print can be typed as they are."""

import shlex
import sys

import pytest

from hermes_tui.home.shell import command_line
from tests.support.platforms import not_on_windows
from tests.support.running import ask, invoke, job, output


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        ("--home", "--home"),
        (r"C:\Users\jane\hermes", r"C:\Users\jane\hermes"),
        (r"C:\Users\Jane Doe", r"'C:\Users\Jane Doe'"),
        ("it's $5; or \u2019", "'it''s $5; or \u2019\u2019'"),
        ("", "''"),
    ],
)
def test_on_windows_a_word_is_quoted_for_powershell(word, typed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = command_line("hermes", word, variables={"HERMES_HOME": "D:\\h"})
    assert line == f"$env:HERMES_HOME='D:\\h'; hermes {typed}"


@not_on_windows("the command is for PowerShell, which Wine lacks")
@pytest.mark.parametrize("how", ["undo --into", "rescue"])
def test_the_command_that_opens_a_new_home_works_whatever_its_name(how, home, tmp_path):
    folder = tmp_path / "Jane's new home"
    job(home, "delete", "fresh")
    words = ["rescue", folder]
    if how == "undo --into":
        words = ["undo", ask(home, "undo", "--list")[0]["name"], "--into", folder]
    printed = output(home, *words, "--yes")
    (line,) = (line for line in printed.splitlines() if "hermes-tui --home" in line)
    _, _, arguments = line.partition("hermes-tui ")
    assert invoke(*shlex.split(arguments), "stats").exit_code == 0
