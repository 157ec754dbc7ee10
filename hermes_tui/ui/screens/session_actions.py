"""The keys that act on sessions, shared by the list and by the screens of one session.

Each action imports its job when it is used, so that the first screen does not wait for them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from textual.binding import Binding

from hermes_tui.errors import HermesTuiError
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import printable
from hermes_tui.ui.screens.base import Tab

if TYPE_CHECKING:
    from hermes_tui.home.hermes_command import HermesCommand

_KEYS = (
    Binding("x", "context", "Context", tooltip="See what the model was sent at each call"),
    Binding("c", "resume", "Resume", tooltip="Continue the conversation in Hermes"),
    Binding("e", "export", "Export", tooltip="Export to a Markdown or JSONL file"),
    Binding("Y", "copy_id", "Copy the session's id"),
    Binding("T", "rename", "Rename", tooltip="Change the title"),
    Binding("b", "pin", "Pin", tooltip="Pin or unpin; a pinned session is kept"),
    Binding("a", "hide", "Hide", tooltip="Hide from Hermes's lists, or show again"),
    Binding("r", "reclaim", "Reclaim", tooltip="Remove copies; no word is lost"),
    Binding("p", "prune", "Prune", tooltip="Shorten old tool results in the model's context"),
    Binding("d", "delete", "Delete", tooltip="Delete; u takes it back"),
)


def session_keys(*, shown: Sequence[str]) -> list[Binding]:
    """The keys in `shown` are in the footer."""
    return [replace(binding, show=binding.key in shown) for binding in _KEYS]


class SessionActions(Tab):
    def targets(self) -> list[Session]:
        """The sessions that a key acts on."""
        return []

    def after_job(self) -> None:
        """Called when a job on the targets has run."""

    def _target_ids(self) -> tuple[str, ...]:
        return tuple(session.id for session in self.targets())

    def _newest_target(self) -> Session | None:
        return max(self.targets(), key=lambda session: session.last_active or 0, default=None)

    def action_context(self) -> None:
        session = self._newest_target()
        if session:
            self.app.show_context(session)

    def action_resume(self) -> None:
        from hermes_tui.home.hermes_command import HermesCommand

        session = self._newest_target()
        if session is None:
            return
        try:
            command = HermesCommand.resume(self.app.workspace.home, session.id)
            self.app.workspace.check_writable()
        except HermesTuiError as error:
            self.app.complain(error)
            return
        if self.app.is_demo:
            self._copy_command(command, "This is a demo")
        elif not command.is_installed():
            self._copy_command(command, "The hermes command is not on the path")
        else:
            self.app.hand_terminal_to(command)

    def _copy_command(self, command: "HermesCommand", reason: str) -> None:
        self.app.copy_to_clipboard(str(command))
        notice = f"{reason}. This resumes it, and is on the clipboard:\n{command}"
        self.app.notify(printable(notice), timeout=15, markup=False)

    def action_rename(self) -> None:
        from hermes_tui.jobs.sessions.labels import Rename
        from hermes_tui.ui.dialogs.rename import RenameDialog

        session = self._newest_target()
        if session is None:
            return

        def rename(title: str | None) -> None:
            if title is not None:
                self.app.run_without_asking(Rename(session.id, title))

        self.app.push_screen(RenameDialog(session), rename)

    def action_pin(self) -> None:
        from hermes_tui.jobs.sessions.labels import Pin, Unpin

        targets = self.targets()
        if not targets:
            return
        if all(session.pinned for session in targets):
            self.app.run_without_asking(Unpin(self._target_ids()))
        else:
            self.app.run_without_asking(Pin(self._target_ids()))

    def action_copy_id(self) -> None:
        session = self._newest_target()
        if session:
            self.app.copy_to_clipboard(session.id)
            self.app.say(f"Sent {session.id} to the clipboard.")

    def reclaim(self, ids: Sequence[str]) -> None:
        from hermes_tui.jobs.shrink.reclaim import Reclaim

        self.app.start_job(Reclaim(tuple(ids)), self.after_job)

    def action_reclaim(self) -> None:
        self.reclaim(self._target_ids())

    def action_prune(self) -> None:
        from hermes_tui.jobs.sessions.prune import Prune

        ids = self._target_ids()
        if ids:
            self.app.start_job(Prune(ids), self.after_job)

    def action_delete(self) -> None:
        from hermes_tui.jobs.sessions.delete import Delete
        from hermes_tui.jobs.sessions.selection import Selection

        ids = self._target_ids()
        if ids:
            self.app.start_job(Delete(Selection(ids)), self.after_job)

    def action_hide(self) -> None:
        from hermes_tui.jobs.sessions.archive import Archive, Unarchive
        from hermes_tui.jobs.sessions.selection import Selection

        targets = self.targets()
        if not targets:
            return
        selection = Selection(self._target_ids())
        if all(session.is_flagged_hidden for session in targets):
            self.app.start_job(Unarchive(selection), self.after_job)
        else:
            self.app.start_job(Archive(selection), self.after_job)

    def action_export(self) -> None:
        from hermes_tui.ui.dialogs.export import ExportDialog

        oldest_first = sorted(self.targets(), key=lambda session: session.started_at or 0)
        if oldest_first:
            self.app.push_screen(ExportDialog(oldest_first))
