"""The top-level command, and the options that name a store."""

import gc
import io
import sys
from itertools import takewhile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from hermes_tui import __version__
from hermes_tui.errors import HermesTuiError, os_failure
from hermes_tui.jobs import registry
from hermes_tui.text import printable

EXAMPLES = """\b
Examples:
  hermes-tui                               browse your store
  hermes-tui demo                          browse a synthetic one
  hermes-tui diagnose                      see where the space went
  hermes-tui sessions reclaim --dry-run    preview removing the copies
  hermes-tui -p work sessions list --json
  hermes-tui config set compression.proactive_prune_tokens 48k
"""


# Besides the jobs of the registry.
_COMMANDS = {
    "check": "check:check",
    "completion": "start:completion",
    "config": "config:config",
    "demo": "start:demo",
    "diagnose": "diagnose:diagnose",
    "tune": "config:tune",
    "undo": "undo:undo",
    "files list": "files:list_files",
    "sessions cold": "retention:cold",
    "sessions export": "reading:export",
    "sessions list": "reading:list_sessions",
    "sessions prune": "retention:no_such_prune",
    "sessions read": "conversation:read",
    "sessions resume": "conversation:resume",
    "sessions recover": "undo:recover",
    "sessions retention": "retention:retention",
    "sessions search": "reading:search",
    "sessions show": "show:show",
    "sessions stats": "reading:stats",
}
_GROUPS = {
    "sessions": "Read, search, export and maintain sessions.",
    "files": "See and clean the rest of the home.",
}


class _LazyGroup(click.Group):
    """Imports a command only when it is asked for, to keep start-up short."""

    prefix = ""

    def list_commands(self, ctx: click.Context) -> list[str]:
        paths = (
            path
            for path in (*_GROUPS, *_COMMANDS, *registry.COMMANDS)
            if path.startswith(self.prefix)
        )
        return sorted(name for path in paths if " " not in (name := path.removeprefix(self.prefix)))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        path = self.prefix + cmd_name
        if cmd_name not in self.list_commands(ctx):
            return None
        if path in _GROUPS:
            group = _LazyGroup(cmd_name, help=_GROUPS[path])
            group.prefix = f"{path} "
            return group
        if path in _COMMANDS:
            command: click.Command = resolve_name(f"hermes_tui.cli.{_COMMANDS[path]}")
            return command
        from hermes_tui.cli.job_command import command_for

        return command_for(cmd_name, registry.job_for(path))


class _Root(_LazyGroup):
    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in takewhile(lambda word: word != "--", ctx.args)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (HermesTuiError, OSError, click.UsageError) as error:
            expected = os_failure(error) if isinstance(error, OSError) else error
            if wants_json and not getattr(expected, "is_in_json", False):
                from hermes_tui.cli.output import emit_json, error_json

                emit_json(error_json(expected))
            if isinstance(error, click.UsageError):
                raise
            raise click.ClickException(printable(str(expected))) from error


@click.group(
    cls=_Root,
    invoke_without_command=True,
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--home",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Use exactly this Hermes home.",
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
    sys.setswitchinterval(
        0.001
    )  # a key press, or a connection between two statements, waits this long for the GIL
