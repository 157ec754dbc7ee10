"""Play one chain."""

import os

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer
from tests.support.chains import comparing, hermes_steps, our_steps
from tests.support.chains.chain import Chain
from tests.support.depth import IS_SOAK, ROUNDS

LENGTH = 16
_CONFIG = "compression:\n  protect_first_n: 0\n  protect_last_n: 2\n"  # so that `prune` finds work


def seeds(usual):
    """`usual` of them, or as many as the rounds of `make soak`. CHAIN_SEEDS=7,12 names some."""
    if "CHAIN_SEEDS" in os.environ:
        return [int(seed) for seed in os.environ["CHAIN_SEEDS"].split(",")]
    return range(ROUNDS if IS_SOAK else usual)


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


def _take_a_step(chain, weights):
    (step,) = chain.rng.choices(list(weights), list(weights.values()))
    step(chain)


def _play(chain):
    for _ in range(2):
        hermes_steps.create(chain)
    chain.home.config.write_text(_CONFIG)
    twins_messages = comparing.read_the_twin(chain)

    for _ in range(LENGTH):
        if chain.rng.random() < 0.45:
            _take_a_step(chain, hermes_steps.STEPS)
            twins_messages = comparing.read_the_twin(chain)
        else:
            if chain.rng.random() < 0.5:
                chain.stop_hermes()
            _take_a_step(chain, our_steps.STEPS)
        comparing.assert_all_is_readable(chain, twins_messages)

    chain.bring_back(*chain.sessions)
    chain.stop_hermes()
    comparing.assert_all_is_readable(chain, twins_messages)
    chain.run("restore", *chain.sessions, "--yes")
    comparing.assert_all_is_back(chain)
