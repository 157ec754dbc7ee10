"""Stores that Hermes wrote, damaged, and then repaired or rescued for it."""

import random
import shutil

import pytest

from hermes_tui.home.locate import Home
from tests.interop.hermes import Hermes, each_release, views
from tests.support import damage, oracle
from tests.support.building import sql, user
from tests.support.running import ask, job


def assert_hermes_works(python, home, shown):
    with Hermes(python, home) as hermes:
        assert views(hermes, home) == shown
        assert len(hermes.call("list_sessions_rich", limit=99)) == len(shown[0])
        assert hermes.append("plain", [user("a walrus")]) == hermes.search("walrus")
    oracle.assert_sound(home)


@each_release()
def test_a_sound_store_passes_and_a_repaired_one_works(python, hermes, written, tmp_path):
    with hermes:
        shown = views(hermes, written)
    assert ask(written, "check")["problems"] == []
    for spoil in (
        damage.zero_search_pages,
        damage.detach_search_indexes,
        damage.zero_ordinary_index,
    ):
        home = Home.at(shutil.copytree(written.folder, tmp_path / spoil.__name__))
        spoil(home)
        job(home, "sessions", "repair")
        assert_hermes_works(python, home, shown)


@each_release()
@pytest.mark.parametrize("lost", ["header and root", "whole schema"])
def test_a_rescued_store_works(python, hermes, written, lost):
    with hermes:
        shown = views(hermes, written)
    sql(written, "PRAGMA wal_checkpoint(TRUNCATE)")
    messages = oracle.table(written)
    schema = damage.pages_of(written, "sqlite_schema") + damage.pages_of(written, "sqlite_master")
    pages = schema if lost == "whole schema" else [1, damage.root_of(written, "messages")]
    damage.overwrite(written, pages, random.Random(1))
    job(written, "rescue", "--install")
    assert [
        {column: row[column] for column in messages[0]} for row in oracle.table(written)
    ] == messages
    assert_hermes_works(python, written, shown)
