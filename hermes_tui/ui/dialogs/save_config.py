"""Show the diff of a config change, and save it on a yes."""

from collections.abc import Callable, Mapping

from textual.content import Content

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.config import Config, Edit
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.dialogs.base import Confirm
from hermes_tui.ui.theme import content


def edit_for(config: Config, values: Mapping[str, bool | int]) -> Edit:
    """A value that Hermes already uses is left out, so that no default is written for nothing."""
    changed = {}
    for key, value in values.items():
        current = config.get(key)
        if current.value != value or current.warning:
            changed[key] = value
    return config.edit(changed)


def confirm_and_save(
    app: BaseApp,
    config: Config,
    values: Mapping[str, bool | int],
    warning: str,
    then: Callable[[], None] = lambda: None,
) -> None:
    try:
        app.workspace.check_writable()
        edit = edit_for(config, values)
    except HermesTuiError as error:
        app.complain(error)
        return
    if not edit.diff():
        app.say("Nothing has changed.")
        return

    def answered(yes: bool | None) -> None:
        if not yes:
            return
        try:
            app.workspace.save(edit)
        except HermesTuiError as error:
            app.complain(error)
        else:
            app.say("Saved config.yaml.")
        app.call_later(then)
        app.reload(afresh=False)

    app.push_screen(Confirm("Save", _preview(edit, warning), "Save this change?"), answered)


def _preview(edit: Edit, warning: str) -> Content:
    pieces = [(str(edit.path), "muted")]
    for line in edit.diff():
        tone = "good" if line.startswith("+") else "error"
        pieces.append((f"\n{line.expandtabs()}", tone))
    if warning:
        pieces.append((f"\n\n{warning}", "warning"))
    return content(*pieces)
