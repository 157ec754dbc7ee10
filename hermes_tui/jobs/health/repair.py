"""Repair: mend in place what can be mended without touching a message."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.errors import RefusedError
from hermes_tui.home import cjk_tokenizer
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.changes.change import SessionCounts
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.store.health import orphans, reindexing, trial
from hermes_tui.store.health.mends import Mend
from hermes_tui.store.health.problems import Problem
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted


@dataclass(frozen=True)
class Rebuild(Step):
    problems: frozenset[str]
    mends: tuple[Mend, ...]  # of an unwritable store
    usual_form: bool  # what the SQLite that last wrote the store indexes; see `indexes.trigrams`
    needs_store_alone = True
    changes_messages = False
    expects_damage = True

    @property
    def distrusts_search(self) -> bool:
        """If so, the old search indexes are cut loose unread, and a VACUUM must follow."""
        return "damaged_index" in self.problems or any(mend.rebuilds_search for mend in self.mends)

    @property
    def rebuilds_search(self) -> bool:
        return self.distrusts_search or self.problems != {"unwritable"}

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        if not self.rebuilds_search:
            return []
        return [(home.store.resolve().parent, vacuum.stored_bytes(home.store))]

    async def run(self, writer: Writer) -> None:
        saved = await self._save_what_is_replaced(writer)
        adopted = []
        async with writer.one_transaction():
            await writer.run_alone(trial.apply, self.mends)
            if "damaged_index" in self.problems:
                writer.progress.begin("Building the indexes")
                await writer.run_alone(reindexing.replace_ordinary)
            # The orphaned rows are counted again, since a damaged index can hide them.
            if (await writer.read(orphans.count)).rows:
                adopted = await writer.run_alone(orphans.adopt)
            if self.rebuilds_search:
                await writer.run_alone(
                    reindexing.replace_search,
                    self.usual_form,
                    writer.progress,
                    is_damaged=self.distrusts_search,
                    afresh=any(mend.rebuilds_search for mend in self.mends),
                )

        outcome = writer.outcome
        outcome.counts(SessionCounts).sessions = len(adopted)
        if adopted:
            outcome.notes.append(f"To see them: hermes-tui list --source {orphans.SOURCE}")
        outcome.notes += [mend.afterwards for mend in self.mends if mend.afterwards]
        outcome.notes.append(f"The definitions and markers that were replaced are in {saved}.")
        fault = await writer.read(trial.find_fault, _cjk_check(writer.home))
        if fault:  # a damaged index had kept it from showing
            outcome.leave_unfinished(fault.problem.what, fault.problem.remedy)

    async def _save_what_is_replaced(self, writer: Writer) -> Path:
        path = writer.home.our_folder / "repairs" / f"{time.strftime('%Y%m%d-%H%M%S')}.json"
        dropped = [mend.drops for mend in self.mends]
        replaced = await writer.read(reindexing.replaced_by_a_repair, dropped)
        new_files.write_atomically(path, [json.dumps(replaced, indent=1, default=repr).encode()])
        return path

    def report(self, outcome: Outcome) -> str:
        sentences = []
        if self.rebuilds_search:
            sentences.append("Rebuilt the indexes.")
        adopted = outcome.counts(SessionCounts).sessions
        if adopted:
            sentences.append(f"Gave {counted(adopted, 'session')} their rows back.")
        if self.mends and not outcome.unfinished:
            sentences.append("A trial shows that Hermes can save messages again.")
        return " ".join(sentences)


@dataclass(frozen=True)
class Repair(Job):
    """Mend bad indexes, orphaned messages, and what keeps Hermes from saving.

    No message is changed. `hermes-tui check` says whether this or `rescue` is what a store needs.
    """

    name = "repair"
    title = "Repair"
    brief = "Check the store, and mend what is wrong with it"
    reads_store = False
    may_need_store_alone = True

    async def propose(self, inspection: Inspection) -> Proposal:
        home = inspection.home
        examined = await examine(
            home.store,
            Depth.EVERYTHING,
            inspection.progress,
            is_held=not inspection.alone,
            hermes_loads_cjk=_cjk_check(home),
        )
        problems = [problem for problem in examined if not problem.is_warning]
        names = [problem.name for problem in problems]
        details = {"problems": names, "sessions": 0}
        if not problems:
            return Proposal("The store is sound. There is nothing to repair.", details=details)
        for problem in problems:
            refusal = _refusal(problem, inspection)
            if refusal:
                return Proposal(problem.what, blockers=(refusal,), details=details)

        rebuild = await _rebuild_step(inspection, frozenset(names))
        steps: list[Step] = [rebuild]
        if rebuild.distrusts_search or "unfinished_migration" in names:
            steps.append(ReturnSpace(vacuum.stored_bytes(home.store)))
        warnings = [problem.what for problem in problems]
        warnings += [f"Repair will {mend.action}." for mend in rebuild.mends]
        return Proposal(
            f"{counted(len(problems), 'problem')} can be mended without changing a message.",
            "Repair the store?",
            steps=tuple(steps),
            report=rebuild.report,
            warnings=tuple(warnings),
            details=details,
            counts=(SessionCounts(),),
        )


def _cjk_check(home: Home) -> Callable[[], bool]:
    return partial(cjk_tokenizer.hermes_loads_it, home)


def _refusal(problem: Problem, inspection: Inspection) -> RefusedError | None:
    if not problem.is_for_repair:
        return RefusedError(f"{problem.what} Repair cannot mend that.", problem.remedy)
    if problem.name == "unfinished_migration" and not inspection.alone:
        message = f"{inspection.holders} It may still be moving the search index."
        return RefusedError(message, problem.remedy)
    return None


async def _rebuild_step(inspection: Inspection, problems: frozenset[str]) -> Rebuild:
    fault = None
    if "unwritable" in problems:
        fault = await inspection.store.read(trial.find_fault, _cjk_check(inspection.home))
    header = await read_pages(inspection.home.store, lambda pages: pages.header)
    usual_form = trigrams.form_of_release(header.sqlite_version if header else 0)
    return Rebuild(problems, fault.mends if fault else (), usual_form)
