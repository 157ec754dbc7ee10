import asyncio
import os
import shutil
from collections import defaultdict

import pytest

from hermes_tui.demo.build import build_demo
from hermes_tui.home.locate import Home
from tests.support.building import bloat, new_home

_SLOW_TABLES = [
    f"test_{name}"
    for name in (
        "meddling",
        "health",
        "rescue",
        "restamps",
        "reclaim",
        "slim",
        "live_shrinking",
        "diagnosis",
    )
]
_OURS = ("HERMES_PYTHONS", "HERMES_TOOLS")


def pytest_addoption(parser):
    parser.addoption(
        "--thin",
        action="store_true",
        help="run a third of the cases of each slow table of job tests",
    )


def pytest_collection_modifyitems(config, items):
    tables = defaultdict(list)
    for item in items if config.getoption("thin") else ():
        if item.path.stem in _SLOW_TABLES:
            tables[item.path, item.originalname].append(item)
    left_out = {
        item for cases in tables.values() if len(cases) > 6 for item in set(cases) - set(cases[::3])
    }
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    for name in [name for name in os.environ if name.startswith("HERMES_") and name not in _OURS]:
        monkeypatch.delenv(name)


@pytest.fixture
def empty(tmp_path):
    """A home whose store has no sessions."""
    return new_home(tmp_path / "empty")


@pytest.fixture(scope="session")
def _bloated_once(tmp_path_factory):
    home = new_home(tmp_path_factory.mktemp("bloated"))
    bloat(home)
    return home


@pytest.fixture
def home(_bloated_once, tmp_path):
    """A small home with copies in it; see `bloat`."""
    return Home.at(shutil.copytree(_bloated_once.folder, tmp_path / "home"))


@pytest.fixture(scope="session")
def _demo_once(tmp_path_factory):
    return asyncio.run(build_demo(tmp_path_factory.mktemp("demo")))


@pytest.fixture
def demo(_demo_once, tmp_path):
    return Home.at(shutil.copytree(_demo_once.folder, tmp_path / "demo"))
