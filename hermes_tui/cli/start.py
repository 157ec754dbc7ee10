"""Open the browser or the demo, and set up the shell."""

import gc
import sys
import tempfile
from pathlib import Path

import click

from hermes_tui.cli.invocation import json_option, names_a_store, workspace
from hermes_tui.cli.output import emit_json, say, wait_for
from hermes_tui.errors import RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import restore_points
from hermes_tui.home.shell import command_line
from hermes_tui.memory import keep_heap_small
from hermes_tui.progress import Progress
from hermes_tui.workspace import Workspace


def browse() -> None:
    keep_heap_small()
    opened = workspace()
    store = opened.home.store
    is_lost = not store.exists() and bool(restore_points(opened.home))
    if not store.exists() and not is_lost and not names_a_store():
        _open_demo(f"No Hermes store was found at {store}, so this is a synthetic demo.")
        return
    has_something_to_show = store.is_file() or is_lost
    if not has_something_to_show or not sys.stdout.isatty():
        wait_for(opened.store.features())  # raises the error that says what is wrong with the store
    _run_app(opened)


def _require_terminal() -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise RefusedError(
            "The browser needs a terminal.",
            "Try `hermes-tui list` or `hermes-tui --help`.",
        )


def _run_app(opened: Workspace, demo_notice: str = "") -> None:
    gc.disable()  # starting leaves no garbage to look for; the app's `on_ready` ends this
    try:
        _require_terminal()
        from hermes_tui.ui.app import HermesApp

        app = HermesApp(opened, demo_notice)
        app.run()
    finally:
        gc.enable()
    sys.exit(app.return_code)


def _build(folder: Path) -> Home:
    from hermes_tui.demo.build import build_demo

    return wait_for(build_demo(folder), Progress("Writing a synthetic home"))


def _open_demo(notice: str) -> None:
    _require_terminal()
    read_only = click.get_current_context().find_root().params["read_only"]
    with tempfile.TemporaryDirectory(prefix="hermes-demo-") as folder:
        _run_app(Workspace(_build(Path(folder)), read_only), notice)


@click.command()
@click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path, file_okay=False)
)
@json_option
def demo(folder: Path | None, as_json: bool) -> None:
    """Open a throwaway synthetic home; with DIR, only write one there."""
    if folder is None and as_json:
        raise click.UsageError("--json needs a DIR to write the demo to.")
    if folder is None:
        _open_demo("This is a synthetic demo. Try anything: it is thrown away when you quit.")
        return
    home = _build(folder)
    if as_json:
        emit_json({"home": home.folder, "file_bytes": home.store.stat().st_size})
    else:
        command = command_line("hermes-tui", "--home", home.folder)
        say(f"Wrote a synthetic home. Open it with: {command}")


@click.command(epilog='\b\nExample, for ~/.bashrc:\n  eval "$(hermes-tui completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@json_option
def completion(shell: str, as_json: bool) -> None:
    """Print the completion script for a shell."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    main = click.get_current_context().find_root().command
    script = completer(main, {}, "hermes-tui", "_HERMES_TUI_COMPLETE").source()
    if as_json:
        emit_json({"shell": shell, "script": script})
    else:
        click.echo(script)
