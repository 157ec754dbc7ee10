"""Set upkeep up, and see its log."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Static

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.upkeep import log
from hermes_tui.jobs.upkeep.policy import UNDO_AGE, policy_path, read_policy
from hermes_tui.jobs.upkeep.schedule import scheduled_jobs
from hermes_tui.jobs.upkeep.setting_up import SetUpUpkeep
from hermes_tui.ui.dialogs.base import Dialog, Form, Tick, button
from hermes_tui.ui.theme import Cell, content
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_age, format_bytes, format_time

_DAILY = "daily"


class _Rule(NamedTuple):
    label: str
    when_on: str | None  # its value in the policy, where None leaves the key out
    when_off: str | None = None


_RULES = {
    "reclaim": _Rule("Remove copies of messages", None, "false"),
    "slim": _Rule("Move images and reasoning to cold storage", "true"),
    "delete": _Rule("Delete all but the last 20 runs of a scheduled job", "{keep_last: 20}"),
    "files": _Rule("Remove old logs and job output, for good", "{older_than: 30d}"),
    UNDO_AGE: _Rule("Discard old undo files of jobs that lost nothing", "30d"),
}


def upkeep_status(home: Home) -> Cell:
    try:
        read_policy(home)
        how_often, runs = (
            "Daily" if any(scheduled_jobs(home).values()) else "Not scheduled",
            log.entries(home),
        )
    except (HermesTuiError, OSError) as error:
        return [(str(error).replace(str(policy_path(home)), "The policy"), "error")]
    if runs and runs[0].failed:
        return [(f"{how_often}; the last run failed, {format_age(runs[0].time)}", "error")]
    last = next(
        (
            f"; last freed {format_bytes(run.freed)}, {format_age(run.time)}"
            for run in runs
            if run.freed
        ),
        "",
    )
    return [(how_often + last, "muted")]


class UpkeepDialog(Dialog[None]):
    AUTO_FOCUS = "Checkbox"
    BINDINGS = [*Form.BINDINGS, Binding("s,ctrl+s", "save", show=False)]

    def __init__(self) -> None:
        super().__init__("Upkeep")
        self._saved: dict[str, bool] = {}

    def compose_body(self) -> ComposeResult:
        home = self.app.workspace.home
        table = Table(
            [Column("Last runs", 16), Column("Freed", 7, right=True), Column("", 10, share=1)]
        )
        table.empty_text = "None yet."
        try:
            policy = read_policy(home)
            table.show_rows([_cells(run) for run in log.entries(home)])
            self._saved = {_DAILY: any(scheduled_jobs(home).values())} | {
                key: policy.has(key) for key in _RULES
            }
        except (HermesTuiError, OSError) as error:
            yield Static(content((str(error), "error")), classes="text")
        else:
            yield Static(
                "Upkeep checks the store, does what is ticked, and returns the pages.",
                classes="text",
            )
            with Form(classes="form"):
                yield Tick(
                    "Run it every day, through Hermes's cron",
                    self._saved[_DAILY],
                    name=_DAILY,
                    compact=True,
                )
                for key, rule in _RULES.items():
                    is_own_rule = key == "delete" and self._saved[key]
                    label = (
                        "Delete the sessions that the policy names" if is_own_rule else rule.label
                    )
                    yield Tick(label, self._saved[key], name=key, compact=True)
        yield table
        with Horizontal(classes="buttons"):
            yield Static(content(("More options: hermes-tui/upkeep.yaml", "muted")), id="question")
            yield button("esc  Close", "close")
            yield button("s  Save", "save")

    def action_save(self) -> None:
        ticked = {tick.name or "": tick.value for tick in self.query(Tick)}
        changed = {key: is_on for key, is_on in ticked.items() if is_on != self._saved[key]}
        daily = changed.pop(_DAILY, None)
        values = {
            key: _RULES[key].when_on if is_on else _RULES[key].when_off
            for key, is_on in changed.items()
        }
        if self.is_active and self._saved:
            self.action_close()
            self.app.start_job(SetUpUpkeep(values, daily))


def _cells(run: log.Entry) -> list[Cell]:
    freed = format_bytes(run.freed) if run.freed else ""
    return [format_time(run.time), freed, [(run.summary, "error" if run.failed else "muted")]]
