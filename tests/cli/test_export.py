"""The export command."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.building import add_session, tool_round, user, writing
from tests.support.running import ask, job, output, refusal
from tests.support.shapes import RELEASES, reshape


@pytest.mark.parametrize("release", RELEASES[:-1])
def test_an_export_has_no_copies_and_pruned_results_in_full(empty, release):
    full = "a ``` fence and " + "zebra " * 2000
    rows = [
        user("Q"),
        *tool_round("old", full),
        *tool_round("new", full + "!"),
        *(user(str(n)) for n in range(22)),
    ]
    add_session(empty, "s", rows, copies=1)
    with writing(empty) as writer:
        live = writer.live("s")
        writer.compact(
            "s", [*live[:2], live[2] | {"content": "[terminal] (12,016 chars)"}, *live[3:]]
        )
    reshape(empty.store, release)
    assert job(empty, "prune", "s", "--min-reclaim-tokens", "0")["rows"] == 1
    lines = output(empty, "sessions", "export", "s", "--format", "jsonl").splitlines()
    assert [json.loads(line)["content"] for line in lines] == [row["content"] for row in rows]
    assert output(empty, "sessions", "export", "s").count(f"````\n{full}") == 2


def test_an_export_never_overwrites(home, tmp_path):
    path = tmp_path / "out.jsonl"
    assert (
        ask(home, "sessions", "export", "fresh", "-o", path)["messages"]
        == len(path.read_text().splitlines())
        == 29
    )
    assert "already exists" in refusal(home, "sessions", "export", "big", "-o", path)
    assert len(path.read_text().splitlines()) == 29


def test_a_file_named_json_holds_json(home, tmp_path):
    path = tmp_path / "out.json"
    assert ask(home, "export", "fresh", "-o", path)["format"] == "json"
    lines = output(home, "export", "fresh", "--format", "jsonl").splitlines()
    assert json.loads(path.read_text()) == [json.loads(line) for line in lines]


def test_tool_output_can_be_left_out(empty):
    add_session(empty, "s", [user("Q"), *tool_round("c", "zebra", command="make test")])
    text = output(empty, "export", "s", "--no-tool-output")
    assert "make test" in text
    assert "zebra" not in text


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_a_pipe_gets_utf8_whatever_the_locale(empty, encoding):
    add_session(empty, "s", [user("数据库 🚀 é")])
    command = [sys.executable, "-m", "hermes_tui", "--home", empty.folder, "export", "s"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert "数据库 🚀 é" in printed.decode("utf-8")
