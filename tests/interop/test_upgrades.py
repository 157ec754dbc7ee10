"""A job under one Hermes, and its undo after an upgrade."""

import random
import shutil

from hermes_tui.home.locate import Home
from tests.interop.hermes import Hermes, each_release, views
from tests.support import oracle
from tests.support.chats import Chat
from tests.support.running import job

JOBS = {
    "prune": "prune plain random0 random1 --min-result-chars 200 --min-reclaim-tokens 0",
    "reclaim": "sessions reclaim",
    "delete": "sessions delete plain random0 chat",
    "slim": "sessions slim --include-live",
}


@each_release(since=(0, 19), before=(0, 22))
@each_release("newest", since=(0, 22))
def test_history_is_that_of_a_store_that_was_upgraded_and_never_touched(
    hermes, written, newest, tmp_path
):
    with hermes:
        Chat(hermes, "chat", random.Random(1), uids=False).play(8)
        hermes.end("chat")
    untouched = Home.at(shutil.copytree(written.folder, tmp_path / "untouched"))
    with Hermes(newest, untouched) as upgraded:
        expected = views(upgraded, untouched)
    for name, line in JOBS.items():
        home = Home.at(shutil.copytree(written.folder, tmp_path / name))
        assert job(home, *line.split())["rows"]
        with Hermes(newest, home) as upgraded:
            views(upgraded, home)
        assert job(home, "undo")["skipped"] == []
        with upgraded:
            assert views(upgraded, home) == expected, name
        oracle.assert_sound(home)
