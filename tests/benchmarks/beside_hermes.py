"""Our work beside a real Hermes that appends all the while. See also wal_reclaim.py."""

from hermes_tui.units import format_bytes
from tests.benchmarks.bench import Line, bounded, judged
from tests.benchmarks.timing import Run, interrupted, our_command, ours
from tests.interop.hermes import Hermes
from tests.support.building import sql

_READS = ("list", "diagnose --afresh", "search --scan nowhere")
_JOBS = ("reclaim -y", "undo -y", "delete -y --source cli", "optimize -y")


def _in_each_mode(bench, store):
    """Yields the journal mode, a copy of the store, and a Hermes that is appending to it."""
    if not bench.hermes:
        return
    for mode in ("DELETE", "WAL"):
        with bench.copy(store) as home:
            ours(home.store, "optimize", "--incremental", "--yes")
            sql(home, f"PRAGMA journal_mode = {mode}")
            with Hermes(bench.hermes, home) as hermes:
                hermes.create("busy")
                hermes.start_appending("busy")
                yield mode, home, hermes


def _slowest_append(what, home, hermes):
    log = hermes.stop_appending()
    stored = sql(home, "SELECT count(*) FROM messages WHERE session_id = 'busy'")[0][0]
    lost = len(log["appended"]) - stored + len(log["errors"])
    line = bounded(f"{what} ({lost} of {stored:,} lost)", Run(log["slowest"]), 1)
    return line._replace(met="NO") if lost else line


def appends(bench):
    """Hermes's slowest append beside our reads and jobs, each of which is stopped after 20 s."""
    for mode, home, hermes in _in_each_mode(bench, bench.stores.standard):
        for command in (*_READS, *_JOBS):
            interrupted(our_command(home.store, *command.split()), 20)
        yield _slowest_append(f"Hermes's slowest append, {mode}", home, hermes)


def live_shrinking(bench):
    """Upkeep to its end beside Hermes, on a store that is small enough for that."""
    for mode, home, hermes in _in_each_mode(bench, bench.stores.modest):
        done = ours(home.store, "upkeep", "--json")
        size = home.store.stat().st_size
        yield _slowest_append(f"Slowest append beside upkeep, {mode}", home, hermes)
        packed_copy = home.folder / "packed.db"
        sql(home, "VACUUM INTO ?", str(packed_copy))
        packed = packed_copy.stat().st_size
        sizes = f"{format_bytes(done.json['bytes_before'])} to {format_bytes(size)}"
        baseline = f"{format_bytes(packed)}, a full `VACUUM`"
        line = Line(f"Upkeep, {mode}", sizes, baseline, f"{size / packed:.2f}x", "1.15x")
        yield judged(line, size < 1.15 * packed, done.memory)


GROUPS = (appends, live_shrinking)
