"""A key means one thing, on every screen and in every dialog."""

import pkgutil
from importlib import import_module

from textual.binding import Binding

import hermes_tui.ui
from hermes_tui.ui.dialogs.base import Dialog
from hermes_tui.ui.keys import ACTIONS

MOVING = {
    *("up", "down", "left", "right", "pageup", "pagedown", "home", "end", "ctrl+d", "ctrl+u"),
    *("h", "j", "k", "l", "G", "enter", "escape", *"12345"),
}
SAME_AS = {"f1": "question_mark", "f5": "R"}
ANSWERS = {"y": "yes", "n": "close", "q": "close"}  # in a dialog


def all_bindings():
    for found in pkgutil.walk_packages(hermes_tui.ui.__path__, "hermes_tui.ui."):
        for owner in vars(import_module(found.name)).values():
            if isinstance(owner, type) and owner.__module__ == found.name:
                for binding in Binding.make_bindings(vars(owner).get("BINDINGS", [])):
                    action = binding.action.removeprefix("app.").partition("(")[0]
                    yield owner, SAME_AS.get(binding.key, binding.key), action


def test_every_key_is_bound_to_the_one_action_that_it_means():
    wrong = [
        f"{owner.__name__} binds {key} to {action}"
        for owner, key, action in all_bindings()
        if key not in MOVING
        and action != ACTIONS.get(key)
        and not (issubclass(owner, Dialog) and action == ANSWERS.get(key))
    ]
    assert wrong == []


def test_every_key_in_the_table_is_bound_somewhere():
    assert ACTIONS.keys() - {key for _, key, _ in all_bindings()} == set()
