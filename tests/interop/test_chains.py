"""The chains of `tests.support.chains`, with a real Hermes in both homes."""

from functools import partial

import pytest

from tests.interop.hermes import Hermes, each_release
from tests.support.chains.playing import play, seeds


@each_release(since=(0, 19))
@pytest.mark.parametrize("seed", seeds(usual=4))
def test_soak_a_chain_loses_nothing(python, seed, tmp_path, monkeypatch):
    tally = play(seed, tmp_path, partial(Hermes, python), monkeypatch)
    assert tally["finished"] > tally["refused"]
