"""The Search tab."""

from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    new_home,
    tool_round,
    user,
)
from tests.support.driving import browsing


async def searching(driver, text):
    await driver.press("5")
    await driver.type(text)
    await driver.sees("Every row was read")
    return [line.group.session.id for line in driver.app.screen.lines if line.hit is None]


async def test_what_people_said_comes_before_tool_output_and_scheduled_runs(empty):
    add_session(empty, "said", [user("a walrus")])
    add_session(empty, "named", [user("hello")], title="Walrus notes")
    later = {"last_activity_at": LONG_AGO + 999}
    add_session(empty, "output", tool_round("c", "walrus"), **later)
    add_session(empty, "run", [assistant("walrus")], "cron", **later)
    async with browsing(empty, (80, 24)) as driver:
        assert await searching(driver, "walrus") == ["named", "said", "output", "run"]


async def test_what_the_index_cannot_see_is_found_too(empty):
    add_session(empty, "indexed", [user("walrus")])
    add_session(empty, "long", tool_round("c", "filler " * 2000 + "walrus"))
    add_session(empty, "thought", [assistant("yes", reasoning="a walrus")])
    add_session(empty, "longer word", [assistant("no", reasoning="walruses")])
    async with browsing(empty, (80, 24)) as driver:
        assert await searching(driver, "walrus") == ["indexed", "thought", "long"]


async def test_a_hit_that_fits_is_whole_and_a_longer_one_shows_its_match(empty):
    short = "That broke the ledger on staging. Was it the walrus?"
    add_session(empty, "s", [user(short), user("filler " * 40 + "a walrus" + " more" * 40)])
    async with browsing(empty, (80, 24)) as driver:
        await searching(driver, "walrus")
        await driver.sees(f"You {short} 20")
        await driver.sees("You …filler a walrus more")


async def test_a_hit_is_previewed_and_opened_with_its_question(empty):
    steps = [row for n in range(40) for row in tool_round(f"c{n}", "ok", command=f"step{n} now")]
    add_session(empty, "s", [user("earlier"), user("How do we deploy?"), *steps], copies=2)
    async with browsing(empty, (80, 24)) as driver:
        await searching(driver, "step35")
        await driver.sees("You How do we deploy? Hermes terminal: step35 now")
        await driver.press("enter", "enter")
        await driver.sees("You ↑ How do we deploy?")
        await driver.press("y")
        assert driver.app.clipboard == "step35 now"


async def test_a_session_shows_its_best_hits_until_it_is_unfolded(empty):
    add_session(empty, "s", [user(f"walrus {n}") for n in range(9)])
    async with browsing(empty, (80, 24)) as driver:
        await searching(driver, "walrus")
        await driver.sees("… 6 more")
        await driver.press("down", "end", "enter")
        await driver.sees("walrus 0")


async def test_filters_and_a_hit_in_another_profile(empty):
    work = new_home(empty.folder / "profiles/work")
    add_session(empty, "s", [user("walrus at home")], cwd="/home/garden")
    add_session(work, "s", [user("walrus at work")], cwd="/src/zoo/tests", git_repo_root="/src/zoo")
    async with browsing(empty, (80, 24)) as driver:
        await searching(driver, "walrus")
        await driver.press("down", "f", "down", "down", "down", *"zoo", "down", "down", "space")
        await driver.press("enter")
        await driver.sees("1 hit in 1 session Only project zoo, in every profile.")
        await driver.press("enter")
        await driver.sees("turn 1 of 1")
        await driver.sees("walrus at work")
