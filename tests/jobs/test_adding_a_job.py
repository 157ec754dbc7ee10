"""Follow docs/adding-a-job.md."""

import re
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from hermes_tui.cli.commands import TopLevel
from hermes_tui.jobs import registry
from hermes_tui.ui.screens import job_menu
from tests.support.building import sql
from tests.support.running import ask, job

PAGE = (Path(__file__).parents[2] / "docs/adding-a-job.md").read_text("utf-8")


@pytest.fixture
def untitle(monkeypatch):
    module = ModuleType("hermes_tui.jobs.sessions.untitle")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(re.search("```py\n(.*?)```", PAGE, re.DOTALL)[1], vars(module))
    command, place = re.search('registry is `"(.*?)": "(.*?)"`', PAGE).groups()
    monkeypatch.setitem(registry.COMMANDS, command, place)
    monkeypatch.setitem(TopLevel.paths, "untitle", command)  # which is filled on import
    return module.Untitle


def test_the_example_is_a_command(home, untitle):
    assert ask(home, "untitle", "big", "open", "--dry-run")["titles"] == 1
    receipt = job(home, "untitle", "big", "open")
    assert (receipt["titles"], receipt["summary"]) == (1, "Removed 1 title.")
    assert sql(home, "SELECT title FROM sessions WHERE id = 'big'") == [(None,)]


def test_its_line_in_the_palette_names_its_command(untitle):
    said = []
    job_menu._entry(untitle).start(SimpleNamespace(say=said.append))
    assert "hermes-tui sessions untitle" in said[0]
