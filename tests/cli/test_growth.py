"""`growth`, and what `diagnose` says of the same measurements."""

import random
import time
from datetime import date, datetime

import pytest

from hermes_tui.store.hermes.tables import TURN_RESULT, USAGE
from hermes_tui.units import format_bytes
from tests.support import current_hermes, oracle
from tests.support.building import add_session, assistant, sql, talk, tool_round, user, writing
from tests.support.bulk import picture, prose
from tests.support.depth import ROUNDS
from tests.support.running import ask, holder, job, output, refusal
from tests.support.shapes import reshape

GROUPINGS = ("day", "session", "tool", "source", "model", "project", "job")


def noon(day):
    return datetime(2025, 3, day, 12).timestamp()


def exchange(moment, size=100):
    return [user("u" * size, timestamp=moment), assistant("a" * size, timestamp=moment + 1)]


def spend(home, session, tokens, cost, status="estimated", cached=0):
    update = """UPDATE sessions SET input_tokens = ?, cache_read_tokens = ?, estimated_cost_usd = ?,
                cost_status = ? WHERE id = ?"""
    sql(home, update, tokens - cached, cached, cost, status, session)


def spend_on_model(home, session, model, tokens, cost, *, task="", seen=(None, None)):
    sql(
        home,
        f"""CREATE TABLE IF NOT EXISTS {USAGE} (session_id, model, task, input_tokens,
            estimated_cost_usd, cost_status, first_seen, last_seen)""",
    )
    insert = f"""INSERT INTO {USAGE} (session_id, model, task, input_tokens, estimated_cost_usd,
                 cost_status, first_seen, last_seen) VALUES (?, ?, ?, ?, ?, 'estimated', ?, ?)"""
    sql(home, insert, session, model, task, tokens, cost, *seen)


def growth(home, field, *options):
    return {group["key"]: group[field] for group in ask(home, "growth", *options)}


def test_the_heaviest_day_is_named_though_it_is_not_listed_and_no_column_is_empty(empty):
    add_session(empty, "old", exchange(noon(1), size=5000))
    add_session(empty, "new", [row for day in range(2, 32) for row in exchange(noon(day))])
    lines = output(empty, "growth").splitlines()
    assert lines[0].split() == ["Bytes", "Day"]
    assert lines[1].endswith("1 earlier")
    assert "`--day 2025-03-01` lists its sessions" in lines[-1]


def test_a_narrow_list_leaves_room_for_the_title_and_keeps_what_it_is_sorted_by(empty, monkeypatch):
    def headings(*options):
        return " ".join(output(empty, "list", *options).splitlines()[0].split())

    add_session(empty, "s", exchange(noon(1)))
    spend(empty, "s", 1000, 1.5)
    assert headings() == "ID Live Archived Size Cost Active Title"
    monkeypatch.setattr("hermes_tui.cli.listing.terminal_width", lambda: 80)
    assert headings() == "ID Live Archived Size Title"
    assert headings("--sort", "cost") == "ID Live Archived Size Cost Title"
    assert headings("--sort", "recent") == "ID Live Archived Size Active Title"


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_soak_every_grouping_sums_to_the_total(empty, seed):
    rng = random.Random(seed)
    tokens = cents = 0
    for number in range(6):
        name = f"cron_j{number % 2}_20250301_00000{number}"
        rows = [row for day in (1, 2, 5) for row in talk(4, number, began=noon(day + number % 2))]
        columns = {"model": rng.choice(["m1", "m2", None]), "cwd": rng.choice(["/a", None])}
        source = rng.choice(["cli", "cron"])
        add_session(empty, name, rows * (number > 0), source, copies=number % 3, **columns)
        own_tokens, own_cents = rng.randrange(1, 9999), rng.randrange(1, 999)
        spend(empty, name, own_tokens, own_cents / 100)
        tokens += own_tokens
        cents += own_cents
    sql(empty, "UPDATE messages SET timestamp = 'soon' WHERE id % 17 = 0")

    size = sum(map(oracle.size, oracle.table(empty)))
    copies = len(oracle.redundant(empty))
    for by in GROUPINGS:
        groups = ask(empty, "growth", "--by", by)
        assert sum(group["bytes"] for group in groups) == size
        assert sum(group["usage"]["redundant"]["rows"] for group in groups) == copies
        assert sum(group["tokens"] for group in groups) == tokens
        assert sum(group["cost"] for group in groups) == pytest.approx(cents / 100)
    of_one_day = growth(empty, "bytes", "--by", "tool", "--day", "2025-03-02")
    assert sum(of_one_day.values()) == growth(empty, "bytes")["2025-03-02"]


@pytest.mark.parametrize("copies", [0, 1])
def test_one_early_row_with_todays_date_moves_no_other_row(empty, copies):
    add_session(empty, "s", [*exchange(noon(1)), *exchange(noon(2), 5000)], copies=copies)
    before = growth(empty, "bytes")
    add_session(empty, "later", exchange(noon(3)))
    sql(empty, "UPDATE messages SET timestamp = ? WHERE timestamp = ?", time.time(), noon(1))
    assert growth(empty, "bytes") == {
        "2025-03-01": 100,
        "2025-03-02": before["2025-03-02"],
        "2025-03-03": 200,
        date.today().isoformat(): 100,
    }


def test_a_day_leads_to_its_session_and_that_to_its_tool(empty):
    fetch = [row | {"timestamp": noon(2)} for row in tool_round("c", "x" * 9000, tool="fetch")]
    add_session(empty, "heavy", [*exchange(noon(1)), *fetch])
    add_session(empty, "light", exchange(noon(2)))
    assert list(growth(empty, "bytes", "--day", "2025-03-02")) == ["heavy", "light"]
    assert next(iter(growth(empty, "bytes", "--session", "hea").items())) == ("fetch", 9000)
    assert "2025-03-02 Sun" in output(empty, "growth")
    assert "is not a date" in refusal(empty, "growth", "--day", "March", code=2)


def test_usage_is_spread_over_the_days_of_its_calls_and_marked_as_an_estimate(empty):
    days = [*exchange(noon(1)), *exchange(noon(4)), *exchange(noon(4) + 60)]
    add_session(empty, "long", days, copies=2)
    add_session(empty, "short", exchange(noon(9)))
    spend(empty, "long", 900, 3.0, cached=300)
    spend(empty, "short", 50, 0.5)
    assert growth(empty, "tokens") == {"2025-03-01": 300, "2025-03-04": 600, "2025-03-09": 50}
    assert list(growth(empty, "cached_tokens").values()) == [100, 200, 0]
    assert list(growth(empty, "estimated").values()) == [True, True, False]
    assert not any(growth(empty, "estimated", "--by", "session").values())
    assert "~$2.00" in output(empty, "growth")


def test_side_calls_count_besides_the_sessions_own_total(empty):
    add_session(empty, "s", [*exchange(noon(1)), *exchange(noon(2))], model="first")
    spend(empty, "s", 1000, 1.0)
    spend_on_model(empty, "s", "second", 400, 0.4, seen=(noon(2), noon(2)))
    spend_on_model(empty, "s", "titler", 30, 0.03, task="title", seen=(noon(7), noon(7)))
    assert growth(empty, "cost", "--by", "model") == {"first": 0.6, "second": 0.4, "titler": 0.03}
    assert growth(empty, "tokens") == {"2025-03-01": 300, "2025-03-02": 700, "2025-03-07": 30}


def test_an_unknown_cost_is_not_zero(empty):
    for name, status in (("unpriced", "unknown"), ("free", "included")):
        add_session(empty, name, exchange(noon(1)))
        spend(empty, name, 9_900_000, 0.0, status)
    expected = {"unpriced": None, "free": 0}
    assert growth(empty, "cost", "--by", "session") == expected
    assert {entry["id"]: entry["cost"] for entry in ask(empty, "list")} == expected
    for command in (["growth", "--by", "session"], ["list", "--sort", "cost"]):
        (line,) = [line for line in output(empty, *command).splitlines() if "unpriced" in line]
        assert "?" in line.split()
    spend(empty, "free", 10, 2.0)
    assert "$2.00+?" in output(empty, "growth")


def test_images_in_an_open_session_come_first_and_slim_is_not_advised(empty):
    add_session(empty, "gone", [user(prose(1, 120_000))])
    add_session(empty, "open", [user(picture(n, 150_000)) for n in range(5)], ended_at=None)
    sql(empty, "DELETE FROM messages WHERE session_id = 'gone'")
    first = ask(empty, "diagnose")["findings"][0]
    assert (first["cause"], first["gain"]) == ("images", 0)
    assert "slim" not in (first["summary"] + first["remedy"]).lower()

    sql(empty, "UPDATE sessions SET ended_at = 1.7e9")
    first = ask(empty, "diagnose")["findings"][0]
    job(empty, "optimize")
    receipt = job(empty, "slim", "--only", "images", "--include-live")
    assert first["gain"] == pytest.approx(receipt["bytes_before"] - receipt["bytes_after"], rel=0.1)


def test_sixty_empty_sessions_are_named_and_their_undo_counts_sessions(empty):
    with writing(empty) as writer, writer.conn.transaction():
        for number in range(60):
            writer.session(f"empty{number}", [])
        writer.session("spoken", exchange(noon(1)))
    (finding,) = ask(empty, "diagnose")["findings"]
    assert finding["summary"].startswith("60 sessions are empty")
    job(empty, *finding["remedy"].split("`")[1].split()[1:])
    assert [row["id"] for row in oracle.table(empty, "sessions")] == ["spoken"]
    summary = job(empty, "undo")["summary"]
    assert "60 sessions" in summary
    assert "0 rows" not in summary


def test_a_hermes_without_a_prune_gets_no_word_of_it(empty):
    add_session(empty, "s", talk(40), copies=8)
    reshape(empty.store, "0.19.0")
    text = output(empty, "diagnose")
    assert "copies left by compactions" in text
    assert "prune" not in text.lower().replace(str(empty.folder).lower(), "")


def test_a_current_hermes_is_not_told_to_update(empty):
    add_session(empty, "s", talk(40), copies=8)
    current_hermes.upgrade(empty)
    sql(empty, "INSERT INTO state_meta VALUES (?, ?)", f"{TURN_RESULT}9f", "x" * 900_000)
    text = output(empty, "diagnose")
    assert "hermes-tui reclaim" in text
    assert "results of its past turns" in text
    assert "hermes update" not in text


def test_the_headline_counts_the_wal(empty):
    sql(empty, "PRAGMA journal_mode = WAL")
    with holder(empty):
        add_session(empty, "s", [user(prose(1, 400_000))])
        both = sum(path.stat().st_size for path in empty.folder.glob("state.db*wal"))
        both += empty.store.stat().st_size
        assert output(empty, "diagnose").startswith(f"The store takes {format_bytes(both)}.")


def test_copies_have_one_figure(empty):
    add_session(empty, "s", talk(40), copies=8)
    figure = format_bytes(ask(empty, "diagnose")["findings"][0]["bytes"])
    assert f"frees {figure} and" in ask(empty, "reclaim", "--dry-run")["summary"]
    text = output(empty, "diagnose")
    assert f"Reclaim frees {figure}." in text
    assert f"{figure}  Of those two, copies" in text


def test_a_reclaim_names_the_unknown_column_that_keeps_rows_from_being_copies(empty):
    add_session(empty, "s", talk(10), copies=4)
    sql(empty, "ALTER TABLE messages ADD COLUMN harmless DEFAULT 1")
    sql(empty, "ALTER TABLE messages ADD COLUMN trace_id")
    sql(empty, "UPDATE messages SET trace_id = 't' || id")
    plan = ask(empty, "reclaim", "--dry-run")
    assert "differ in the column trace_id, which" in plan["summary"]
    assert (plan["rows"], plan["bytes_after"]) == (0, plan["bytes_before"])


@pytest.mark.parametrize("copies", [0, 2])
def test_a_large_unknown_column_is_named_with_its_bytes(empty, copies):
    add_session(empty, "s", exchange(noon(1)), copies=copies)
    sql(empty, "ALTER TABLE messages ADD COLUMN embedding")
    sql(empty, "UPDATE messages SET embedding = zeroblob(2500000) WHERE id = 1")
    diagnosis = ask(empty, "diagnose")
    assert "column embedding, which hermes-tui does not know, holds 2.5 MB" in str(diagnosis)
    assert diagnosis["largest"]["columns"][0] == {"name": "embedding", "bytes": 2_500_000}
    assert diagnosis["parts"]["unknown_columns"] == pytest.approx(2_500_000, rel=0.02)
