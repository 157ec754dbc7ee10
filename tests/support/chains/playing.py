"""Play one chain."""

import os

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer
from tests.support.chains import comparing, hermes_steps, our_steps
from tests.support.chains.chain import Chain
from tests.support.depth import ROUNDS

LENGTH = 16
_CONFIG = "compression:\n  protect_first_n: 0\n  protect_last_n: 2\n"  # so that `prune` finds work


def seeds(usual):
    """`usual` of them, or as many as the rounds of `make soak`. CHAIN_SEEDS=7,12 names some."""
    if "CHAIN_SEEDS" in os.environ:
        return [int(seed) for seed in os.environ["CHAIN_SEEDS"].split(",")]
    return range(ROUNDS if ROUNDS > 4 else usual)


def play(seed, folder, agent_for, monkeypatch):
    monkeypatch.setattr(writer, "PAUSE", 0)  # Hermes is idle while a job runs
    chain = Chain(seed, Home.at(folder / "home"), Home.at(folder / "twin"), agent_for)
    chain.twins_agent.open()
    try:
        _play(chain)
    except AssertionError as error:
        error.add_note("\n".join([f"The chain of seed {seed}:", *chain.log]))
        raise
    finally:
        chain.stop_hermes()
        chain.twins_agent.stop()
    return chain.tally


def _play(chain):
    rng = chain.rng
    for _ in range(2):
        hermes_steps.create(chain)
    chain.home.config.write_text(_CONFIG)

    for _ in range(LENGTH):
        is_ours = rng.random() < 0.55
        steps = our_steps.STEPS if is_ours else hermes_steps.STEPS
        if is_ours and rng.random() < 0.5:
            chain.stop_hermes()
        (step,) = rng.choices(list(steps), list(steps.values()))
        step(chain)
        comparing.assert_all_is_readable(chain)

    chain.bring_back(*chain.sessions)
    chain.stop_hermes()
    comparing.assert_all_is_readable(chain)
    for session in chain.sessions:
        chain.run("restore", session, "--yes")
    comparing.assert_all_is_back(chain)
