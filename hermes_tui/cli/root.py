"""The top-level command, and the options that name a store."""

import gc
import io
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from hermes_tui import __version__
from hermes_tui.errors import HermesTuiError, os_failure
from hermes_tui.home.locate import Home, find_home
from hermes_tui.text import printable
from hermes_tui.workspace import Workspace

EXAMPLES = """\b
Examples:
  hermes-tui                               browse your store
  hermes-tui demo                          browse a synthetic one
  hermes-tui diagnose                      see where the space went
  hermes-tui sessions reclaim --dry-run    preview removing the copies
  hermes-tui -p work sessions list --json
  hermes-tui config set compression.proactive_prune_tokens 48k
"""


_COMMAND_MODULES = ("config", "diagnose", "jobs", "reading", "retention", "show", "start", "undo")


class _Root(click.Group):
    """The commands register themselves when one is first asked for, so that the browser starts without them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        for name in _COMMAND_MODULES:
            import_module(f"hermes_tui.cli.{name}")
        return super().list_commands(ctx)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands[cmd_name] if cmd_name in self.list_commands(ctx) else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (HermesTuiError, OSError) as error:
            expected = error if isinstance(error, HermesTuiError) else os_failure(error)
            raise click.ClickException(printable(str(expected))) from error


@click.group(
    cls=_Root, invoke_without_command=True, epilog=EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option(
    "--home", type=click.Path(path_type=Path, readable=False), metavar="DIR", help="Use exactly this Hermes home."
)
@click.option("-p", "--profile", metavar="PROFILE", help="Use this Hermes profile.")
@click.option(
    "--db",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Use this store; its folder is the home.",
)
@click.option("--read-only", is_flag=True, help="Refuse every change to the store and the config.")
@click.version_option(__version__, prog_name="hermes-tui")
@click.pass_context
def main(ctx: click.Context, /, **options: Any) -> None:
    """See where the space in Hermes Agent's session store went, and get it back.

    With no command, opens the browser.
    """
    if sum(options[name] is not None for name in ("home", "profile", "db")) > 1:
        raise click.UsageError("Use only one of --home, --profile and --db.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    tune_interpreter()
    if ctx.invoked_subcommand is None:
        from hermes_tui.cli.start import browse

        browse()


def tune_interpreter() -> None:
    gc.set_threshold(50_000)  # a scan makes millions of short-lived objects, and no cycles
    sys.setswitchinterval(0.001)  # a key press, or a connection between two statements, waits this long for the GIL


@main.group()
def sessions() -> None:
    """Read, search, export and maintain sessions."""


def names_a_store() -> bool:
    options = click.get_current_context().find_root().params
    return any(options.get(name) is not None for name in ("home", "profile", "db"))


def workspace(ctx: click.Context | None = None) -> Workspace:
    options = (ctx or click.get_current_context()).find_root().params
    if options.get("db") is not None:
        home = Home.around(options["db"])
    elif options.get("home") is not None:
        home = Home.at(options["home"])
    else:
        home = find_home(options.get("profile"))
    return Workspace(home, bool(options.get("read_only")))


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
