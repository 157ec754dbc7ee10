import json
import random
import sqlite3
from contextlib import aclosing, closing

import pytest

from hermes_tui.store.reading.query import Matcher, Query, text_of
from hermes_tui.store.reading.search import Reach, Search
from hermes_tui.store.reading.sieve import may_match_in_sql
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import database
from tests.support.building import add_session, assistant, new_home, sql, tool_round, user, writing
from tests.support.running import ask, invoke, output, refusal
from tests.support.shapes import reshape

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
        ('"go on"', 0), ('said "go', 0), ("AND", 0), ("go", 0), ("--dry-run", 1),
        ("/etc/nginx/nginx.conf", 1), ("ngin", 1), ("数据库", 2), ("为什", 2), ("PASSEE", 3),
        ("NEAR(a", 4), ("title:x", 4), ("^start*", 4), ("%", 4), ("🚀", 5),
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
    for word in ("undone", "withdrawn"):
        assert snippets(empty, "walrus", "--state", word) == ["walrus undone"]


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


def test_a_snippet_of_json_is_shown_without_its_escapes(empty):
    plain = r"needle in C:\new"
    add_session(empty, "s", [user(plain), user(json.dumps({"output": 'a "needle"\nin C:\\new'}))])
    assert snippets(empty, "needle") == [r'{"output": "a "needle" in C:\new"}', plain]


def test_a_word_that_is_only_in_a_title_is_found(empty):
    add_session(empty, "s", [user("hello")], title="The Walrus plan")
    (hit,) = ask(empty, "search", "walrus")
    assert (hit["session_id"], hit["role"], hit["snippet"]) == ("s", "title", "The Walrus plan")


def test_an_answer_from_the_index_says_that_it_may_be_partial(empty):
    add_session(empty, "s", [user("walrus"), assistant("yes", reasoning="a walrus")])
    for flags in ([], ["--json"]):
        assert "may be partial" in invoke("--home", empty.folder, "search", "walrus", *flags).stderr
    assert "partial" not in invoke("--home", empty.folder, "search", "walrus", "--scan").stderr


@pytest.mark.parametrize("word", ["数据库", "ฐานข้อมูล"])
def test_a_script_without_spaces_is_found_everywhere(empty, word):
    sentence = word[0] + word + word[-1]
    add_session(empty, "s", [user(sentence), *tool_round("c", sentence, command=sentence)])
    assert {hit["role"] for hit in ask(empty, "search", word)} == {"tool", "assistant", "user"}


def test_a_mistyped_option_is_no_part_of_the_query(empty):
    add_session(empty, "s", [user("nginx --jsno --force")])
    assert "Did you mean --json?" in refusal(empty, "search", "nginx", "--jsno", code=2)
    assert len(snippets(empty, "nginx", "--force")) == 1
    assert "--jsno" in output(empty, "search", "--", "nginx", "--jsno")


def test_list_and_search_go_across_profiles_and_by_project(empty):
    work = new_home(empty.folder / "profiles/work")
    add_session(empty, "garden", [user("walrus")], cwd="/home/garden")
    add_session(work, "zoo", [user("walrus")], cwd="/src/zoo/tests", git_repo_root="/src/zoo")
    (new_home(empty.folder / "profiles/broken").store).write_text("no store")
    for command in (["list"], ["search", "walrus"]):

        def profiles(*options, command=command):
            return sorted(e["profile"] for e in ask(empty, *command, "--all-profiles", *options))

        assert profiles() == ["default", "work"]
        assert profiles("--project", "Zoo") == profiles("--project", "/src") == ["work"]
        assert profiles("--project", "garden") == ["default"]
        assert profiles("--project", "tests") == []


def test_the_quick_tests_of_a_scan_miss_nothing():
    dice = random.Random(1)
    sieve = f"SELECT {may_match_in_sql(':stored')}"
    alphabets = ["aAeEéÉèİiıßΣσςЖж数😀 K\u212a", "aAkK%_!\0"]
    for _ in range(3000):
        letters = dice.choice(alphabets)
        text = "".join(dice.choices(letters, k=12))
        matcher = Matcher(["".join(dice.choices(letters, k=2))], whole_words=False)
        for stored in (text.encode(), json.dumps(text).encode()):
            if matcher.matches(text_of([stored])):
                assert matcher.may_match(stored)
                cell = dice.choice([stored, stored.decode()])
                with closing(sqlite3.connect(":memory:")) as conn:
                    passed = conn.execute(sieve, {"stored": cell, "like": matcher.like}).fetchone()
                assert passed == (1,)


@pytest.fixture
def spread(empty):
    """More rows than one stretch of a scan has, with gaps between their ids."""
    with writing(empty) as writer:
        for name in ("a", "b"):
            words = [f"{name}needle{n}" if n % 7 == 0 else f"hay {n}" for n in range(1500)]
            writer.session(name, list(map(user, words)))
    sql(empty, "DELETE FROM messages WHERE id BETWEEN 1200 AND 1400")
    return empty


@pytest.mark.parametrize("session", [None, "a", "b"])
async def test_a_scan_misses_no_row_between_two_stretches(spread, session):
    query = "SELECT id FROM messages WHERE content LIKE '%needle%' AND session_id LIKE ?"
    expected = [row_id for (row_id,) in sql(spread, query, session or "%")]
    async with Store(spread.store).connect() as db:
        pages = [page async for page in Search(Query("needle", session), Reach.ROWS).hits(db)]
    assert [hit.row_id for page in pages for hit in page] == sorted(expected, reverse=True)


async def test_a_scan_that_is_given_up_holds_the_store_no_longer(spread):
    async with Store(spread.store).connect() as db:
        async with aclosing(Search(Query("needle"), Reach.ROWS).hits(db)) as pages:
            assert await anext(pages)
        assert {db} == database._OPEN
