"""The tune command."""

from dataclasses import asdict

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import Count, json_option, workspace
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for, warn
from hermes_tui.context.replay import Outcome
from hermes_tui.context.thresholds import CONFIG_KEYS, Thresholds, cautions
from hermes_tui.home import settings
from hermes_tui.progress import Progress
from hermes_tui.tuning import words
from hermes_tui.tuning.sample import Sample
from hermes_tui.tuning.tuner import Tuner


@click.command()
@click.argument("names", metavar="[ID...]", nargs=-1, shell_complete=complete.session_ids)
@click.option("--trigger", type=Count(), help="Try this trigger too.")
@click.option("--min-result-chars", type=Count(), help="Use this minimum result throughout.")
@click.option("--min-reclaim-tokens", type=Count(), help="Use this minimum gain throughout.")
@json_option
def tune(names: tuple[str, ...], as_json: bool, **given: int | None) -> None:
    """Replay your sessions under a range of prune settings, and recommend one.

    Without ids, the eight longest sessions are replayed. Nothing is saved.
    """
    opened = workspace()
    progress = Progress()
    config = wait_for(opened.config())
    sample = wait_for(Sample.load(opened.home.folder, opened.store, progress, names), progress)
    tried = Thresholds.from_config(config, **given)
    kept = {
        name: getattr(tried, name)
        for name in ("min_result_chars", "min_reclaim_tokens")
        if given[name] is not None
    }
    tuner = Tuner(sample, Thresholds.from_config(config), **kept)
    if as_json:
        emit_json(_as_json(tuner, tried))
        return
    _print(tuner, tried)
    trigger_warning = config.get(settings.TRIGGER).warning
    if trigger_warning:
        warn(trigger_warning)
    if sample.has_prune and (tuner.best.thresholds.trigger or tuner.saved.trigger):
        for caution in wait_for(cautions(opened, config)):
            warn(caution)


def _print(tuner: Tuner, tried: Thresholds) -> None:
    sessions = [conversation.session for conversation in tuner.sample.conversations]
    say(words.sample_sentence(tuner))
    table([(session.id, session.label) for session in sessions], "<<", indent="  ")
    say()
    rows: list[tuple[str, ...]] = [(*words.HEADINGS, "")]
    for outcome in tuner.table(tried):
        rows.append((*words.cells(tuner, outcome), words.mark(tuner, outcome, tried)))
    table(rows, ">>>>>><")
    footnote = words.footnote(tuner, tried)
    if footnote:
        say(footnote)
    say()
    paragraph(words.accuracy(tuner))
    paragraph(words.recommendation(tuner))
    if not tuner.sample.has_prune or tuner.best is tuner.now:
        return
    say("To save it:")
    saved = asdict(tuner.saved)
    for name, value in asdict(tuner.best.thresholds).items():
        if value != saved[name]:
            say(f"  hermes-tui config set {CONFIG_KEYS[name]} {value}")


def _as_json(tuner: Tuner, tried: Thresholds) -> dict[str, object]:
    best = tuner.best
    return {
        "estimated": True,
        "sessions": [conversation.session.id for conversation in tuner.sample.conversations],
        "replay_error": tuner.error_of(tuner.now),
        "candidates": [_outcome_json(tuner, outcome) for outcome in tuner.by_trigger(tried)],
        "recommended": _outcome_json(tuner, best) | {"reason": words.recommendation(tuner)},
    }


def _outcome_json(tuner: Tuner, outcome: Outcome) -> dict[str, object]:
    thresholds = outcome.thresholds
    return {
        "trigger": thresholds.trigger,
        "min_result_chars": thresholds.min_result_chars,
        "min_reclaim_tokens": thresholds.min_reclaim_tokens,
        "current": thresholds.trigger == tuner.saved.trigger,
        "prunes": outcome.prunes,
        "refetches": outcome.refetches,
        "peak_tokens": outcome.peak_tokens,
        "tokens_sent": outcome.tokens_sent,
        "tokens_uncached": outcome.tokens_uncached,
        "input_cost": outcome.dollars or None,
        "disk_bytes": words.disk_bytes(tuner, outcome),
        "old_path_bytes": outcome.old_path_bytes,
        "in_place_bytes": outcome.in_place_bytes,
    }
