"""Repair: mend in place what can be mended without touching a message."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.errors import RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.changes.change import SessionCounts
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.store.health import orphans, reindexing
from hermes_tui.store.health.problems import REPAIRABLE
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted


@dataclass(frozen=True)
class Mend(Step):
    problems: frozenset[str]
    usual_form: bool  # of trigram entries
    needs_solitude = True
    changes_messages = False
    expects_damage = True

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.store.resolve().parent, vacuum.stored_bytes(home.store))]

    async def run(self, writer: Writer) -> None:
        saved = writer.home.our_folder / "repairs" / f"{time.strftime('%Y%m%d-%H%M%S')}.json"
        replaced = await writer.read(reindexing.replaced_by_a_repair)
        new_files.write_atomically(saved, [json.dumps(replaced, indent=1, default=repr).encode()])
        is_damaged = "damaged_index" in self.problems
        async with writer.one_transaction():
            if is_damaged:
                writer.progress.begin("Building the indexes")
                await writer.run_alone(reindexing.replace_ordinary)
            # Counted again: a damaged index can hide them.
            adopted = (
                await writer.run_alone(orphans.adopt)
                if (await writer.read(orphans.count))[0]
                else []
            )
            await writer.run_alone(
                reindexing.replace_search, self.usual_form, writer.progress, is_damaged=is_damaged
            )
        writer.outcome.counts(SessionCounts).sessions = len(adopted)
        if adopted:
            writer.outcome.notes.append(
                f"To see them: hermes-tui sessions list --source {orphans.SOURCE}"
            )
        writer.outcome.notes.append(
            f"The definitions and markers that were replaced are in {saved}."
        )


@dataclass(frozen=True)
class Repair(Job):
    """Rebuild bad indexes, clear an interrupted migration, and give orphaned messages a session.

    No message is changed. `hermes-tui check` says whether this or `rescue` is what a store needs.
    """

    name = "repair"
    title = "Repair"
    brief = "Check the store, and mend its indexes"
    reads_store = False

    async def propose(self, inspection: Inspection) -> Proposal:
        store = inspection.home.store
        examined = await examine(
            store, Depth.EVERYTHING, inspection.progress, is_held=not inspection.alone
        )
        problems = [problem for problem in examined if not problem.is_warning]
        if not problems:
            return Proposal(
                "The store is sound. There is nothing to repair.",
                details={"problems": [], "sessions": 0},
            )
        names = [problem.name for problem in problems]
        summary, details = (
            " ".join(problem.summary for problem in problems),
            {"problems": names, "sessions": 0},
        )
        for problem in problems:
            if problem.name not in REPAIRABLE:
                return Proposal(
                    summary,
                    blockers=(
                        RefusedError(f"{problem.what} Repair cannot mend that.", problem.remedy),
                    ),
                    details=details,
                )
            if problem.name == "unfinished_migration" and not inspection.alone:
                refusal = RefusedError(
                    f"{inspection.holders} It may still be moving the search index.", problem.remedy
                )
                return Proposal(summary, blockers=(refusal,), details=details)
        header = await read_pages(store, lambda pages: pages.header)
        steps: list[Step] = [
            Mend(frozenset(names), trigrams.form_of_release(header.sqlite_version if header else 0))
        ]
        if "damaged_index" in names or "unfinished_migration" in names:
            steps.append(ReturnSpace(vacuum.stored_bytes(store)))
        return Proposal(
            summary,
            "Repair the store?",
            steps=tuple(steps),
            report=lambda outcome: _report(outcome.counts(SessionCounts).sessions),
            notes=("The indexes are built again from the messages, none of which is changed.",),
            details=details,
            counts=(SessionCounts(),),
        )


def _report(adopted: int) -> str:
    return "Rebuilt the indexes" + (
        f", and gave {counted(adopted, 'session')} their rows back." if adopted else "."
    )
