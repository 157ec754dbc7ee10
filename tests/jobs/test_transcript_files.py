"""A delete takes a session's transcript along only as it was packed into the undo file."""

import os
import time

from hermes_tui.errors import StoreError
from hermes_tui.jobs.engine.steps import ReturnSpace
from hermes_tui.jobs.engine.writer import Writer
from tests.support import stray
from tests.support.building import add_session, talk, user
from tests.support.running import ask, job, refusal


def test_a_transcript_that_changed_after_it_was_packed_stays(home, monkeypatch):
    async def pack_and_divert(writer, key, path, plain=Writer.save_file):
        await plain(writer, key, path)
        if path.stem == "middle":
            stray.divert(home, "middle", [user("written meanwhile")])

    monkeypatch.setattr(Writer, "save_file", pack_and_divert)
    changed, unchanged = (stray.divert(home, name, [user("hi")]) for name in ("middle", "fresh"))
    job(home, "delete", "middle", "fresh")
    assert "written meanwhile" in changed.read_text()
    assert not unchanged.exists()


def test_a_rerun_spares_a_transcript_that_was_written_after_the_stop(home, monkeypatch):
    async def fail(_step, _writer):
        raise StoreError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(ReturnSpace, "run", fail)
        refusal(home, "delete", "middle", "--yes")
    diverted = stray.divert(home, "middle", [user("the store refused this")])
    os.utime(diverted, (time.time(),) * 2)
    job(home, "delete", "middle")
    assert diverted.exists()


def test_no_filter_takes_stray_history_for_good(empty):
    add_session(empty, "looks_empty", [])
    add_session(empty, "stored", talk(2))
    only_copy = stray.session_log(empty, "looks_empty", talk(4))
    spare = stray.session_log(empty, "stored", talk(2))
    receipt = job(empty, "delete", "--source", "cli", "--no-undo")
    assert [skip["session_id"] for skip in receipt["skipped"]] == ["looks_empty"]
    assert (only_copy.exists(), spare.exists()) == (True, False)

    for words in (["--max-messages", "0"], ["looks_empty", "--no-undo"]):
        warning = ask(empty, "delete", *words, "--dry-run")["warnings"][-1]
        assert "of looks_empty have messages that the store lacks" in warning
    job(empty, "import")
    assert ask(empty, "delete", "looks_empty", "--dry-run")["warnings"] == []
