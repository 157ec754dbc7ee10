"""config get and config set."""

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.output import emit_json, say, table, wait_for, warn
from hermes_tui.context.thresholds import cautions
from hermes_tui.errors import InputError
from hermes_tui.home import settings
from hermes_tui.home.settings import Setting
from hermes_tui.workspace import Workspace


@click.group()
def config() -> None:
    """Read and change Hermes's compression.* and sessions.* settings."""


def _existing_home() -> Workspace:
    opened = workspace()
    if not opened.home.folder.is_dir():
        raise InputError(
            f"There is no Hermes home at {opened.home.folder}.", "Name one with --home or -p."
        )
    return opened


def _as_json(setting: Setting) -> dict[str, object]:
    return {
        "key": setting.key,
        "value": setting.value,
        "is_set": setting.is_set,
        "source": setting.source,
        "warning": setting.warning or None,
    }


@config.command("get")
@click.argument("key", required=False, shell_complete=complete.config_keys)
@json_option
def get_value(key: str | None, as_json: bool) -> None:
    """Print the value that Hermes will really use; without KEY, all known keys."""
    loaded = wait_for(_existing_home().config())
    if key is None:
        _print_all([loaded.get(name) for name in settings.DEFAULTS], as_json)
    else:
        _print_one(loaded.get(key), as_json)


def _print_all(known: list[Setting], as_json: bool) -> None:
    for setting in known:
        if setting.warning:
            warn(setting.warning)
    if as_json:
        emit_json([_as_json(setting) for setting in known])
    else:
        table([(each.key, settings.spelled(each.value), each.source) for each in known], "<><")


def _print_one(setting: Setting, as_json: bool) -> None:
    if setting.warning:
        warn(setting.warning)
    if as_json:
        emit_json(_as_json(setting))
        return
    say(settings.spelled(setting.value))
    if setting.source not in (settings.DEFAULT, settings.OWN_FILE):
        say(f"From {setting.source}.", err=True)


# Unknown options are let through, so that -5 is refused as a value and not as an option.
@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key", shell_complete=complete.config_keys)
@click.argument("value")
@click.option("--dry-run", is_flag=True, help="Show the change without saving it.")
@json_option
def set_value(key: str, value: str, dry_run: bool, as_json: bool) -> None:
    """Change one value in config.yaml, and no other byte. 48k is saved as 48000."""
    opened = _existing_home()
    loaded = wait_for(opened.config())
    parsed = loaded.parse(key, value)
    edit = loaded.edit({key: parsed})
    if not dry_run:
        opened.save(edit)

    setting = settings.as_hermes_reads(key, parsed)
    diff = edit.diff()
    if as_json:
        outcome = {"dry_run": dry_run, "changed": edit.before != edit.after, "diff": diff}
        emit_json(_as_json(setting) | outcome)
    elif diff:
        say("\n".join(diff))
        say("Not saved: this is a dry run." if dry_run else f"Saved {edit.path}.")
    else:
        say(f"{key} is already {settings.spelled(parsed)}.")

    if setting.warning:
        warn(setting.warning)
    if key == settings.TRIGGER and parsed:
        for caution in wait_for(cautions(opened, loaded)):
            warn(caution)
    if key == settings.AUTO_PRUNE and parsed:
        warn("Hermes will delete old sessions with no undo. `hermes-tui retention` shows which.")
