"""What every group of measurements is given, and the lines of the table that it yields."""

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes_tui.home.locate import Home
from hermes_tui.units import format_bytes
from tests.benchmarks.stores import Stores
from tests.benchmarks.timing import ours, probe, scratch_copy, warm
from tests.interop.hermes import Hermes
from tests.support.building import sql, talk, writing

MEMORY_TARGET = 250e6


@dataclass
class Bench:
    stores: Stores
    hermes: str | None  # the interpreter of a Hermes
    release: Path | None  # the source of an earlier hermes-tui
    runs: int | None

    def times(self, usual):
        return self.runs or usual

    def copy(self, store):
        return scratch_copy(store, self.stores.folder)

    def job(self, store, *arguments):
        """On a copy, with nothing cached."""
        with self.copy(store) as home:
            return uncached(home.store, *arguments, "--yes", "--json")

    def write_a_turn(self, store):
        """To the session that has the most live rows: by Hermes, or else as Hermes would."""
        home = Home.around(store)
        session = sql(home, "SELECT id FROM sessions ORDER BY message_count DESC LIMIT 1")[0][0]
        with Hermes(self.hermes, home) if self.hermes else writing(home) as writer:
            writer.append(session, talk(4, began=time.time() - 60))


def uncached(store, *arguments, **environment):
    """With a cache folder of its own, so that the usual one stays as it is."""
    folder = Path(os.environ["XDG_CACHE_HOME"]).with_name("empty-cache")
    shutil.rmtree(folder, ignore_errors=True)
    return ours(store, *arguments, XDG_CACHE_HOME=str(folder), **environment)


def timed_inside(module, name, store, *arguments):
    """For a probe that prints its own seconds, or 0 for those of its whole process."""
    done = probe(module, name, warm(store), *arguments)
    return done._replace(seconds=done.json or done.seconds)


class Line(NamedTuple):
    what: str
    ours: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    memory: str = ""
    met: str = ""


def duration(seconds):
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s"


def judged(line, is_met, memory):
    if memory:
        line = line._replace(memory=format_bytes(memory))
    return line._replace(met="yes" if is_met and memory < MEMORY_TARGET else "NO")


def compared(what, mine, against, theirs, target):
    ratio = mine.seconds / theirs.seconds
    baseline = f"{duration(theirs.seconds)}, {against}"
    line = Line(what, duration(mine.seconds), baseline, f"{ratio:.2f}x", f"{target:g}x")
    return judged(line, ratio <= target, mine.memory)


def bounded(what, mine, most=None):
    """Within `most` seconds, or else only within the memory target."""
    if most is None:
        line = Line(what, duration(mine.seconds), target=format_bytes(MEMORY_TARGET))
        return judged(line, True, mine.memory)
    line = Line(what, duration(mine.seconds), target=duration(most))
    return judged(line, mine.seconds < most, mine.memory)
