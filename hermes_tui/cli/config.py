"""config get, config set and tune."""

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import Count, json_option, workspace
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for, warn
from hermes_tui.errors import InputError
from hermes_tui.home import settings
from hermes_tui.progress import Progress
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


def _as_json(setting: settings.Setting) -> dict[str, object]:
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
    found = [loaded.get(name) for name in (settings.DEFAULTS if key is None else [key])]
    for setting in found:
        if setting.warning:
            warn(setting.warning)
    if as_json:
        emit_json(_as_json(found[0]) if key else [*map(_as_json, found)])
    elif key:
        say(settings.spelled(found[0].value))
        if found[0].source not in (settings.DEFAULT, settings.OWN_FILE):
            say(f"From {found[0].source}.", err=True)
    else:
        table([(s.key, settings.spelled(s.value), s.source) for s in found], "<><")


@config.command(
    "set", context_settings={"ignore_unknown_options": True}
)  # so that -5 is refused as a value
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
    if as_json:
        emit_json(
            _as_json(setting)
            | {"dry_run": dry_run, "changed": edit.before != edit.after, "diff": edit.diff()}
        )
    else:
        outcome = "Not saved: this is a dry run." if dry_run else f"Saved {edit.path}."
        say(
            "\n".join([*edit.diff(), outcome])
            if edit.diff()
            else f"{key} is already {settings.spelled(parsed)}."
        )
    if setting.warning:
        warn(setting.warning)
    if key == settings.TRIGGER and parsed:
        warn(settings.COPIES_WARNING)
    if key == settings.AUTO_PRUNE and parsed:
        warn(
            "Hermes will delete old sessions with no undo. `hermes-tui sessions retention` shows which."
        )


@click.command()
@click.argument("names", metavar="[ID...]", nargs=-1, shell_complete=complete.session_ids)
@click.option("--trigger", type=Count(), help="Try this trigger in place of the configured one.")
@click.option("--min-result-chars", type=Count(), help="Try this in place of the configured value.")
@click.option(
    "--min-reclaim-tokens", type=Count(), help="Try this in place of the configured value."
)
@json_option
def tune(names: tuple[str, ...], as_json: bool, **tried: int | None) -> None:
    """Replay your sessions under a range of prune triggers, and recommend one.

    Without ids, the eight longest sessions are replayed. Nothing is saved.
    """
    from hermes_tui import tuning
    from hermes_tui.context.thresholds import Thresholds

    opened, progress = workspace(), Progress()
    loaded = wait_for(opened.config())
    configured = loaded.number(settings.TRIGGER)
    sample = wait_for(tuning.Sample.load(opened.store, progress, names), progress)
    result = tuning.what_if(sample, Thresholds.from_config(loaded, **tried), also=configured)
    if as_json:
        rows = [
            {"trigger": o.settings.trigger, "current": o.settings.trigger == configured}
            | {name: value for name, value in vars(o).items() if name != "settings"}
            for o in result.outcomes
        ]
        emit_json({
            "estimated": True,
            "sessions": [session.id for session in sample.sessions],
            "candidates": rows,
            "recommended": {"trigger": result.recommended.settings.trigger, "reason": result.reason},
        })  # fmt: skip
        return
    say(f"{sample}:")
    table([(session.id, session.label) for session in sample.sessions], "<<", indent="  ")
    say()
    marked = [(*tuning.cells(o), result.mark(o, configured)) for o in result.outcomes]
    table([(*tuning.HEADINGS, ""), *marked], ">>>>>><")
    say()
    paragraph(tuning.LEGEND)
    paragraph(result.reason)
    if (best := result.recommended.settings.trigger) != configured and sample.has_prune:
        say(f"To save it: hermes-tui config set {settings.TRIGGER} {best}")
    if warning := loaded.get(settings.TRIGGER).warning:
        warn(warning)
    if (best or configured) and sample.has_prune:
        warn(settings.COPIES_WARNING)
