"""A job is a frozen set of options that can make a proposal."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, NamedTuple

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.store.changes.change import UndoHandler
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.tables.in_use import WhileOpen


@dataclass(frozen=True)
class Job(ABC):
    """The docstring of a subclass is the help of its command, and its fields are the options."""

    name: ClassVar[str]  # in the names of its undo files
    title: ClassVar[str]
    brief: ClassVar[str] = ""  # its line in the palette; without one it is not listed there
    asks: ClassVar[bool] = True  # if not, its command runs without a question
    for_all_profiles: ClassVar[bool] = False
    may_need_store_alone: ClassVar[bool] = False  # a job with a `no_vacuum` option need not say so
    reads_store: ClassVar[bool] = True  # if not, it can be planned on a store that cannot be opened
    creates_store: ClassVar[bool] = False  # if so, it can be planned on a home with no store
    is_unattended: ClassVar[bool] = False  # if so, it prints its progress only on a terminal
    undo_holds: ClassVar[UndoHolds] = UndoHolds.CHANGED_ROWS
    undo_handlers: ClassVar[Mapping[str, UndoHandler]] = {}  # by the kind of record that it writes
    undo_verb: ClassVar[str] = "Restored"  # what the receipt of its undo says of the rows
    undo_while_open: ClassVar[WhileOpen] = WhileOpen.NEVER

    @abstractmethod
    async def propose(self, inspection: Inspection) -> Proposal:
        """Front ends call `planning.make_plan`, which completes the proposal."""

    async def propose_with_dates(self, inspection: Inspection) -> Proposal:
        """The proposal, whose first notes give the date of each age among its filters."""
        proposal = await self.propose(inspection)
        for name, option in self.options().items():
            selection = getattr(self, name)
            if option.kind == "selection" and selection is not None:
                proposal = replace(proposal, notes=(*selection.cutoffs(), *proposal.notes))
        return proposal

    @classmethod
    def chore(cls) -> "Chore | None":
        """Its line in the checklist of Maintain."""
        return None

    @classmethod
    def required_options(cls) -> list[str]:
        """The fields without which it cannot be made."""
        return [name for name, option in cls.options().items() if option.required]

    @classmethod
    def options(cls) -> dict[str, "Option"]:
        return {
            declared.name: declared.metadata["option"]
            for declared in fields(cls)
            if "option" in declared.metadata
        }


class Chore(NamedTuple):
    line: str
    job: Job
    loses: str = ""  # a chore that loses nothing starts ticked
    is_rare: bool = False  # if so, it is shown only where it has something to do


@dataclass(frozen=True)
class Option:
    kind: Literal[
        "flag",
        "count",
        "text",
        "choice",
        "choices",
        "ids",
        "selection",
        "argument",
        "folder",
        "paths",
    ]
    help: str = ""
    metavar: str = ""
    choices: tuple[str, ...] = ()
    required: bool = False


def _option(option: Option, default: object = MISSING) -> Any:
    return field(default=default, metadata={"option": option})


def flag(help: str) -> Any:
    return _option(Option("flag", help), False)


def count(help: str) -> Any:
    """An option that takes a whole number."""
    return _option(Option("count", help), None)


def session_ids(*, required: bool = False) -> Any:
    return _option(Option("ids", required=required), MISSING if required else ())


def ids_and_filters(*, required: bool = True) -> Any:
    return _option(Option("selection", required=required), MISSING if required else None)


def text(metavar: str, help: str) -> Any:
    return _option(Option("text", help, metavar), None)


def choice(help: str, *allowed: str) -> Any:
    return _option(Option("choice", help, choices=allowed), None)


def choices(help: str, *allowed: str) -> Any:
    return _option(Option("choices", help, choices=allowed), ())


def argument(metavar: str) -> Any:
    return _option(Option("argument", metavar=metavar, required=True))


def new_folder() -> Any:
    return _option(Option("folder"), None)


def paths_to_read() -> Any:
    return _option(Option("paths"), ())


def no_undo_flag() -> Any:
    return flag("Write no undo file.")


def no_vacuum_flag() -> Any:
    return flag("Do not rewrite the file. Only an incremental store still shrinks.")
