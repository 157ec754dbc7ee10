"""The Growth tab: where the space went, and what to do about it."""

from collections import Counter
from collections.abc import Mapping

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import OptionList, Static

from hermes_tui.diagnosis.breakdown import BESIDE_NAMES, PART_NAMES, Share
from hermes_tui.diagnosis.evidence import Finding
from hermes_tui.diagnosis.report import Diagnosis, diagnose
from hermes_tui.home.file_kinds import REMOVABLE
from hermes_tui.jobs.files.clean import CleanFiles
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.ui.dialogs.filters import FilterDialog
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.rows import RowsScreen
from hermes_tui.ui.screens.sessions import SessionsScreen
from hermes_tui.ui.theme import GLYPHS, Cell, Piece, bar, content
from hermes_tui.ui.widgets.chart import Chart
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_bytes

_PARTS_SHOWN = 7
_KINDS = ("tools", "columns", "sources", "jobs", "rows", "folders")


class GrowthScreen(Tab):
    CSS_PATH = "growth.tcss"
    AUTO_FOCUS = "OptionList"
    BINDINGS = [
        Binding("r", "reclaim", "Reclaim"),
        Binding("t", "next_kind", "Next list"),
        Binding("P", "app.profiles", "All profiles"),
        Binding("j", "step(1)", show=False),
        Binding("k", "step(-1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.diagnosis: Diagnosis | None = None
        self.kind = _KINDS[0]
        self.table = Table(
            [
                Column("", 20, share=1),
                Column("Bytes", 7, right=True),
                Column("", 10, share=1, graphic=True),
            ]
        )

    def compose_body(self) -> ComposeResult:
        yield Static(id="verdict", classes="note")
        with VerticalScroll(id="page", can_focus=False):
            yield OptionList(compact=True)
            yield Static(id="notes", classes="note")
            with Horizontal(id="figures"):
                yield Static(id="parts")
                yield Chart()
            yield Static(id="rate", classes="note")
            yield self.table

    async def load(self) -> None:
        self.query_one("#page").display = False
        with self.showing_progress("#verdict") as progress:
            self.diagnosis = found = await diagnose(await self.catalog.inspect(progress))
        self.query_one("#page").display = bool(found.largest)
        self.write("#verdict", (found.verdict, "bold"))
        if found.health.problems and found.health != self.catalog.health:  # it has looked deeper
            self.catalog.health = found.health
            self.catalog_changed()
        findings = self.query_one(OptionList)
        findings.set_options(
            [content(f.sentence, (f"\n{_remedy(f)}", "muted")) for f in found.findings]
        )
        findings.display, findings.highlighted = bool(found.findings), 0 if found.findings else None
        self.write("#notes", (" ".join(found.notes), "warning"))
        self.write("#parts", *_parts(found))
        self.query_one(Chart).show(found.growth)
        beside = ", ".join(
            f"{BESIDE_NAMES[n]} {format_bytes(size)}" for n, size in found.beside.items() if size
        )
        self.write(
            "#rate", (f"{found.growth} {f'Beside the file: {beside}.' if beside else ''}", "muted")
        )
        self._show_largest()
        (findings if found.findings else self.table).focus(scroll_visible=False)

    @property
    def _shares(self) -> list[Share]:
        return self.diagnosis.largest.get(self.kind, []) if self.diagnosis else []

    def _show_largest(self) -> None:
        shares = self._shares

        def cells(index: int) -> list[Cell]:
            share = shares[index]
            return [
                share.label,
                format_bytes(share.bytes),
                bar({"other": share.bytes}, shares[0].bytes, self.table.widths()[-1]),
            ]

        following = _KINDS[(_KINDS.index(self.kind) + 1) % len(_KINDS)]
        self.table.columns[0] = Column(f"Largest {self.kind} (t: {following})", 20, share=1)
        self.table.empty_text = "None."
        self.table.show(len(shares), cells, 0)

    def action_reclaim(self) -> None:
        self.app.start_job(Reclaim())

    def action_next_kind(self) -> None:
        self.kind = _KINDS[(_KINDS.index(self.kind) + 1) % len(_KINDS)]
        self._show_largest()
        self.table.focus()

    def on_table_header_clicked(self) -> None:
        self.action_next_kind()

    def action_step(self, by: int) -> None:
        findings = self.query_one(OptionList)
        findings.action_cursor_down() if by > 0 else findings.action_cursor_up()

    async def on_table_selected(self, event: Table.Selected) -> None:
        share = self._shares[event.index]
        if self.kind == "folders":
            self.app.start_job(CleanFiles((share.name,) if share.name in REMOVABLE else ()))
        elif share.row_id is None:
            await self._show_sessions(share.label, share.sessions)
        else:
            self.app.push_screen(RowsScreen(next(iter(share.sessions)), row_id=share.row_id))

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.diagnosis is None:
            return
        finding = self.diagnosis.findings[event.option_index]
        if finding.job and (
            selection := getattr(finding.job, "selection", None)
        ):  # the user may want to narrow it
            ticked = [name for name in finding.job.options() if getattr(finding.job, name) is True]
            self.app.push_screen(FilterDialog(type(finding.job), selection.filters, ticked=ticked))
        elif finding.job:
            self.app.start_job(finding.job)
        elif finding.cause == "undo_files":
            await self.app.action_tab("maintain")
        elif finding.sessions:
            await self._show_sessions(finding.cause, finding.sessions)
        else:
            self.app.say(finding.remedy)

    async def _show_sessions(self, subject: str, shares: Mapping[str, int]) -> None:
        await self.app.action_tab("sessions")
        await self.app.action_tab("sessions")  # again, to leave a session that is open there
        if isinstance(screen := self.app.screen, SessionsScreen):
            screen.show_only(subject, shares)


def _remedy(finding: Finding) -> str:
    if finding.job:  # in place of the sentence that names its command
        return f"⏎ previews it. {finding.remedy.partition('. ')[2]}"
    return finding.remedy + " ⏎ lists them." * bool(
        finding.sessions or finding.cause == "undo_files"
    )


def _parts(found: Diagnosis) -> list[Piece]:
    pieces: list[Piece] = [(f"{'The file':<26}{format_bytes(found.file_bytes):>8}", "bold")]
    largest = dict(Counter(found.parts).most_common(_PARTS_SHOWN))
    shown = {name: size for name, size in found.parts.items() if name in largest and size}
    for name, size in (shown | {"rest": found.file_bytes - sum(shown.values())}).items():
        tone = name if name in GLYPHS else "other"
        share = f"{size / max(found.file_bytes, 1):>5.0%}"
        pieces += [
            (f"\n{GLYPHS[tone]} ", tone),
            (f"{PART_NAMES.get(name, 'The rest'):<24}{format_bytes(size):>8}", ""),
            (share, "muted"),
        ]
    return pieces
