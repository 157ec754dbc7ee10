"""Our jobs, run as a user runs them. Any of them may be stopped at a random point."""

from tests.support import oracle
from tests.support.chains.hermes_steps import copy_store
from tests.support.running import ask
from tests.support.secrets import KEY, files_with


def _one_or_all(chain):
    """The ids to give a job that takes every session without them."""
    return chain.rng.choice([[], [chain.any_session()]])


def reclaim(chain):
    chain.run_or_stop("reclaim", *_one_or_all(chain), "--yes")


def slim(chain):
    options = chain.rng.choice([[], ["--include-live"], ["--include-live"]])
    chain.run_or_stop("slim", *_one_or_all(chain), *options, "--yes")


def restore(chain):
    session = chain.any_session()
    if session in chain.away:
        chain.bring_back(session)
    else:
        chain.run_or_stop("restore", session, "--yes")


def keep(chain):
    session = chain.any_session()
    chain.bring_back(session)
    chain.saved.add(session)
    if chain.run_or_stop("keep", session, "--yes"):
        chain.kept.add(session)


def delete(chain):
    session = chain.any_session()
    chain.run_or_stop("delete", session, "--yes")
    chain.saved.add(session)
    chain.away.add(session)
    chain.kept.discard(session)


def prune(chain):
    session = chain.any_session()
    chain.bring_back(session)
    chain.run_or_stop(
        "prune", session, "--min-result-chars", 200, "--min-reclaim-tokens", 0, "--yes"
    )
    chain.pruned.add(session)


def undo(chain):
    chain.run_or_stop("undo", "--yes")


def undouble(chain):
    """No message was written twice, though many are equal."""
    chain.run_or_stop("undouble", "--yes")


def upkeep(chain):
    chain.run_or_stop("upkeep")


def lose_and_import(chain):
    """A session is left only in a copy of the store, and comes back with new row ids."""
    session = chain.any_session()
    chain.bring_back(session)
    chain.log.append(f"Hermes: lose {session}")
    copy = chain.home.folder.with_suffix(f".lost{chain.number()}")
    copy_store(chain.home.store, copy)
    agent, _ = chain.both_agents()
    agent.delete(session)
    if not chain.run_or_stop("import", copy, "--yes"):
        chain.stop_hermes()
        chain.run("import", copy, "--yes")  # the comparison with the twin judges it
    copy.unlink()  # so an undo must leave the session alone


def optimize(chain):
    chain.run_or_stop("optimize", *chain.rng.choice([[], ["--incremental"]]), "--yes")


def redact(chain):
    chain.stop_hermes()
    if not chain.run_or_stop("redact", KEY, "--yes"):
        assert chain.run("redact", KEY, "--yes")
    assert files_with(chain.home, KEY) == []


def redact_a_row_and_undo(chain):
    rows = oracle.table(chain.home)
    if rows:
        chain.stop_hermes()
        chain.run_or_stop("redact", "--row", chain.rng.choice(rows)["id"], "--yes")
        for file in ask(chain.home, "undo", "--list"):
            if file["job"] == "redact" and not file["undone"]:
                assert chain.run("undo", file["name"], "--yes")


STEPS = {
    redact: 1.5,
    redact_a_row_and_undo: 1,
    reclaim: 3,
    slim: 6,
    restore: 3,
    keep: 3,
    delete: 3,
    prune: 1,
    lose_and_import: 2,
    undo: 4,
    undouble: 0.5,
    upkeep: 1,
    optimize: 0.5,
}
