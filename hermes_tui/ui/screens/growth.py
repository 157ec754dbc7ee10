"""The Growth tab: the causes of the store's size on top, and an explorer below."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import OptionList, Static

from hermes_tui.diagnosis.evidence import Finding
from hermes_tui.diagnosis.exploring import Labels
from hermes_tui.diagnosis.report import Diagnosis, diagnose
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.store.health.problems import Problem
from hermes_tui.store.sizes.grouping import Grouping
from hermes_tui.ui.advice import with_keys
from hermes_tui.ui.dialogs.breakdown import BreakdownDialog
from hermes_tui.ui.dialogs.filters import FilterDialog
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.rows import RowsScreen
from hermes_tui.ui.screens.sessions import SessionsScreen
from hermes_tui.ui.theme import content
from hermes_tui.ui.widgets.explorer import Explorer


class _Causes(OptionList):
    BINDINGS = [
        Binding("enter", "select", "Remedy", key_display="⏎"),
        Binding("down,j", "cursor_down", "Chart", key_display="↓"),
        Binding("k", "cursor_up", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(compact=True)
        self.entries: list[Problem | Finding] = []  # the first options; notes follow

    @property
    def finding(self) -> Finding | None:
        """The one under the cursor. A warning or a note names its own key instead."""
        if self.highlighted is None or self.highlighted >= len(self.entries):
            return None
        entry = self.entries[self.highlighted]
        return entry if isinstance(entry, Finding) else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "select" or self.finding is not None

    def on_option_list_option_highlighted(self) -> None:
        self.refresh_bindings()

    def action_cursor_down(self) -> None:
        if self.highlighted == self.option_count - 1:
            self.screen.query_one(Explorer).take_focus()
        else:
            super().action_cursor_down()


class GrowthScreen(Tab):
    CSS_PATH = "growth.tcss"
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("escape", "back", "Back", key_display="esc", tooltip="Up one level"),
        Binding("t", "switch_view", "Tokens, cost", tooltip="Show bytes, tokens or cost"),
        Binding(
            "g", "group", "Group", tooltip="By day, session, tool, model, source, project, job"
        ),
        Binding("f", "filter", "Period", tooltip="All time, or the last 7 or 30 days"),
        Binding("r", "reclaim", "Reclaim", show=False, tooltip="Remove the copies"),
        Binding("i", "details", "Details", tooltip="What the file is made of"),
        Binding("P", "app.profiles", "All profiles", show=False),
        Binding("right,l", "sideways(1)", show=False),
        Binding("left,h", "sideways(-1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.diagnosis: Diagnosis | None = None
        self.causes = _Causes()
        self.explorer = Explorer(self.report)
        self._version = -1  # the catalog's, when this screen last loaded

    def compose_body(self) -> ComposeResult:
        yield Static(id="verdict", classes="note")
        self.causes.display = False
        self.explorer.display = False
        yield self.causes
        yield self.explorer

    def on_screen_resume(self) -> None:
        """The figures hold still while the user explores, and catch up on the next visit."""
        if self._version not in (-1, self.catalog.version) and not self.explorer.is_below_top:
            self.load_again()

    async def load(self) -> None:
        self._version = self.catalog.version
        with self.showing_progress("#verdict") as progress:
            inspection = await self.catalog.inspect(progress)
            diagnosis = await diagnose(inspection)
            if diagnosis.is_measured:
                space = await inspection.space()
                grouping = await Grouping.of(space.survey, space.sessions)
                await self.explorer.explore(grouping, Labels(space.sessions))
        self.diagnosis = diagnosis
        self.write("#verdict", (diagnosis.verdict, "bold"))
        if diagnosis.health.problems and diagnosis.health != self.catalog.health:
            self.catalog.health = diagnosis.health  # it has looked deeper
            self.catalog_changed()

        warnings = [problem for problem in diagnosis.health.problems if problem.is_warning]
        self.causes.entries = [*warnings, *diagnosis.findings]
        options = [_describe(entry) for entry in self.causes.entries]
        options += [content((with_keys(note), "warning")) for note in diagnosis.notes]
        self.causes.set_options(options)
        self.causes.display = bool(options)
        self.explorer.display = diagnosis.is_measured
        if options:
            self.causes.highlighted = 0
        if diagnosis.findings and not self.explorer.is_below_top:
            self.causes.focus()
        else:
            self.explorer.take_focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or self.explorer.is_below_top

    def action_switch_view(self) -> None:
        self.explorer.next_measure()

    def action_group(self) -> None:
        self.explorer.next_grouping()

    def action_filter(self) -> None:
        self.explorer.next_period()

    def action_back(self) -> None:
        self.explorer.go_up()

    def action_sideways(self, by: int) -> None:
        self.explorer.move_sideways(by)

    def action_reclaim(self) -> None:
        self.app.start_job(Reclaim())

    def action_details(self) -> None:
        if self.diagnosis and self.diagnosis.is_measured:
            self.app.push_screen(BreakdownDialog(self.diagnosis))

    def on_explorer_left_at_top(self) -> None:
        if self.causes.display:
            self.causes.focus()

    def on_explorer_row_chosen(self, event: Explorer.RowChosen) -> None:
        self.app.push_screen(RowsScreen(event.session_id, row_id=event.row_id))

    async def on_option_list_option_selected(self) -> None:
        if self.causes.finding:
            await self._remedy(self.causes.finding)

    async def _remedy(self, finding: Finding) -> None:
        job = finding.job
        selection = getattr(job, "selection", None)
        if job and selection:  # the user may want to narrow it
            ticked = [name for name in job.options() if getattr(job, name) is True]
            self.app.push_screen(FilterDialog(type(job), selection.filters, ticked=ticked))
        elif job:
            self.app.start_job(job)
        elif finding.cause == "undo_files":
            await self.app.action_tab("maintain")
        elif finding.sessions:
            await self._list_sessions_of(finding)

    async def _list_sessions_of(self, finding: Finding) -> None:
        await self.app.action_tab("sessions")
        await self.app.action_tab("sessions")  # again, to leave a session that is open there
        if isinstance(self.app.screen, SessionsScreen):
            self.app.screen.show_only(finding.cause.replace("_", " "), finding.sessions)


def _describe(entry: Problem | Finding) -> Content:
    if isinstance(entry, Problem):
        return content((entry.what, "warning"), (f"\n{with_keys(entry.remedy)}", "muted"))
    return content(entry.sentence, (f"\n{_remedy_in_keys(entry)}", "muted"))


def _remedy_in_keys(finding: Finding) -> str:
    if finding.job:
        # The first sentence of its remedy names the command.
        _, _, consequences = finding.remedy.partition(". ")
        return f"⏎ previews it. {consequences}"
    if finding.cause == "undo_files":
        return "⏎ goes to Maintain, where Undo lists them."
    if finding.sessions:
        return f"{finding.remedy} ⏎ lists the sessions."
    return with_keys(finding.remedy)
