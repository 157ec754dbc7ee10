"""One run of every job on the `small_home` fixture, for the tests that all jobs share."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from tests.support import damage
from tests.support.bulk import add_bulk, add_clutter, add_doubled_session, write_full_policy
from tests.support.running import job
from tests.support.secrets import KEY, add_leak
from tests.support.shapes import reshape
from tests.support.stray import add_stray_history, move_store_aside


@dataclass(frozen=True)
class Case:
    line: str
    session: str | None = "big"  # one that the job changes
    after: str = ""  # the job that ran before it
    release: str = "0.22.2"
    setup: Callable = lambda home: None
    needs_store_alone: bool = False
    writes_store: bool = True
    is_sick: bool = False  # before the job

    @property
    def command(self):
        return self.line.split()

    def prepare(self, home):
        reshape(home.store, self.release)
        self.setup(home)
        if self.after:
            job(home, *self.after.split())


CASES = {
    "reclaim": Case("sessions reclaim"),
    "reclaim, inline index in WAL": Case("sessions reclaim", release="0.19.0"),
    "clean-up": Case("sessions clean-up"),
    "optimize": Case("sessions optimize", None, needs_store_alone=True),
    "optimize-storage": Case(
        "sessions optimize-storage", None, release="0.19.0", needs_store_alone=True
    ),
    "switch to incremental": Case("sessions optimize --incremental", None, needs_store_alone=True),
    "upkeep": Case("upkeep", setup=write_full_policy, after="sessions optimize --incremental"),
    "rename": Case("sessions rename big Renamed", None),
    "pin": Case("sessions pin big", None),
    "unpin": Case("sessions unpin big", None, after="sessions pin big"),
    "delete": Case("sessions delete --larger-than 20kB"),
    "archive": Case("sessions archive --source cli"),
    "unarchive": Case("sessions unarchive big", after="sessions archive big"),
    "prune": Case("prune fresh", "fresh"),
    "slim": Case("sessions slim --include-live", setup=add_bulk),
    "restore of a slim": Case(
        "sessions restore big", setup=add_bulk, after="sessions slim --include-live"
    ),
    "restore of a delete": Case(
        "sessions restore middle", None, after="sessions delete middle fresh"
    ),
    "keep": Case("sessions keep big", None, writes_store=False),
    "undouble": Case("sessions undouble", "doubled", setup=add_doubled_session),
    "redact": Case(
        f"redact {KEY}", None, setup=add_leak, after="slim --include-live", needs_store_alone=True
    ),
    "redact a row": Case("redact --row 1", None),
    "files clean": Case("files clean", None, setup=add_clutter, writes_store=False),
    "repair": Case(
        "sessions repair",
        None,
        setup=damage.ruin_search_index,
        is_sick=True,
        needs_store_alone=True,
    ),
    "rescue": Case(
        "rescue --install",
        None,
        setup=damage.zero_three_leaves,
        is_sick=True,
        needs_store_alone=True,
    ),
    "import": Case("import", setup=add_stray_history),
    "import of a whole store": Case("import", None, setup=move_store_aside),
    "undo of an import": Case("undo", None, setup=add_stray_history, after="import"),
    "undo of a reclaim": Case("undo", after="sessions reclaim"),
    "undo of a slim": Case("undo", setup=add_bulk, after="sessions slim"),
    "undo of a prune": Case("undo", "fresh", after="prune fresh"),
    "undo of a delete": Case("undo", None, after="sessions delete middle fresh"),
}


def each_case(wanted=lambda case: True):
    cases = [pytest.param(case, id=name) for name, case in CASES.items() if wanted(case)]
    return pytest.mark.parametrize("case", cases)
