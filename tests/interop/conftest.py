import random

import pytest

from hermes_tui.home.locate import Home
from tests.interop.hermes import Hermes
from tests.support.building import talk
from tests.support.histories import History


@pytest.fixture
def place(tmp_path):
    """A home with nothing in it."""
    return Home.at(tmp_path / "hermes")


@pytest.fixture
def hermes(python, place):
    process = Hermes(python, place)
    yield process
    process.stop()


@pytest.fixture
def written(hermes, place):
    """A home that Hermes wrote, and has closed again."""
    with hermes:
        hermes.create("plain")
        hermes.append("plain", talk(60))
        hermes.end("plain")
        for seed in range(6) if hermes.has("archive_and_compact") else ():
            History(hermes, place.store, f"random{seed}", random.Random(seed), in_place=False).play(
                30
            )
            hermes.end(f"random{seed}")
    return place
