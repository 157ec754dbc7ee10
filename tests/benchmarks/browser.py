"""The browser. screens.py takes the timings inside it."""

from functools import partial

from tests.benchmarks.bench import bounded, compared, timed_inside
from tests.benchmarks.timing import medians, probe

_screen = partial(timed_inside, "screens")


def first_screen(bench):
    """The first frame with sizes, after a turn."""
    store = bench.stores.written_to
    _screen("first_visit", store)
    bench.write_a_turn(store)
    # Each run ends at its first frame, so all of them find the cache as it was before the turn.
    mine, empty = medians(
        bench.times(11), partial(probe, "first_frame", store), partial(probe, "first_frame")
    )
    yield compared("First screen with sizes, after a turn", mine, "an empty app", empty, 1.4)


def growth(bench):
    """A step down or up in Growth."""
    store = bench.stores.standard
    step = _screen("growth_steps", store)
    key = _screen("idle_list_keys", store)
    yield compared("The slowest kind of step in Growth", step, "a key in the list", key, 3)


def keys(bench):
    """Keys during a measurement, and large sessions in the reader."""
    stores = bench.stores
    cases = [
        ("Key in the list while measuring, 55,000 sessions", "list_keys", stores.many_sessions),
        ("Key in the reader while measuring, 189,000 rows", "reader_keys", stores.long_session),
        ("The same, 5,000 messages", "reader_keys", stores.long_conversation),
        ("Opening a session of 189,000 rows", "open_reader", stores.long_session),
        ("Opening a session of 5,000 messages", "open_reader", stores.long_conversation),
    ]
    for what, name, store in cases:
        yield compared(what, _screen(name, store), "the demo", _screen(name, stores.small), 2)
    long = stores.long_conversation
    opening, reader = _screen("open_context", long), _screen("open_reader", long)
    yield compared("Opening Context on 5,000 messages", opening, "the reader", reader, 2)
    cursor, in_list = _screen("context_keys", long), _screen("list_keys", long)
    yield compared("Key in Context while measuring", cursor, "the list", in_list, 1)
    stall = _screen("longest_stall", stores.huge_message)
    yield bounded("Longest stall with a 16 MB message", stall, 1)
    yield bounded("The Prune tab after a changed value", _screen("what_if", stores.standard), 1)


def browser_10gb(bench):
    """The memory of every tab at 10 GB."""
    yield bounded("Every tab at 10 GB", _screen("tour", bench.stores.tenfold))


GROUPS = (first_screen, growth, keys, browser_10gb)
