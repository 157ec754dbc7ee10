"""The keys that act on sessions, shared by the list and by a single session."""

from collections.abc import Sequence

from textual.binding import Binding

from hermes_tui.store.tables.sessions import Session
from hermes_tui.ui.screens.base import Tab


def session_keys(*, shown: Sequence[str]) -> list[Binding]:
    keys = {"r": "Reclaim", "p": "Prune", "d": "Delete", "a": "Archive", "e": "Export"}
    return [Binding(key, name.lower(), name, show=key in shown) for key, name in keys.items()]


class SessionActions(Tab):
    def targets(self) -> list[Session]:
        return []

    def after_job(self) -> None:
        """Called when a job on the targets has run."""

    def _ids(self) -> tuple[str, ...]:
        return tuple(session.id for session in self.targets())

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
            self.app.push_screen(ExportDialog(sorted(targets, key=lambda session: session.started_at or 0)))
