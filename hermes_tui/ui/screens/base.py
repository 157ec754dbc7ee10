"""What every full screen has: the top bar, a place for a problem, the footer, and workers that fail gently."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from textual import getters
from textual.app import ComposeResult
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from hermes_tui.errors import DamagedError, HermesTuiError, HotJournalError
from hermes_tui.progress import Progress
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.catalog import Catalog
from hermes_tui.ui.theme import Piece, content
from hermes_tui.ui.widgets.key_line import KeyLine
from hermes_tui.ui.widgets.top_bar import TopBar
from hermes_tui.ui.workers import in_background

_WIDTHS = [(0, "-narrow"), (110, "-wide"), (150, "-vast")]
_HEIGHTS = [(0, "-short"), (30, "-tall")]


def _class_for(cells: int, breakpoints: list[tuple[int, str]]) -> str:
    return [name for least, name in breakpoints if cells >= least][-1]


class Tab(Screen[int | None]):
    """One that is pushed over another may hand back a row id."""

    CSS_PATH = "../screens.tcss"
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    VERTICAL_BREAKPOINTS = _HEIGHTS

    app = getters.app(BaseApp)

    def __init__(self) -> None:
        # Textual would add these classes only after a first layout, and then draw everything again.
        width, height = self.app.size
        super().__init__(classes=f"{_class_for(width, _WIDTHS)} {_class_for(height, _HEIGHTS)}")
        self._epoch = -1
        self._problem: HermesTuiError | None = None

    @property
    def catalog(self) -> Catalog:
        return self.app.catalog

    def compose(self) -> ComposeResult:
        yield TopBar()
        yield Static(id="problem")
        yield from self.compose_body()
        yield KeyLine()

    def compose_body(self) -> ComposeResult:
        yield from ()

    async def load(self) -> None:
        """Fetch what the screen shows. Runs again after a job, a refresh or a switch of profile."""

    def on_screen_resume(self) -> None:
        self.catalog_changed()

    def catalog_changed(self) -> None:
        if self._epoch != self.app.epoch:
            self._epoch, self._problem = self.app.epoch, None
            self.fetch(self.load)
        self.query_one(TopBar).refresh()
        self._show_problem()

    def leave(self) -> None:
        """For a pushed screen whose subject is gone."""
        if self.is_active:
            self.app.pop_screen()
        else:
            self._epoch = -1  # and so again, when it is next shown

    def fetch(self, work: Callable[[], Awaitable[None]], group: str = "load") -> None:
        in_background(self, work, group, self.report)

    def report(self, error: HermesTuiError) -> None:
        if isinstance(error, DamagedError) and not (
            self.catalog.readable_copy or self.catalog.problem
        ):
            self.app.read_despite(error)
        self._problem = error
        self._show_problem()

    def _show_problem(self) -> None:
        """Ill health comes first, on every screen."""
        catalog = self.catalog
        problem, health = catalog.problem or self._problem, catalog.health
        if health and not health.sound and (health.cure or not problem):
            first, copy = health.problems[0], catalog.readable_copy
            way_on = (
                f"Press F to {health.cure.title.lower()} it; a preview comes first."
                if health.cure
                else first.remedy
            )
            self.write("#problem", (copy.notice if copy else first.summary, "bold"), f" {way_on}")
        elif problem:
            way_on = (
                "R to roll it back now"
                if isinstance(problem, HotJournalError)
                else "R to try again"
            )
            advice = f"{problem.hint} Press {way_on}, or P for another profile.".strip()
            self.write("#problem", (f"{problem.message}\n", "bold"), advice)
        else:
            self.write("#problem")

    @contextmanager
    def showing_progress(self, selector: str) -> Iterator[Progress]:
        progress = Progress("Reading")
        self.write(selector, (f"{progress}…", "muted"))
        timer = self.set_interval(0.2, lambda: self.write(selector, (f"{progress}…", "muted")))
        try:
            yield progress
        except HermesTuiError:
            self.write(selector)
            raise
        finally:
            timer.stop()

    def write(self, selector: str, *pieces: str | Piece) -> None:
        """Set a label; an empty one takes no room."""
        label, text = self.query_one(selector, Static), content(*pieces)
        if not (isinstance(label.content, Content) and text.is_same(label.content)):
            label.update(text, layout=not label.has_class("line"))  # the size of a line is fixed
        label.display = bool(text)
