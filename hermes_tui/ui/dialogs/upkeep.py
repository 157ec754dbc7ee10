"""Set upkeep up, and see its log."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.upkeep import log
from hermes_tui.jobs.upkeep.cron import scheduled_jobs
from hermes_tui.jobs.upkeep.policy import UNDO_AGE, policy_path, read_policy
from hermes_tui.jobs.upkeep.setting_up import SetUpUpkeep
from hermes_tui.jobs.upkeep.watching import upkeep_trouble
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
        is_scheduled = any(scheduled_jobs(home).values())
        runs = log.entries(home)
    except (HermesTuiError, OSError) as error:
        return [(str(error).replace(str(policy_path(home)), "The policy"), "error")]
    trouble = upkeep_trouble(home)
    if trouble:
        return [(trouble.brief, "error")]
    status = "Daily" if is_scheduled else "Not scheduled"
    for run in runs:
        if run.freed:
            status += f"; last freed {format_bytes(run.freed)}, {format_age(run.time)}"
            break
    return [(status, "muted")]


class UpkeepDialog(Dialog[None]):
    AUTO_FOCUS = "Checkbox"
    BINDINGS = [*Form.BINDINGS, Binding("ctrl+s", "save", show=False)]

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
            self._saved = {key: policy.has(key) for key in _RULES}
            self._saved[_DAILY] = any(scheduled_jobs(home).values())
        except (HermesTuiError, OSError) as error:
            self._saved = {}
            yield Static(content((str(error), "error")), classes="text")
        else:
            yield Static(_introduction(home), classes="text")
            with Form(classes="form"):
                for key, label in self._labels().items():
                    yield Tick(label, self._saved[key], name=key, compact=True)
        yield table
        with Horizontal(classes="buttons"):
            yield Static(content(("More options: hermes-tui/upkeep.yaml", "muted")), id="question")
            yield button("esc  Close", "close")
            yield button("ctrl+s  Save", "save")

    def _labels(self) -> dict[str, str]:
        labels = {_DAILY: "Run it every day, through Hermes's cron"}
        for key, rule in _RULES.items():
            labels[key] = rule.label
        if self._saved["delete"]:  # the user may have written another rule than ours
            labels["delete"] = "Delete the sessions that the policy names"
        return labels

    def action_save(self) -> None:
        daily = None  # leaves the schedule as it is
        values = {}
        for tick in self.query(Tick):
            key = tick.name or ""
            if tick.value == self._saved[key]:
                continue
            if key == _DAILY:
                daily = tick.value
            elif tick.value:
                values[key] = _RULES[key].when_on
            else:
                values[key] = _RULES[key].when_off
        if self.is_active and self._saved:
            self.action_close()
            self.app.start_job(SetUpUpkeep(values, daily))


def _introduction(home: Home) -> Content:
    trouble = upkeep_trouble(home)
    if trouble:
        return content((trouble.what, "error"), f" {trouble.remedy}")
    return content("Upkeep checks the store, does what is ticked, and returns the space.")


def _cells(run: log.Entry) -> list[Cell]:
    freed = format_bytes(run.freed) if run.freed else ""
    return [format_time(run.time), freed, [(run.summary, "error" if run.failed else "muted")]]
