"""A trigram index written by a SQLite that reads structured content otherwise than ours."""

import asyncio
import base64
import random

import pytest

from hermes_tui.store.indexes import trigrams
from hermes_tui.store.session_db import Store
from tests.support import oracle
from tests.support.building import add_session, sql, talk, user
from tests.support.running import job
from tests.support.shapes import reshape


def restate(home, whole):
    def change(conn):
        with conn.transaction():
            trigrams.restate(conn, dict.fromkeys(trigrams.forms(conn), whole))

    asyncio.run(Store(home.store).write(change))


def entries(home):
    return set(asyncio.run(Store(home.store).read(trigrams.forms)).values())


@pytest.fixture
def foreign(empty):
    url = "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(30_000)).decode()
    picture = user(
        [{"type": "text", "text": "a caption"}, {"type": "image_url", "image_url": {"url": url}}]
    )
    add_session(empty, "pictures", [picture, *talk(3)], copies=4)
    add_session(empty, "words", talk(3))
    assert entries(empty) == {trigrams.reads_past_nul()}
    restate(empty, not trigrams.reads_past_nul())
    return empty


def test_a_delete_leaves_nothing_of_the_other_releases_entries(foreign):
    job(foreign, "sessions", "delete", "pictures")
    assert sql(foreign, "SELECT rowid FROM messages_fts_trigram('caption')") == []
    oracle.assert_sound(foreign)


@pytest.mark.parametrize("rebuild_from", [0, 2])
def test_a_reclaim_keeps_the_entries_as_the_other_release_made_them(
    foreign, monkeypatch, rebuild_from
):
    monkeypatch.setattr("hermes_tui.jobs.shrink.reclaim._REBUILD_FROM", rebuild_from)
    assert job(foreign, "sessions", "reclaim")["rows"]
    assert entries(foreign) == {not trigrams.reads_past_nul()}
    restate(foreign, trigrams.reads_past_nul())
    oracle.assert_sound(foreign)


@pytest.mark.parametrize("release", ["0.22.2", "0.19.0", "0.13.0"])
def test_a_job_runs_and_its_undo_brings_the_entries_back_as_they_were(foreign, release):
    reshape(foreign.store, release)
    restate(foreign, not trigrams.reads_past_nul())
    job(foreign, "sessions", "delete", "pictures")
    job(foreign, "undo")
    assert entries(foreign) == {not trigrams.reads_past_nul()}
    restate(foreign, trigrams.reads_past_nul())
    oracle.assert_sound(foreign)
