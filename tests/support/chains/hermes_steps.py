"""What Hermes does between our jobs. It works from what it finds in each store, as it would."""

import sqlite3
from contextlib import closing

from tests.support.building import assistant, tool_round, user
from tests.support.bulk import picture, prose
from tests.support.secrets import KEY

STUB = "[terminal] (pruned by Hermes)"
_PROTECTED_TAIL = 4


def _take_up(chain, verb, *, by_position=False):
    """Choose a session that is about to change.

    A step that counts turns from the end needs one that has the same turns in both homes.
    """
    session = chain.any_session()
    if by_position and session in chain.ahead:
        session = create(chain)
    chain.bring_back(session)
    chain.kept.discard(session)
    chain.log.append(f"Hermes: {verb} {session}")
    return session


def _answer(chain):
    """Many answers are the same words, so that reasoning on the wrong one shows."""
    number = chain.number()
    text = chain.rng.choice(["Noted.", f"answer {number}", f"use {KEY} {number}"])
    return assistant(text, **_thoughts(chain))


def _thoughts(chain):
    number = chain.number()
    columns = chain.rng.choice([[], ["reasoning"], ["reasoning", "reasoning_content"]])
    return dict.fromkeys(columns, f"thought {number} {KEY} {prose(number, 400)}")


def _turn(chain):
    rng = chain.rng
    number = chain.number()
    request = rng.choice(["continue", f"request {number}", f"key {KEY}"])
    if rng.random() < 0.3:
        request = picture(rng.choice([0, number]), 1500, request)  # 0 is pasted again and again
    rows = [user(request)]
    for _ in range(rng.randint(0, 2)):
        number = chain.number()
        call, result = tool_round(f"call{number}", f"output {number} {prose(number, 700)}")
        rows += [call | _thoughts(chain), result]
    rows.append(_answer(chain))
    return [row | {"timestamp": chain.now()} for row in rows]


def create(chain):
    session = f"s{chain.number():04}"
    chain.log.append(f"Hermes: create {session}")
    rows = [row for _ in range(chain.rng.randint(2, 4)) for row in _turn(chain)]
    for agent in chain.both_agents():
        agent.create(session)
        agent.append(session, rows)
        agent.end(session)
    chain.sessions.append(session)
    return session


def append(chain):
    session = _take_up(chain, "append to")
    rows = _turn(chain)
    for agent in chain.both_agents():
        agent.append(session, rows)


def prune(chain):
    """Stores the whole transcript again. The gateway also stamps the earlier replies anew."""
    as_gateway = chain.rng.random() < 0.4
    session = _take_up(chain, "prune as the gateway" if as_gateway else "prune")
    turn = _turn(chain)
    now = chain.now()
    for agent in chain.both_agents():
        agent.append(session, turn)
        live = agent.live(session)
        for row in live[:-_PROTECTED_TAIL]:
            if row["role"] == "tool":
                row["content"] = STUB
        for position, row in enumerate(live[: -len(turn)]):
            if as_gateway and row["role"] != "user":
                row["timestamp"] = now + position / 1e6
        agent.compact(session, live)


def compact(chain):
    session = _take_up(chain, "compact", by_position=True)
    turns_kept = chain.rng.randint(1, 2)
    summary = assistant(f"[CONTEXT SUMMARY]: {chain.number()}", timestamp=chain.now())
    for agent in chain.both_agents():
        live = agent.live(session)
        requests = _positions_of_requests(live)
        if len(requests) > turns_kept:
            tail = live[requests[-turns_kept] :]
            agent.compact(session, [summary, *tail], len(tail))


def rewind(chain):
    session = _take_up(chain, "rewind", by_position=True)
    for agent in chain.both_agents():
        live = agent.live(session)
        requests = _positions_of_requests(live)
        if len(requests) > 1:
            agent.rewind(session, live[requests[-1]]["_row_id"])


def retry(chain):
    """The live rows are deleted and written again with another last answer, as up to 0.19."""
    session = _take_up(chain, "retry in", by_position=True)
    answer = _answer(chain) | {"timestamp": chain.now()}
    for agent in chain.both_agents():
        *earlier, last = agent.live(session)
        agent.replace(session, [*earlier, answer])
        chain.dropped.add(last["content"])


def delete(chain):
    """A session that we kept stays in the twin, since `restore` must bring it back."""
    session = chain.rng.choice(sorted(chain.kept) or chain.sessions)
    chain.log.append(f"Hermes: delete {session}")
    agent, twins_agent = chain.both_agents()
    if session in chain.kept:
        agent.delete(session)
        chain.away.add(session)
    elif len(chain.sessions) > 1 and session not in chain.away:
        agent.delete(session)
        twins_agent.delete(session)
        chain.sessions.remove(session)


def export_and_import(chain):
    """Every row gets a new id."""
    if not chain.twins_agent.exports_every_row():
        return
    session = _take_up(chain, "export, delete and import")
    for agent in chain.both_agents():
        agent.reimport(session)
        agent.end(session)


def snapshot(chain):
    """Take one, or put back the one that was taken. Hermes's snapshots leave our files out."""
    if chain.snapshot is None:
        chain.bring_back(*chain.sessions)
        chain.log.append("Hermes: take a snapshot")
        for home in (chain.home, chain.twin):
            copy_store(home.store, _snapshot_of(home))
        chain.snapshot = list(chain.sessions)
        chain.saved.clear()
        return

    chain.stop_hermes()
    chain.log.append("Hermes: put the snapshot back")
    for home in (chain.home, chain.twin):
        copy_store(_snapshot_of(home), home.store)
    chain.sessions = chain.snapshot
    chain.snapshot = None
    chain.ahead |= chain.saved
    chain.away.clear()
    chain.kept.clear()


def _snapshot_of(home):
    return home.folder.with_suffix(".snapshot")


def copy_store(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _positions_of_requests(live):
    return [position for position, row in enumerate(live) if row["role"] == "user"]


STEPS = {
    create: 1,
    append: 2,
    prune: 5,
    compact: 2,
    rewind: 1,
    retry: 2,
    delete: 2,
    export_and_import: 2,
    snapshot: 3,
}
