import asyncio
import os
import shutil
import sys
from functools import cache

import pytest

from hermes_tui.demo.build import build_demo
from hermes_tui.home.locate import Home
from tests.support.building import bloat, new_home

_USER_FOLDERS = (
    "HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "USERPROFILE",
    "LOCALAPPDATA",
    "WIN_PD_OVERRIDE_LOCAL_APPDATA",  # platformdirs asks Windows, and not LOCALAPPDATA
)
_MEMORY = "/dev/shm"
_ROOM_NEEDED = 2 * 10**9


def _loop_that_wakes_by_itself():
    """Now and then, Wine loses the byte with which a thread wakes the loop."""
    loop = asyncio.SelectorEventLoop()

    def wake():
        loop.call_later(0.5, wake)

    wake()
    return loop


if sys.platform == "win32" and "WINEPREFIX" in os.environ:
    asyncio.get_event_loop_policy().new_event_loop = _loop_that_wakes_by_itself


def pytest_configure():
    """The tests sync thousands of small files, which is much quicker in memory."""
    if sys.platform == "linux" and os.access(_MEMORY, os.W_OK):
        can_run_programs = not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
        if can_run_programs and shutil.disk_usage(_MEMORY).free > _ROOM_NEEDED:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests of pacing and of screens sleep, so one more than the cores keeps those busy."""
    return min(os.cpu_count() + 1, 12)


@cache
def _path_without_hermes():
    folders = os.environ["PATH"].split(os.pathsep)
    return os.pathsep.join(each for each in folders if not shutil.which("hermes", path=each))


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path, monkeypatch):
    for name in _USER_FOLDERS:
        monkeypatch.setenv(name, str(tmp_path / "user"))
    for name in list(os.environ):
        if name.startswith("HERMES_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", _path_without_hermes())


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
