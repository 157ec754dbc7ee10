"""Show the diff of a config change, and save it on a yes."""

from collections.abc import Callable, Mapping

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.config import Config, Edit
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.dialogs.base import Confirm
from hermes_tui.ui.theme import Piece, content


def edit_for(config: Config, values: Mapping[str, bool | int]) -> Edit:
    """A value that Hermes already uses is left out, so that a default is not written down for nothing."""
    return config.edit(
        {
            k: value
            for k, value in values.items()
            if (now := config.get(k)).value != value or now.warning
        }
    )


def diff_pieces(edit: Edit) -> list[Piece]:
    return [
        (f"\n{line.expandtabs()}", "good" if line.startswith("+") else "error")
        for line in edit.diff()
    ]


def confirm_and_save(
    app: BaseApp,
    config: Config,
    values: Mapping[str, bool | int],
    warning: str,
    then: Callable[[], None] = lambda: None,
) -> None:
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

    try:
        app.workspace.check_writable()
        edit = edit_for(config, values)
    except HermesTuiError as error:
        app.complain(error)
        return
    if edit.diff():
        text = content(
            (str(edit.path), "muted"),
            *diff_pieces(edit),
            (f"\n\n{warning}" if warning else "", "warning"),
        )
        app.push_screen(Confirm("Save", text, "Save this change?"), answered)
    else:
        app.say("Nothing has changed.")
