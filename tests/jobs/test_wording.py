"""Every job's preview is one sentence in the one vocabulary, and in the browser it names keys."""

import re

import pytest

from hermes_tui.ui.advice import with_keys
from tests.support.job_cases import each_case
from tests.support.running import ask

OLD_WORDS = re.compile("redundant|withdrawn|auto-prune|archived session", re.IGNORECASE)
FLAG_OR_COMMAND = re.compile(r"(?<![\w-])--[a-z]|`hermes-tui ")


@each_case()
def test_a_preview_is_one_sentence_without_flags(prepared, case):
    plan = ask(prepared, *case.command, "--dry-run")
    shown = with_keys(" ".join([plan["summary"], *plan["warnings"], *plan["blockers"]]))
    assert not FLAG_OR_COMMAND.search(shown)
    assert not OLD_WORDS.search(" ".join([shown, *plan["notes"]]))
    assert not re.search(r"\. |\n", plan["summary"])


@pytest.mark.parametrize(
    ("advice", "in_the_browser"),
    [
        ("Pass --restart-gateway, or stop Hermes.", "Press H, or stop Hermes."),
        ("If Hermes is stopped, pass --assume-stopped.", "If Hermes is stopped, press H."),
        ("Stop Hermes, then run `hermes-tui repair`.", "Stop Hermes, then press F."),
        ("Run `hermes update`.", "Run `hermes update`."),
    ],
)
def test_advice_names_the_key_where_there_is_one(advice, in_the_browser):
    assert with_keys(advice) == in_the_browser
