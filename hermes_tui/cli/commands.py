"""Find a command by its name. It is imported only then, to keep start-up short."""

from pkgutil import resolve_name

import click

from hermes_tui.cli.overview import overview
from hermes_tui.jobs import registry

# The commands that are no jobs. Those are in the registry.
_COMMANDS = {
    "check": "check:check",
    "completion": "start:completion",
    "config": "config:config",
    "context": "context:context",
    "demo": "start:demo",
    "diagnose": "diagnose:diagnose",
    "growth": "growth:growth",
    "redact": "redact:redact",
    "tune": "tune:tune",
    "undo": "undo:undo",
    "files list": "files:list_files",
    "sessions cold": "cold:cold",
    "sessions export": "export:export",
    "sessions list": "listing:list_sessions",
    "sessions prune": "retention:no_such_prune",
    "sessions read": "conversation:read",
    "sessions resume": "conversation:resume",
    "sessions recover": "undo:recover",
    "sessions retention": "retention:retention",
    "sessions search": "search:search",
    "sessions show": "show:show",
    "sessions stats": "listing:stats",
}
_PATHS = (*_COMMANDS, *registry.COMMANDS)


def _load(path: str) -> click.Command:
    if path in _COMMANDS:
        command: click.Command = resolve_name(f"hermes_tui.cli.{_COMMANDS[path]}")
        return command
    from hermes_tui.cli.job_command import command_for

    return command_for(path.split()[-1], registry.job_for(path))


def _paths_in(group: str) -> dict[str, str]:
    """By the last word of each. The group of the top level is ""."""
    paths = {}
    for path in _PATHS:
        first_word, _, name = path.rpartition(" ")
        if first_word == group:
            paths[name] = path
    return paths


class _LazyGroup(click.Group):
    paths: dict[str, str]  # of its commands, by name

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *self.paths])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.paths:
            return _load(self.paths[cmd_name])
        return self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            # Click suggests only among the commands that it has loaded.
            names = self.list_commands(ctx)
            raise click.NoSuchCommand(error.command_name, possibilities=names, ctx=ctx) from None


class _Files(_LazyGroup):
    paths = _paths_in("files")


class _Sessions(_LazyGroup):
    """`sessions list` is `list`. The word is Hermes's own, and earlier releases needed it."""

    paths = _paths_in("") | _paths_in("sessions")

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(overview())


class TopLevel(_LazyGroup):
    paths = _paths_in("sessions") | _paths_in("")

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(overview())


GROUPS = [_Sessions("sessions"), _Files("files", help="See and clean the rest of the home.")]
