import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from hermes_tui.cli import main
from tests.support.bulk import write_policy
from tests.support.running import ask, output

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(language):
    pattern = re.compile(f"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


def commands(group=main, path=()):
    yield path, group
    for name in group.list_commands(click.Context(group)) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(click.Context(group), name), (*path, name))


def test_every_command_and_option_is_documented():
    text = (ROOT / "docs/commands.md").read_text("utf-8")
    for path, command in commands():
        name = " ".join(path).removeprefix("sessions ")
        assert re.search(f"`(sessions )?{name}", text), name
        options = [name for parameter in command.params for name in parameter.opts]
        for option in options:
            if option.startswith("--"):
                is_documented = f"`{option}`" in text or f"`{option} " in text
                assert is_documented, option


def test_every_command_takes_json():
    leaves = [
        command
        for _, command in commands()
        if not isinstance(command, click.Group) and not command.hidden
    ]
    assert all(
        any("--json" in parameter.opts for parameter in command.params) for command in leaves
    )


@pytest.mark.parametrize(
    "block", [block for block in blocks("sh") if re.search(r"^hermes-tui \w", block, re.MULTILINE)]
)
def test_the_shell_examples_run(block, demo, monkeypatch):
    monkeypatch.chdir(demo.folder)
    largest = ask(demo, "sessions", "list")[0]["id"]
    for line in block.replace("$ID", largest).splitlines():
        assert output(demo, *shlex.split(line, comments=True)[1:])


def test_the_example_policy_runs(demo):
    (policy,) = blocks("yaml")
    write_policy(demo, policy)
    assert ask(demo, "upkeep")["rows"]


@pytest.mark.parametrize("block", blocks("python"))
def test_the_python_examples_run(block, tmp_path):
    assert subprocess.run([sys.executable, "-c", block], cwd=tmp_path).returncode == 0


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or anchor in anchors_of(path)
