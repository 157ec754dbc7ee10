"""Jobs, with Hermes stopped."""

import asyncio
import json
import statistics
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes_tui.home.locate import Home
from hermes_tui.store.session_db import Store
from hermes_tui.units import format_bytes
from tests.benchmarks.bench import Line, bounded, compared, duration, timed_inside, uncached
from tests.benchmarks.stores import LONG_SESSION, add_conversation
from tests.benchmarks.timing import Run, interrupted, medians, our_command, ours, run, warm
from tests.support import damage
from tests.support.building import sql
from tests.support.secrets import KEY, add_leak

_DELETE = ("delete", "--keep-last", "20", "--include-open")
_SLIM = ("slim", "--include-live")


def _with_sizes(what, done):
    before, after = (format_bytes(done.json[key]) for key in ("bytes_before", "bytes_after"))
    return f"{what}: {done.json['rows']:,} rows, {before} to {after}"


def _row_ids(store):
    return {row_id for (row_id,) in sql(Home.around(store), "SELECT id FROM messages")}


def reclaim(bench):
    """A reclaim, against a plain DELETE of the same rows with a merge and a VACUUM."""
    store = bench.stores.standard
    copies = sorted(_row_ids(store) - _row_ids(bench.stores.reclaimed))

    def plain_delete():
        with bench.copy(store) as home:
            ids = home.folder / "ids"
            ids.write_text(json.dumps(copies))
            return timed_inside("plain", "delete", home.store, ids)

    mine, plain = medians(bench.times(3), partial(bench.job, store, "reclaim"), plain_delete)
    yield compared(_with_sizes("`reclaim`", mine), mine, "plain `DELETE`", plain, 0.5)


def _alone(bench, store, *command):
    (done,) = medians(bench.times(1), partial(bench.job, store, *command))
    return bounded(_with_sizes(f"`{' '.join(command)}`", done), done)


def delete(bench):
    """Deleting all but the last 20 runs of each scheduled job."""
    yield _alone(bench, bench.stores.standard, *_DELETE)


def slim(bench):
    """Slimming the 1 GB store."""
    yield _alone(bench, bench.stores.standard, *_SLIM)


def slim_images(bench):
    """Slimming 500 MB of images."""
    yield _alone(bench, bench.stores.images, *_SLIM)


def optimize_storage(bench):
    """Giving a 1 GB store of Hermes 0.19.0 the compact index."""
    yield _alone(bench, bench.stores.inline, "optimize-storage")


def redact(bench):
    """Redacting a key in one session, with its copies."""
    with bench.copy(bench.stores.standard) as home:
        add_leak(home)
        mine = ours(home.store, "redact", KEY, "--yes", "--json")
        assert mine.json["rows"]
        assert not mine.json["left_in"]
    theirs = bench.job(bench.stores.standard, "optimize")
    yield compared("`redact` of a key", mine, "`optimize`", theirs, 2)


def importing(bench):
    """Importing the 1 GB store into an empty home, against a rescue of it."""

    def into_an_empty_home():
        with bench.copy(bench.stores.standard) as source:
            store = source.folder / "empty" / "state.db"
            store.parent.mkdir()
            return uncached(store, "import", source.store, "--yes", "--json")

    def rescue():
        with bench.copy(bench.stores.standard) as home:
            return uncached(home.store, "rescue", home.folder / "rescued", "--yes")

    mine, rescued = medians(bench.times(1), into_an_empty_home, rescue)
    yield compared("`import` into an empty home", mine, "`rescue`", rescued, 1)
    yield bounded("`rescue`", rescued)


def _hermes_sessions(bench, home_folder, *arguments, may_fail=False):
    program = Path(bench.hermes).with_name("hermes")
    return run(program, "sessions", *arguments, may_fail=may_fail, HERMES_HOME=str(home_folder))


def against_hermes(bench):
    """Optimize, optimize-storage and rescue, against Hermes's own commands."""
    if not bench.hermes:
        return

    def by_hermes(store, *arguments):
        with bench.copy(store) as home:
            return _hermes_sessions(bench, home.folder, *arguments)

    standard, inline = bench.stores.standard, bench.stores.inline
    mine, theirs = medians(
        bench.times(3),
        partial(bench.job, standard, "optimize"),
        partial(by_hermes, standard, "optimize"),
    )
    yield compared("`optimize`", mine, "Hermes", theirs, 1)

    mine = bench.job(inline, "optimize-storage")
    theirs = by_hermes(inline, "optimize-storage", "--yes")
    yield compared("`optimize-storage`", mine, "Hermes", theirs, 0.25)

    with bench.copy(standard) as home:
        damage.zero_three_leaves(home)
        mine = ours(home.store, "rescue", home.folder / "ours", "--yes")
        files = ["--source", home.store, "--output", home.folder / "new.db"]
        recover = ["recover", "--allow-partial", *files]
        theirs = _hermes_sessions(bench, home.folder / "empty", *recover, may_fail=True)
    yield compared("`rescue`, three pages lost", mine, "Hermes's `recover`", theirs, 0.5)


def _tenfold(bench, large, usual, *command):
    at_ten, at_one = bench.job(large, *command), bench.job(usual, *command)
    return compared(f"`{' '.join(command)}` at 10 GB", at_ten, "at 1 GB", at_one, 12)


def reclaim_10gb(bench):
    """A reclaim at ten times the size."""
    yield _tenfold(bench, bench.stores.tenfold, bench.stores.standard, "reclaim")


def delete_10gb(bench):
    """The delete at ten times the size."""
    yield _tenfold(bench, bench.stores.tenfold, bench.stores.standard, *_DELETE)


def slim_10gb(bench):
    """The slim at ten times the size."""
    yield _tenfold(bench, bench.stores.tenfold, bench.stores.standard, *_SLIM)


def optimize_storage_10gb(bench):
    """Optimize-storage at ten times the size."""
    yield _tenfold(bench, bench.stores.inline_tenfold, bench.stores.inline, "optimize-storage")


def cancel(bench):
    """From Ctrl+C to the exit."""
    store = warm(bench.stores.standard)
    waited = interrupted(our_command(store, "diagnose", "--afresh"), 0.7)
    yield bounded("Ctrl+C while measuring", Run(waited), 1)
    for after in (5, 10, 15, 20):
        with bench.copy(store) as home:
            waited = interrupted(our_command(home.store, "reclaim", "--yes"), after)
        yield Line(f"Ctrl+C {after} s into a reclaim, rollback included", duration(waited))


class _Prunes(NamedTuple):
    each: Run
    new_rows: int
    new_bytes: int


def prune(bench):
    """Fifty prunes of three results, in place and as Hermes 0.22.2 stores them."""

    def measure(length, *, in_place):
        with bench.copy(bench.stores.small) as home:
            return asyncio.run(_fifty_prunes(home, length, in_place))

    short = measure(500, in_place=True)
    long = measure(5000, in_place=True)
    yield compared("In-place prune of 3 rows in 5,000", long.each, "in 500", short.each, 2)
    for way, prunes in {"in place": long, "as copies": measure(5000, in_place=False)}.items():
        added = f"{prunes.new_rows:,} new rows, {format_bytes(prunes.new_bytes)}"
        yield Line(f"50 such prunes, {way}: {added}", duration(50 * prunes.each.seconds))


async def _fifty_prunes(home, length, in_place):
    db = Store(home.store)
    await add_conversation(db, LONG_SESSION, length)
    rows_before, bytes_before = len(_row_ids(home.store)), home.store.stat().st_size
    held = await db.get_messages(LONG_SESSION)
    results = [at for at, message in enumerate(held) if message["role"] == "tool"]
    times = []
    for first in range(0, 150, 3):
        pruned = list(held)
        for at in results[first : first + 3]:
            pruned[at] = held[at] | {"content": f"[terminal] ({len(held[at]['content'])} chars)"}
        began = time.perf_counter()
        if in_place:
            await db.commit_prune(LONG_SESSION, held, pruned)
        else:
            await db.archive_and_compact(LONG_SESSION, pruned)
        times.append(time.perf_counter() - began)
        held = pruned
    new_rows = len(_row_ids(home.store)) - rows_before
    return _Prunes(Run(statistics.mean(times)), new_rows, home.store.stat().st_size - bytes_before)


GROUPS = (
    *(reclaim, delete, slim, slim_images, optimize_storage, redact, importing),
    *(against_hermes, cancel, prune),
    *(reclaim_10gb, delete_10gb, slim_10gb, optimize_storage_10gb),
)
