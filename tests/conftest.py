import asyncio
import os
import shutil

import pytest

from hermes_tui.demo.build import build_demo
from hermes_tui.home.locate import Home
from tests.support.building import bloat, new_home


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    for name in list(os.environ):
        if name.startswith("HERMES_"):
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
