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
from hermes_tui.store.tables import session_flags
from hermes_tui.store.tables.lineage import Lineage, conversation_of


@dataclass(frozen=True)
class Rename(Job):
    """Give a session a title. In a chain of sessions, the newest gets it."""

    name = "rename"
    title = "Rename"
    asks = False

    session: str = argument("ID")
    new_title: str = argument("TITLE")

    async def propose(self, inspection: Inspection) -> Proposal:
        store = inspection.store
        (named,) = await store.find([self.session])
        title = session_flags.clean_title(self.new_title)
        newest_part = (await store.read(conversation_of, named.id))[-1]
        await store.read(session_flags.check_title, newest_part, title)
        edit = Edit(partial(session_flags.set_title, session_id=newest_part, title=title))
        return Proposal(
            f"“{named.label}” becomes “{title}”.",
            "Rename it?",
            steps=(EditLabels("Renaming", (edit,), work=1),),
            report=lambda _: f"Renamed it to “{title}”.",
            details={"id": newest_part, "title": title},
        )


@dataclass(frozen=True)
class _SetPinned(Job):
    pins: ClassVar[bool]
    participle: ClassVar[str]
    asks = False

    names: tuple[str, ...] = session_ids(required=True)

    async def propose(self, inspection: Inspection) -> Proposal:
        store = inspection.store
        if not (await store.features()).can_pin:
            raise RefusedError(
                "This store is from a Hermes that cannot pin sessions.", "Run `hermes update`."
            )
        named = await store.find(self.names)
        lineage = Lineage(await store.sessions(previews=False))
        chains = [[part.id for part in lineage.chain(session)] for session in named]
        edits = tuple(
            Edit(partial(session_flags.set_pinned, ids=chain, pinned=self.pins)) for chain in chains
        )
        what = name_or_count([session.label for session in named])
        return Proposal(
            f"{what} will be {self.participle}.",
            f"{self.title} {what}?",
            steps=(EditLabels(self.title, edits, work=len(edits)),),
            report=lambda _: f"{self.participle.capitalize()} {what}.",
            notes=("Hermes's auto-delete and our filters spare a pinned session.",),
            details={"sessions": len(set().union(*chains))},
        )


@dataclass(frozen=True)
class Pin(_SetPinned):
    """Pin sessions, so that Hermes's auto-delete and our filters spare them."""

    name = "pin"
    title = "Pin"
    participle = "pinned"
    pins = True


@dataclass(frozen=True)
class Unpin(_SetPinned):
    """Unpin sessions."""

    name = "unpin"
    title = "Unpin"
    participle = "unpinned"
    pins = False
