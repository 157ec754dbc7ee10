"""The keys that act on sessions, shared by the list and by a single session."""

from collections.abc import Sequence

from textual.binding import Binding

from hermes_tui.errors import HermesTuiError
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import printable
from hermes_tui.ui.screens.base import Tab


def session_keys(*, shown: Sequence[str]) -> list[Binding]:
    keys = {
        "c": ("resume", "Resume"),
        "t": ("rename", "Rename"),
        "b": ("pin", "Pin or unpin"),
        "Y": ("copy_id", "Copy the session's id"),
        "r": ("reclaim", "Reclaim"),
        "p": ("prune", "Prune"),
        "d": ("delete", "Delete"),
        "a": ("archive", "Archive"),
        "e": ("export", "Export"),
    }
    return [Binding(key, action, name, show=key in shown) for key, (action, name) in keys.items()]


class SessionActions(Tab):
    def targets(self) -> list[Session]:
        return []

    def after_job(self) -> None:
        """Called when a job on the targets has run."""

    def _ids(self) -> tuple[str, ...]:
        return tuple(session.id for session in self.targets())

    def _only_target(self) -> Session | None:
        """Of a group, its newest session."""
        return max(self.targets(), key=lambda session: session.last_active or 0, default=None)

    def action_resume(self) -> None:
        from hermes_tui.home.hermes_command import HermesCommand

        if (session := self._only_target()) is None:
            return
        try:
            command = HermesCommand.resume(self.app.workspace.home, session.id)
            self.app.workspace.check_writable()
            if command.is_installed() and not self.app.is_demo:
                self.app.hand_terminal_to(command)
            else:
                self.app.copy_to_clipboard(str(command))
                why = (
                    "This is a demo"
                    if self.app.is_demo
                    else "The hermes command is not on the path"
                )
                self.app.notify(
                    printable(f"{why}. This resumes it, and is on the clipboard:\n{command}"),
                    timeout=15,
                    markup=False,
                )
        except HermesTuiError as error:
            self.app.complain(error)

    def action_rename(self) -> None:
        from hermes_tui.jobs.sessions.labels import Rename
        from hermes_tui.ui.dialogs.rename import RenameDialog

        def rename(title: str | None) -> None:
            if session and title is not None:
                self.app.run_slight_job(Rename(session.id, title))

        if session := self._only_target():
            self.app.push_screen(RenameDialog(session), rename)

    def action_pin(self) -> None:
        from hermes_tui.jobs.sessions.labels import Pin, Unpin

        if ids := self._ids():
            self.app.run_slight_job(
                (Unpin if all(session.pinned for session in self.targets()) else Pin)(ids)
            )

    def action_copy_id(self) -> None:
        if session := self._only_target():
            self.app.copy_to_clipboard(session.id)
            self.app.say(f"Sent {session.id} to the clipboard.")

    def reclaim(self, ids: Sequence[str]) -> None:
        from hermes_tui.jobs.shrink.reclaim import Reclaim

        self.app.start_job(Reclaim(tuple(ids)), self.after_job)

    def action_reclaim(self) -> None:
        self.reclaim(self._ids())

    def action_prune(self) -> None:
        from hermes_tui.jobs.sessions.prune import Prune

        if ids := self._ids():
            self.app.start_job(Prune(ids), self.after_job)

    def action_delete(self) -> None:
        from hermes_tui.jobs.sessions.delete import Delete
        from hermes_tui.jobs.sessions.selection import Selection

        if ids := self._ids():
            self.app.start_job(Delete(Selection(ids)), self.after_job)

    def action_archive(self) -> None:
        from hermes_tui.jobs.sessions.archive import Archive, Unarchive
        from hermes_tui.jobs.sessions.selection import Selection

        if ids := self._ids():
            job = Unarchive if all(session.archived for session in self.targets()) else Archive
            self.app.start_job(job(Selection(ids)), self.after_job)

    def action_export(self) -> None:
        from hermes_tui.ui.dialogs.export import ExportDialog

        if targets := self.targets():
            self.app.push_screen(
                ExportDialog(sorted(targets, key=lambda session: session.started_at or 0))
            )
