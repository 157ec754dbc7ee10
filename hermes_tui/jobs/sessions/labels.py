"""Rename, pin and unpin, by Hermes's rules. They are small, and so need no confirmation."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, argument, session_ids
from hermes_tui.jobs.engine.proposal import Proposal, name_or_count
from hermes_tui.jobs.engine.steps import EditLabels
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.store.tables import session_flags, sessions
from hermes_tui.store.tables.lineage import Lineage


@dataclass(frozen=True)
class Rename(Job):
    """Give a session a title. A compression chain is named by its newest session."""

    name = "rename"
    title = "Rename"
    asks = False

    session: str = argument("ID")
    new_title: str = argument("TITLE")

    async def propose(self, inspection: Inspection) -> Proposal:
        (named,) = await inspection.store.find([self.session])
        title, tip = (
            session_flags.clean_title(self.new_title),
            (await inspection.store.read(sessions.chain_of, named.id))[-1],
        )
        await inspection.store.read(session_flags.check_title, tip, title)
        return Proposal(
            f"“{named.label}” becomes “{title}”.",
            "Rename it?",
            steps=(
                EditLabels(
                    "Renaming",
                    (Edit(partial(session_flags.set_title, session_id=tip, title=title)),),
                    1,
                ),
            ),
            report=lambda _: f"Renamed it to “{title}”.",
            details={"id": tip, "title": title},
        )


@dataclass(frozen=True)
class _SetPinned(Job):
    pins: ClassVar[bool]
    asks = False

    names: tuple[str, ...] = session_ids(required=True)

    async def propose(self, inspection: Inspection) -> Proposal:
        if "pinned" not in (await inspection.store.features()).session_columns:
            raise RefusedError(
                "This store is from a Hermes that cannot pin sessions.", "Run `hermes update`."
            )
        named, lineage = (
            await inspection.store.find(self.names),
            Lineage(await inspection.store.sessions(previews=False)),
        )
        ids = list({part.id for session in named for part in lineage.chain(session)})
        what = name_or_count([session.label for session in named])
        return Proposal(
            f"{what} will be {self.name}ned. Hermes's auto-prune and our filters spare a pinned session.",
            f"{self.title} {what}?",
            steps=(
                EditLabels(
                    self.title,
                    (Edit(partial(session_flags.set_pinned, ids=ids, pinned=self.pins)),),
                    1,
                ),
            ),
            report=lambda _: f"{self.title}ned {what}.",
            details={"sessions": len(ids)},
        )


@dataclass(frozen=True)
class Pin(_SetPinned):
    """Pin sessions, so that Hermes's auto-prune and our filters spare them."""

    name = "pin"
    title = "Pin"
    pins = True


@dataclass(frozen=True)
class Unpin(_SetPinned):
    """Unpin sessions."""

    name = "unpin"
    title = "Unpin"
    pins = False
