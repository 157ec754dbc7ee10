"""A delete takes a session's transcript along only as it was packed into the undo file."""

from hermes_tui.jobs.engine.writer import Writer
from tests.support import stray
from tests.support.building import user
from tests.support.running import job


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
