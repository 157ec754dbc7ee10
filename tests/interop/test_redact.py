"""After a redact, real Hermes shows the same history without the text, and goes on with it."""

import json

from tests.interop.hermes import each_release
from tests.interop.real_loop import SESSION, converse, next_request
from tests.support import oracle
from tests.support.building import LONG_AGO, user
from tests.support.running import job
from tests.support.secrets import KEY, MARKER, files_with, leaky_conversation


def shown(hermes, session):
    view = hermes.view(session)
    return json.dumps([view["replay"], view["paged"], view["resume"], view["counters"]])


@each_release()
def test_hermes_shows_the_same_history_without_the_key(hermes, place):
    with hermes:
        hermes.create("s")
        rows = leaky_conversation()
        hermes.append("s", [row | {"timestamp": LONG_AGO + at} for at, row in enumerate(rows)])
        hermes.call("set_session_title", "s", f"About {KEY}")
        for _ in range(3) if hermes.has("archive_and_compact") else ():
            hermes.compact("s", hermes.live("s"))
        hermes.end("s")
        before = shown(hermes, "s")
    job(place, "slim")
    job(place, "reclaim")
    assert job(place, "redact", KEY)["left_in"] == []
    for _ in range(2):
        job(place, "undo")
    assert files_with(place, KEY) == []
    with hermes:
        assert shown(hermes, "s") == before.replace(KEY, MARKER)
        assert (hermes.search(KEY.removeprefix("sk-")), bool(hermes.search("works"))) == ([], True)
        length = len(hermes.view("s")["paged"])
        if hermes.has("archive_and_compact"):
            hermes.compact("s", hermes.live("s"))
        hermes.append("s", [user("and on")])
        assert len(hermes.view("s")["paged"]) == length + 1
    oracle.assert_sound(place)


@each_release(since=(0, 22))
def test_the_next_request_lacks_what_was_redacted_and_nothing_else(python, tmp_path):
    home = converse(python, tmp_path / "home", 6, "--gateway")
    before = json.loads(next_request(python, home))
    live = [row for row in oracle.table(home) if row["active"] and row["session_id"] == SESSION]
    answer = next(row for row in live if row["role"] == "assistant" and not row["tool_calls"])
    text = next(row["content"] for row in live if row["role"] == "user")[-30:]

    job(home, "redact", "--row", answer["id"])
    job(home, "undo")
    assert json.loads(next_request(python, home)) == before

    assert job(home, "redact", "--row", answer["id"])["rows"] > 1
    assert job(home, "redact", text)["rows"] > 1

    after = json.loads(next_request(python, home))
    expected = json.loads(json.dumps(before).replace(json.dumps(text)[1:-1], MARKER))
    pairs = zip(expected["messages"], after["messages"], strict=True)
    (changed,) = [new for old, new in pairs if old != new]
    assert changed["content"].startswith("[redacted by hermes-tui: ")
    assert files_with(home, text) == []
