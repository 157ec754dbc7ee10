"""Each public method of `Suite` is a group of measurements, which it yields as lines of the table."""

import asyncio
import json
import os
import shutil
import statistics
import time
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes_tui.store.reading.query import Query
from hermes_tui.store.reading.search import Search
from hermes_tui.store.session_db import Store
from hermes_tui.units import format_bytes
from tests.benchmarks.stores import LONG_SESSION, add_conversation
from tests.benchmarks.timing import (
    Run,
    interrupted,
    medians,
    our_command,
    ours,
    probe,
    run,
    scratch_copy,
    warm,
)
from tests.interop.hermes import Hermes, may_write_beside
from tests.support import damage
from tests.support.building import sql
from tests.support.secrets import KEY, add_leak

MEMORY_TARGET = 250e6


class Line(NamedTuple):
    what: str
    ours: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    memory: str = ""
    met: str = ""


def _time(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _verdict(met, memory):
    return format_bytes(memory) if memory else "", "yes" if met and memory < MEMORY_TARGET else "NO"


def compared(what, mine, against, theirs, target):
    ratio = mine.seconds / theirs.seconds
    times = _time(mine.seconds), f"{_time(theirs.seconds)}, {against}"
    return Line(
        what, *times, f"{ratio:.2f}x", f"{target:g}x", *_verdict(ratio <= target, mine.memory)
    )


def bounded(what, mine, most=None):
    target = _time(most) if most else format_bytes(MEMORY_TARGET)
    return Line(
        what,
        _time(mine.seconds),
        "",
        "",
        target,
        *_verdict(not most or mine.seconds < most, mine.memory),
    )


def _timed_inside(module, name, store, *arguments):
    done = probe(module, name, warm(store), *arguments)
    return done._replace(seconds=done.json or done.seconds)


_screen, _plain = partial(_timed_inside, "screens"), partial(_timed_inside, "plain")


def _uncached_list(store):
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    return ours(store, "sessions", "list", "--json")


class Suite:
    def __init__(self, stores, hermes):
        self.stores, self.hermes = stores, hermes

    def _copy(self, store):
        return scratch_copy(store, self.stores.folder)

    def _job(self, store, *arguments):
        with self._copy(store) as home:
            return ours(home.store, *arguments, "--yes", "--json")

    def first_screen(self):
        for name, store in {
            "1 GB": self.stores.standard,
            "55,000 sessions": self.stores.many_sessions,
        }.items():
            yield self._first_screen(name, warm(store))

    def _first_screen(self, name, store):
        ours(store, "sessions", "list")  # the first opening
        mine, empty = medians(
            15, partial(probe, "first_frame", store), partial(probe, "first_frame")
        )
        return compared(f"First screen with sizes, {name}", mine, "an empty app", empty, 1.4)

    def keys(self):
        stores = self.stores
        for what, name, store in (
            ("Key in the list during a scan, 55,000 sessions", "list_keys", stores.many_sessions),
            ("Key in the reader during a scan, 189,000 rows", "reader_keys", stores.long_session),
            (
                "Key in the reader during a scan, 5,000 messages",
                "reader_keys",
                stores.long_conversation,
            ),
            ("Opening a session of 189,000 rows", "open_reader", stores.long_session),
            ("Opening a session of 5,000 messages", "open_reader", stores.long_conversation),
        ):
            mine, small = medians(
                1, partial(_screen, name, store), partial(_screen, name, stores.small)
            )
            yield compared(what, mine, "the demo", small, 2)
        yield bounded(
            "Longest stall with a 16 MB message", _screen("longest_stall", stores.huge_message), 1
        )
        yield bounded("What-if after a changed value", _screen("what_if", stores.standard), 1)

    def reading(self):
        store = warm(self.stores.standard)
        listing, diagnosis, grouped, summed = medians(
            7,
            partial(_uncached_list, store),
            partial(ours, store, "diagnose", "--json"),
            partial(_plain, "group_by", store),
            partial(_plain, "bare_sum", store),
        )
        yield compared(
            "`sessions list --json`, nothing cached", listing, "`GROUP BY`", grouped, 0.6
        )
        yield bounded("The same, cached", ours(store, "sessions", "list", "--json"))
        yield Line(
            "The floor: one bare `sum()`",
            _time(summed.seconds),
            "",
            f"{summed.seconds / grouped.seconds:.2f}x",
        )
        yield compared("`diagnose`", diagnosis, "`sessions list`", listing, 1.5)

    def search(self):
        async def first_hits(store, text):
            began = time.perf_counter()
            async with (
                Store(store).connect() as db,
                aclosing(Search(Query(text)).hits(db)) as pages,
            ):
                await anext(pages, None)
                return Run(time.perf_counter() - began)

        if not self.hermes:
            return
        with self._copy(self.stores.standard) as home, Hermes(self.hermes, home) as hermes:
            for text in ("return", "socket timeout", "数据库"):
                mine, theirs = medians(
                    9,
                    lambda t=text: asyncio.run(first_hits(home.store, t)),
                    lambda t=text: Run(hermes.time_search(t)),
                )
                yield compared(f"First hits for “{text}”", mine, "Hermes", theirs, 1)

    def reclaim(self):
        with self._copy(self.stores.standard) as home:
            before = set(sql(home, "SELECT id FROM messages"))
            ours(home.store, "sessions", "reclaim", "--yes")
            gone = sorted(
                row_id for (row_id,) in before - set(sql(home, "SELECT id FROM messages"))
            )

        def plain_delete():
            with self._copy(self.stores.standard) as home:
                (home.folder / "ids").write_text(json.dumps(gone))
                return _plain("delete", home.store, home.folder / "ids")

        mine, plain = medians(
            1, partial(self._job, self.stores.standard, "sessions", "reclaim"), plain_delete
        )
        yield compared("`sessions reclaim`", mine, "plain `DELETE`", plain, 0.5)
        before, after, undo = (
            format_bytes(mine.json[key]) for key in ("bytes_before", "bytes_after", "undo_bytes")
        )
        yield Line(f"What it did: {len(gone):,} rows, undo file {undo}", f"{before} to {after}")

    def _beside_hermes(self, store, name, target, times):
        def hermes_does_it():
            with self._copy(store) as home:
                yes = ["--yes"] * (name == "optimize-storage")
                return run(
                    Path(self.hermes).with_name("hermes"),
                    "sessions",
                    name,
                    *yes,
                    HERMES_HOME=str(home.folder),
                )

        we_do_it = partial(self._job, store, "sessions", name)
        if not self.hermes:
            return bounded(f"`sessions {name}`", we_do_it())
        mine, theirs = medians(times, we_do_it, hermes_does_it)
        return compared(f"`sessions {name}`", mine, "Hermes", theirs, target)

    def optimize(self):
        yield self._beside_hermes(self.stores.standard, "optimize", 1, times=3)

    def optimize_storage(self):
        yield self._beside_hermes(self.stores.inline, "optimize-storage", 0.25, times=1)

    def upkeep(self):
        with self._copy(self.stores.standard) as home:
            ours(home.store, "upkeep")
            idle, listing = medians(
                3, partial(ours, home.store, "upkeep"), partial(_uncached_list, home.store)
            )
            yield compared("`upkeep` with nothing to do", idle, "the uncached list", listing, 0.5)
            sql(home, "UPDATE sessions SET title = 'Written to' WHERE rowid = 1")
            idle = ours(home.store, "upkeep")
            yield compared(
                "The same, after Hermes has written", idle, "the uncached list", listing, 0.5
            )

    def slim(self):
        yield bounded(
            "Slimming 500 MB of images",
            self._job(self.stores.images, "sessions", "slim", "--include-live"),
        )

    def files(self):
        store = self.stores.many_files
        mine, du = medians(
            7,
            partial(ours, store, "files", "list"),
            partial(run, shutil.which("du"), "-s", store.parent),
        )
        yield compared("`files list`, 200,000 files", mine, "`du`", du, 2)

    def rescue(self):
        with self._copy(self.stores.standard) as home:
            damage.zero_three_leaves(home)
            mine = ours(home.store, "rescue", home.folder / "ours", "--yes")
            if not self.hermes:
                yield bounded("`rescue`", mine)
                return
            recover = [
                "sessions",
                "recover",
                "--allow-partial",
                "--source",
                home.store,
                "--output",
                home.folder / "new.db",
            ]
            theirs = run(
                Path(self.hermes).with_name("hermes"),
                *recover,
                may_fail=True,
                HERMES_HOME=str(home.folder / "empty"),
            )
            yield compared(
                "`rescue`, three pages lost", mine, "`hermes sessions recover`", theirs, 0.5
            )

    def redact(self):
        """Of a key in one session, with its copies. The time goes into searching and rewriting."""
        with self._copy(self.stores.standard) as home:
            add_leak(home)
            mine = ours(home.store, "redact", KEY, "--yes", "--json")
            assert mine.json["rows"] and not mine.json["left_in"]
        theirs = self._job(self.stores.standard, "optimize")
        yield compared("`redact` of a key", mine, "`optimize`", theirs, 2)

    def prune(self):
        short, long, old = (
            self._fifty_prunes(*how) for how in ((500, True), (5000, True), (5000, False))
        )
        yield compared(
            "In-place prune of 3 rows in 5,000", Run(long[0]), "in 500", Run(short[0]), 2
        )
        for path, (seconds, rows, size) in {"in place": long, "old path": old}.items():
            yield Line(
                f"50 such prunes, {path}: {rows:,} new rows, {format_bytes(size)}",
                _time(50 * seconds),
            )

    def _fifty_prunes(self, length, in_place):
        async def commit(home):
            db, times = Store(home.store), []
            await add_conversation(db, LONG_SESSION, length)
            before, held = _measures(home), await db.get_messages(LONG_SESSION)
            results = [at for at, message in enumerate(held) if message["role"] == "tool"]
            for first in range(0, 150, 3):
                pruned = list(held)
                for at in results[first : first + 3]:
                    pruned[at] = held[at] | {
                        "content": f"[terminal] ({len(held[at]['content'])} chars)"
                    }
                began = time.perf_counter()
                await (
                    db.commit_prune(LONG_SESSION, held, pruned)
                    if in_place
                    else db.archive_and_compact(LONG_SESSION, pruned)
                )
                times.append(time.perf_counter() - began)
                held = pruned
            return statistics.mean(times), *(
                now - then for now, then in zip(_measures(home), before, strict=True)
            )

        with self._copy(self.stores.small) as home:
            return asyncio.run(commit(home))

    def appends(self):
        """Each job is stopped after 20 s: paced, it would take many minutes."""
        for mode in ("delete", "wal") if self.hermes else ():
            with self._copy(self.stores.standard) as home:
                ours(home.store, "sessions", "optimize", "--incremental", "--yes")
                sql(home, f"PRAGMA journal_mode = {mode}")
                jobs = [
                    "sessions reclaim -y",
                    "undo -y",
                    "sessions delete -y --source cli",
                    "sessions optimize -y",
                ]
                jobs *= may_write_beside(home)
                with Hermes(self.hermes, home) as hermes:
                    hermes.create("busy")
                    hermes.start_appending("busy")
                    for command in (
                        "sessions list",
                        "diagnose",
                        "sessions search --scan nowhere",
                        *jobs,
                    ):
                        interrupted(our_command(home.store, *command.split()), 20)
                    log = hermes.stop_appending()
                ((stored,),) = sql(home, "SELECT count(*) FROM messages WHERE session_id = 'busy'")
                lost = len(log["appended"]) - stored + len(log["errors"])
                what = (
                    f"Hermes's slowest append, {mode.upper()}, scans{' and jobs' if jobs else ''}"
                )
                yield bounded(
                    f"{what} ({lost} of {stored:,} lost)", Run(log["slowest"]), 1e-9 if lost else 1
                )

    def live_shrinking(self):
        """Upkeep to its end, on a store that is small enough for that."""
        for mode in ("delete", "wal") if self.hermes else ():
            with self._copy(self.stores.modest) as home:
                ours(home.store, "sessions", "optimize", "--incremental", "--yes")
                sql(home, f"PRAGMA journal_mode = {mode}")
                if not may_write_beside(home):
                    continue
                with Hermes(self.hermes, home) as hermes:
                    hermes.create("busy")
                    hermes.start_appending("busy")
                    done, size = ours(home.store, "upkeep", "--json"), home.store.stat().st_size
                    log = hermes.stop_appending()
                ((stored,),) = sql(home, "SELECT count(*) FROM messages WHERE session_id = 'busy'")
                lost = len(log["appended"]) - stored + len(log["errors"])
                packed = ours(home.store, "sessions", "optimize", "--yes", "--json").json[
                    "bytes_after"
                ]
                sizes = f"{format_bytes(done.json['bytes_before'])} to {format_bytes(size)}"
                met = _verdict(size < 1.15 * packed, done.memory)
                yield Line(
                    f"Upkeep, {mode.upper()}",
                    sizes,
                    format_bytes(packed),
                    f"{size / packed:.2f}x",
                    "1.15x",
                    *met,
                )
                yield bounded(
                    f"Slowest append ({lost} of {stored:,} lost)",
                    Run(log["slowest"]),
                    1e-9 if lost else 1,
                )

    def cancel(self):
        store = warm(self.stores.standard)
        yield bounded("Ctrl+C in a scan", Run(interrupted(our_command(store, "diagnose"), 0.7)), 1)
        for after in (5, 10, 15, 20):
            with self._copy(store) as home:
                waited = interrupted(our_command(home.store, "sessions", "reclaim", "-y"), after)
            yield Line(f"Ctrl+C {after} s into a reclaim, rollback included", _time(waited))

    def shapes(self):
        stores = self.stores
        for name, store in {
            "1 GB": stores.standard,
            "55,000 sessions": stores.many_sessions,
            "189,000 rows": stores.long_session,
            "50 MB rows": stores.huge_rows,
        }.items():
            listing = _uncached_list(warm(store))
            largest = listing.json[0]["id"]
            runs = {"sessions list": listing, "every screen": _screen("tour", store)}
            for command in (
                "diagnose",
                "tune",
                "sessions search log",
                "sessions search --scan nowhere",
            ):
                runs[command] = ours(store, *command.split())
            for command in ("sessions show --unfold", "sessions export", "sessions read"):
                runs[command] = ours(store, *command.split(), largest)
            with self._copy(store) as home:
                for command in (
                    f"prune {largest}",
                    f"sessions reclaim {largest}",
                    "undo",
                    f"sessions delete {largest}",
                    "undo ",
                ):
                    runs[command.replace(largest, "ID")] = ours(
                        home.store, *command.split(), "--yes"
                    )
            worst = max(runs, key=lambda command: runs[command].memory)
            yield bounded(f"Most memory of {len(runs)} runs, {name}: {worst.strip()}", runs[worst])

    def tenfold(self):
        small, large = self.stores.standard, self.stores.tenfold
        yield self._first_screen("10 GB", warm(large))
        for name, measure in {
            "sessions list": _uncached_list,
            "diagnose": lambda s: ours(s, "diagnose"),
        }.items():
            times = [measure(warm(store)) for store in (large, small)]
            yield compared(f"`{name}`, 10 GB", times[0], "1 GB", times[1], 12)
        yield bounded("Every screen, 10 GB", _screen("tour", large))
        times = [self._job(store, "sessions", "reclaim") for store in (large, small)]
        yield compared("`sessions reclaim`, 10 GB", times[0], "1 GB", times[1], 12)


def _measures(home):
    return sql(home, "SELECT count(*) FROM messages")[0][0], home.store.stat().st_size
