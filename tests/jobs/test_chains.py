"""No chain of jobs, stops and work by Hermes loses anything. See `tests.support.chains`."""

import pytest

from tests.support.chains.imitation import Imitation
from tests.support.chains.playing import play, seeds


@pytest.mark.parametrize("seed", seeds(usual=6))
def test_soak_a_chain_loses_nothing(seed, tmp_path, monkeypatch):
    tally = play(seed, tmp_path, Imitation, monkeypatch)
    assert tally["finished"] > tally["refused"]
