"""Commands that only read."""

import asyncio
import shutil
import time
from contextlib import aclosing
from functools import partial

from hermes_tui.store.reading.query import Query
from hermes_tui.store.reading.search import Search
from hermes_tui.store.session_db import Store
from tests.benchmarks.bench import bounded, compared, timed_inside, uncached
from tests.benchmarks.timing import Run, medians, ours, run, warm
from tests.interop.hermes import Hermes

_LIST = ("list", "--limit", "20")
_NO_HIT = "qzxjvk"


def _after_a_turn(bench, store, *command):
    bench.write_a_turn(store)
    return ours(store, *command)


def cached(bench):
    """The list and diagnose after a turn, against the same with nothing cached."""
    store = warm(bench.stores.written_to)
    ours(store, "diagnose")
    for command in (_LIST, ("diagnose",)):
        after, without = medians(
            bench.times(3),
            partial(_after_a_turn, bench, store, *command),
            partial(uncached, store, *command),
        )
        what = f"`{' '.join(command)}` after a turn"
        yield compared(what, after, "nothing cached", without, 0.35)


def against_release(bench):
    """The list, diagnose and check with nothing cached, against those of --release."""
    if not bench.release:
        return
    store = warm(bench.stores.standard)
    targets = {"sessions list --json": 1.1, "diagnose --json": 1.1, "check --json": 1.3}
    for command, target in targets.items():
        now, before = medians(
            bench.times(3),
            partial(uncached, store, *command.split()),
            partial(uncached, store, *command.split(), PYTHONPATH=str(bench.release)),
        )
        yield compared(f"`{command}`, nothing cached", now, "the release", before, target)


def upkeep(bench):
    """Upkeep with nothing to do, after a turn."""
    store = warm(bench.stores.reclaimed)
    ours(store, "upkeep")
    idle, listing = medians(
        bench.times(3),
        partial(_after_a_turn, bench, store, "upkeep"),
        partial(uncached, store, *_LIST),
    )
    what = "`upkeep` with nothing to do, after a turn"
    yield compared(what, idle, "the uncached list", listing, 0.5)


def scan(bench):
    """A search that reads every row."""
    store = warm(bench.stores.standard)
    mine, like = medians(
        bench.times(3),
        partial(ours, store, "search", "--scan", _NO_HIT),
        partial(timed_inside, "plain", "like", store, _NO_HIT),
    )
    yield compared("`search --scan` with no hit", mine, "SQL `LIKE`", like, 3)


def search(bench):
    """The first hits from the index, against Hermes's own."""

    async def first_hits(store, text):
        began = time.perf_counter()
        async with Store(store).connect() as db, aclosing(Search(Query(text)).hits(db)) as pages:
            await anext(pages, None)
            return Run(time.perf_counter() - began)

    if not bench.hermes:
        return
    with bench.copy(bench.stores.standard) as home, Hermes(bench.hermes, home) as hermes:
        for text in ("return", "socket timeout", "数据库"):
            mine, theirs = medians(
                bench.times(9),
                lambda text=text: asyncio.run(first_hits(home.store, text)),
                lambda text=text: Run(hermes.time_search(text)),
            )
            yield compared(f"First hits for “{text}”", mine, "Hermes", theirs, 1)


def files(bench):
    """Listing a home of 200,000 files."""
    store = bench.stores.many_files
    mine, du = medians(
        bench.times(7),
        partial(ours, store, "files", "list"),
        partial(run, shutil.which("du"), "-s", store.parent),
    )
    yield compared("`files list`, 200,000 files", mine, "`du`", du, 2)


def reading_10gb(bench):
    """The list and diagnose at ten times the size."""
    for command in (_LIST, ("diagnose",)):
        large = uncached(warm(bench.stores.tenfold), *command)
        usual = uncached(warm(bench.stores.standard), *command)
        what = f"`{' '.join(command)}` at 10 GB, nothing cached"
        yield compared(what, large, "at 1 GB", usual, 12)


def memory(bench):
    """The most memory of every screen and 13 commands, on stores of four shapes."""
    stores = bench.stores
    shapes = {
        "1 GB": stores.standard,
        "55,000 sessions": stores.many_sessions,
        "189,000 rows": stores.long_session,
        "50 MB rows": stores.huge_rows,
    }
    for shape, store in shapes.items():
        listing = uncached(warm(store), "list", "--json")
        largest = listing.json[0]["id"]
        runs = [("list", listing), ("every screen", timed_inside("screens", "tour", store))]
        reads = ["diagnose", "tune", "search log", f"search --scan {_NO_HIT}"]
        for command in [*reads, "show --unfold ID", "export ID", "read ID"]:
            runs.append((command, ours(store, *command.replace("ID", largest).split())))
        with bench.copy(store) as home:
            for command in ("prune ID", "reclaim ID", "undo", "delete ID", "undo"):
                arguments = command.replace("ID", largest).split()
                runs.append((command, ours(home.store, *arguments, "--yes")))
        command, worst = max(runs, key=lambda named: named[1].memory)
        yield bounded(f"Most memory, {shape}: {command}", worst)


GROUPS = (cached, against_release, upkeep, scan, search, files, reading_10gb, memory)
