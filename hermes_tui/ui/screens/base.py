"""What every full screen has: the top bar, a place for a problem, and the footer."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from textual import getters
from textual.app import ComposeResult
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from hermes_tui.errors import DamagedError, HermesTuiError, HotJournalError
from hermes_tui.progress import Progress
from hermes_tui.ui.advice import with_keys
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.catalog import Catalog
from hermes_tui.ui.theme import Piece, content
from hermes_tui.ui.widgets.key_line import KeyLine
from hermes_tui.ui.widgets.top_bar import TopBar
from hermes_tui.ui.workers import in_background

_WIDTHS = [(0, "-narrow"), (110, "-wide"), (150, "-vast")]
_HEIGHTS = [(0, "-short"), (30, "-tall")]


def _class_for(cells: int, breakpoints: list[tuple[int, str]]) -> str:
    reached = [name for least, name in breakpoints if cells >= least]
    return reached[-1]


class Tab(Screen[int | None]):
    """A tab, or a screen that is pushed over one and may hand back a row id.

    Its styles are in a file beside it, which CSS_PATH names. It has a class for its width
    (-narrow, -wide or -vast) and one for its height (-short or -tall).
    """

    HORIZONTAL_BREAKPOINTS = _WIDTHS
    VERTICAL_BREAKPOINTS = _HEIGHTS

    app = getters.app(BaseApp)

    def __init__(self) -> None:
        # Textual would add these classes only after a first layout, and then draw it all again.
        width, height = self.app.size
        super().__init__(classes=f"{_class_for(width, _WIDTHS)} {_class_for(height, _HEIGHTS)}")
        self._epoch = -1  # the app's, when this screen last loaded
        self._problem: HermesTuiError | None = None

    @property
    def catalog(self) -> Catalog:
        return self.app.catalog

    def compose(self) -> ComposeResult:
        yield TopBar()
        yield Static(id="problem")
        yield from self.compose_body()
        yield KeyLine()

    @property
    def trail_start(self) -> Piece:
        """For the heading of a screen that was opened from a tab, to which Esc leads back."""
        return (f"{self.app.current_mode.title()} › ", "muted")

    def compose_body(self) -> ComposeResult:
        yield from ()

    async def load(self) -> None:
        """Fetch what the screen shows. Runs again after a job, R, or a switch of profile."""

    def on_screen_resume(self) -> None:
        self.catalog_changed()

    def catalog_changed(self) -> None:
        if self._epoch != self.app.epoch:
            self._epoch = self.app.epoch
            self._problem = None
            self.fetch(self.load)
        self.query_one(TopBar).refresh()
        self._show_problem()

    def load_again(self) -> None:
        self._epoch = -1
        self.catalog_changed()

    def leave(self) -> None:
        """For a pushed screen whose subject is gone."""
        if self.is_active:
            self.app.pop_screen()
        else:
            self._epoch = -1  # it loads when it is next shown, and leaves then

    def fetch(self, work: Callable[[], Awaitable[None]], group: str = "load") -> None:
        in_background(self, work, group, self.report)

    def report(self, error: HermesTuiError) -> None:
        is_known = self.catalog.readable_copy or self.catalog.problem
        if isinstance(error, DamagedError) and not is_known:
            self.app.read_despite(error)
        self._problem = error
        self._show_problem()

    def _show_problem(self) -> None:
        self.write("#problem", *self._describe_problem())

    def _describe_problem(self) -> list[str | Piece]:
        """Ill health comes first, on every screen."""
        catalog = self.catalog
        health = catalog.health
        problem = catalog.problem or self._problem
        if health and not health.sound and (health.cure or not problem):
            summary = health.problems[0].summary
            if catalog.readable_copy:
                summary = catalog.readable_copy.notice
            advice = with_keys(health.problems[0].remedy)
            if health.cure:
                advice = f"Press F to {health.cure.title.lower()} it; a preview comes first."
            return [(summary, "bold"), f" {advice}"]
        if problem is None:
            return []
        what_r_does = "try again"
        if isinstance(problem, HotJournalError):
            what_r_does = "roll it back now"
        advice = f"{with_keys(problem.hint)} Press R to {what_r_does}, or P for another profile."
        return [(f"{problem.message}\n", "bold"), advice.strip()]

    @contextmanager
    def showing_progress(self, selector: str) -> Iterator[Progress]:
        """Keep a label up to date with the progress of some work."""
        progress = Progress("Reading")

        def show() -> None:
            self.write(selector, (f"{progress}…", "muted"))

        show()
        timer = self.set_interval(0.2, show)
        try:
            yield progress
        except HermesTuiError:
            self.write(selector)
            raise
        finally:
            timer.stop()

    def write(self, selector: str, *pieces: str | Piece) -> None:
        """Set the text of a label. An empty one takes no room."""
        label = self.query_one(selector, Static)
        text = content(*pieces)
        is_unchanged = isinstance(label.content, Content) and text.is_same(label.content)
        if not is_unchanged:
            label.update(text, layout=not label.has_class("line"))  # the size of a line is fixed
        label.display = bool(text)
