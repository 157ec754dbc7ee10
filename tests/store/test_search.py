import json

import pytest

from tests.support.building import add_session, assistant, sql, tool_round, user, writing
from tests.support.running import ask, job, output, refusal
from tests.support.shapes import RELEASES, reshape

TEXTS = [
    'she said "go on" AND left',
    "use --dry-run flag in /etc/nginx/nginx.conf",
    "数据库为什么这么大",
    "où est passée la place",
    "NEAR(a b) title:x ^start* 100% under_score",
    "ship it 🚀",
]


@pytest.fixture(params=["0.22.2", "0.19.0"])
def store(empty, request):
    add_session(empty, "s", list(map(user, TEXTS)), copies=3)
    reshape(empty.store, request.param)
    return empty


def snippets(home, *arguments):
    return [hit["snippet"] for hit in ask(home, "sessions", "search", *arguments)]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ('"go on"', 0), ('said "go', 0), ("AND", 0), ("go", 0), ("--dry-run", 1), ("/etc/nginx/nginx.conf", 1),
        ("ngin", 1), ("数据库", 2), ("为什", 2), ("PASSEE", 3), ("NEAR(a", 4), ("title:x", 4), ("^start*", 4), ("%", 4),
        ("🚀", 5),
    ],
)  # fmt: skip
def test_whatever_is_typed_is_text_and_a_message_is_listed_once(store, query, found):
    assert snippets(store, query) == [TEXTS[found]]


@pytest.mark.parametrize("query", ["'; DROP TABLE messages; --", '""', " ", "\x00"])
def test_nonsense_finds_nothing(store, query):
    assert snippets(store, query) == []


def test_a_query_past_the_limit_is_refused(empty):
    assert "limit is 1,000" in refusal(empty, "sessions", "search", "x" * 1001)


def test_filters_and_states(empty):
    add_session(empty, "a", [user("walrus archived")])
    add_session(empty, "b", [assistant("walrus live"), user("walrus undone")])
    with writing(empty) as writer:
        writer.compact("a", [])
        writer.rewind("b", 3)
    assert [hit["state"] for hit in ask(empty, "sessions", "search", "walrus")] == [
        "live",
        "archived",
    ]
    for option in (["--session", "a"], ["--role", "user"], ["--state", "archived"]):
        assert snippets(empty, "walrus", *option) == ["walrus archived"]
    assert snippets(empty, "walrus", "--state", "withdrawn") == ["walrus undone"]


def test_a_scan_finds_what_the_index_omits(empty):
    add_session(
        empty,
        "s",
        [*tool_round("c", "filler " * 2000 + "walrus"), assistant("", reasoning="a walrus")],
    )
    assert snippets(empty, "walrus") == []
    assert len(snippets(empty, "walrus", "--scan")) == 2


def test_an_index_that_hermes_has_not_finished_is_not_trusted(home):
    sql(home, "INSERT INTO messages_fts (messages_fts) VALUES ('delete-all')")
    sql(home, "INSERT INTO state_meta VALUES ('fts_stale', '1')")
    assert len(snippets(home, "zebra1")) == 1


@pytest.mark.parametrize("release", RELEASES[:-1])
def test_an_export_has_no_copies_and_pruned_results_in_full(empty, release):
    full = "a ``` fence and " + "zebra " * 2000
    rows = [
        user("Q"),
        *tool_round("old", full),
        *tool_round("new", full + "!"),
        *(user(str(n)) for n in range(22)),
    ]
    add_session(empty, "s", rows, copies=1)
    with writing(empty) as writer:
        live = writer.live("s")
        writer.compact(
            "s", [*live[:2], live[2] | {"content": "[terminal] (12,016 chars)"}, *live[3:]]
        )
    reshape(empty.store, release)
    assert job(empty, "prune", "s", "--min-reclaim-tokens", "0")["rows"] == 1
    lines = output(empty, "sessions", "export", "s", "--format", "jsonl").splitlines()
    assert [json.loads(line)["content"] for line in lines] == [row["content"] for row in rows]
    assert output(empty, "sessions", "export", "s").count(f"````\n{full}") == 2


def test_an_export_never_overwrites(home, tmp_path):
    path = tmp_path / "out.jsonl"
    assert (
        ask(home, "sessions", "export", "fresh", "-o", path)["messages"]
        == len(path.read_text().splitlines())
        == 29
    )
    assert "already exists" in refusal(home, "sessions", "export", "big", "-o", path)
    assert len(path.read_text().splitlines()) == 29


def test_a_snippet_of_json_is_shown_without_its_escapes(empty):
    plain = r"needle in C:\new"
    add_session(empty, "s", [user(plain), user(json.dumps({"output": 'a "needle"\nin C:\\new'}))])
    assert snippets(empty, "needle") == [r'{"output": "a "needle" in C:\new"}', plain]
