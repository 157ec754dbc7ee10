import os

import pytest

from hermes_tui.store.sizes import cache
from hermes_tui.store.sizes.scan import Scan
from hermes_tui.ui.catalog import Catalog
from hermes_tui.workspace import Workspace
from tests.support.building import add_session, sql, talk
from tests.support.running import ask, holder


@pytest.fixture(autouse=True)
def _every_store_is_cached(monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST_STORE", 0)
    monkeypatch.setattr(cache, "SETTLED_AFTER", -1)
    monkeypatch.setattr(cache, "_LARGEST", 3)


def listed(home):
    return ask(home, "sessions", "list")


async def test_a_second_look_measures_nothing(home, monkeypatch):
    first = listed(home)
    monkeypatch.setattr(Scan, "run", None)
    assert listed(home) == first
    catalog = Catalog(Workspace(home), lambda: None)
    await catalog.read_first_page()
    assert {session.id for session in catalog.sessions} == {entry["id"] for entry in first[:3]}
    assert catalog.sizes.total() == cache.load(home.store).total()


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_write_that_keeps_every_count_and_date_is_noticed(home, mode):
    sql(home, f"PRAGMA journal_mode = {mode}")
    with holder(home):
        before, dates = listed(home), home.store.stat()
        sql(home, "UPDATE messages SET content = 'x' WHERE id = 1")
        os.utime(home.store, ns=(dates.st_atime_ns, dates.st_mtime_ns))
        assert listed(home) != before


def test_sizes_are_not_kept_if_the_store_changed_during_or_just_before_the_scan(home, monkeypatch):
    stamp = cache.Stamp.of(home.store)
    add_session(home, "new", talk(400))
    cache.save(home.store, Scan(home.store), stamp)
    ask(home, "--read-only", "sessions", "list")
    monkeypatch.setattr(cache, "SETTLED_AFTER", 3600)
    listed(home)
    assert not cache._path(home.store).exists()


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-9], lambda data: data[:40] + b"?" + data[41:]]
)
def test_a_spoilt_cache_is_ignored(home, spoil):
    first, path = listed(home), cache._path(home.store)
    path.write_bytes(spoil(path.read_bytes()))
    assert cache.load(home.store) is None
    assert listed(home) == first
