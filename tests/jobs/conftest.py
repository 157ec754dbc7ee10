import shutil

import pytest

from hermes_tui.home.locate import Home
from tests.support.building import bloat, new_home


@pytest.fixture(scope="session")
def small_home(tmp_path_factory):
    """To be copied, not changed. The sessions of `home`, with a third of the rows."""
    home = new_home(tmp_path_factory.mktemp("small"))
    bloat(home, commits_of_big=4, commits_of_middle=3)
    home.transcripts.mkdir()
    for session in ("big", "middle"):
        (home.transcripts / f"{session}.jsonl").write_text("a transcript")
    return home


@pytest.fixture
def small(small_home, tmp_path):
    """A copy of `small_home`, without its transcripts."""
    ignore = shutil.ignore_patterns("sessions")
    return Home.at(shutil.copytree(small_home.folder, tmp_path / "small", ignore=ignore))


@pytest.fixture(scope="session")
def _prepared_folders():
    return {}


@pytest.fixture
def prepared(case, small_home, _prepared_folders, tmp_path, tmp_path_factory):
    """A home on which the job of `case` has work to do."""
    if case not in _prepared_folders:
        folder = shutil.copytree(small_home.folder, tmp_path_factory.mktemp("case") / "home")
        case.prepare(Home.at(folder))
        _prepared_folders[case] = folder
    return Home.at(shutil.copytree(_prepared_folders[case], tmp_path / "home"))
