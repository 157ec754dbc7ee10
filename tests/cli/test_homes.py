from pathlib import Path

import pytest

from hermes_tui.errors import InputError
from hermes_tui.home.locate import find_home
from tests.support.building import add_session, new_home, user
from tests.support.platforms import ON_WINDOWS
from tests.support.running import ask, invoke


@pytest.fixture
def root():
    folder = find_home().folder
    for place in (folder, folder / "profiles/work", folder / "profiles/play"):
        new_home(place)
    return folder


def test_the_default_home_is_under_the_users(tmp_path):
    assert find_home().folder.is_relative_to(tmp_path / "user")


def test_a_named_profile_wins(root, monkeypatch):
    (root / "active_profile").write_text("play\n")
    monkeypatch.setenv("HERMES_HOME", str(root / "profiles/play"))
    assert (find_home("Work").folder, find_home("default").folder) == (root / "profiles/work", root)


def test_the_active_profile_wins_over_a_root_but_not_over_a_profile(root, monkeypatch):
    (root / "active_profile").write_bytes(b"\xef\xbb\xbfplay\r\n")
    monkeypatch.setenv("HERMES_HOME", str(root))
    assert find_home().profile == "play"
    monkeypatch.setenv("HERMES_HOME", str(root / "profiles/work"))
    assert find_home().profile == "work"


def test_the_variable_is_expanded(monkeypatch):
    monkeypatch.setenv("PLACE", "elsewhere")
    monkeypatch.setenv("HERMES_HOME", " ~/$PLACE ")
    assert find_home().folder == Path.home() / "elsewhere"


@pytest.mark.parametrize("name", ["nobody", "../..", "play"])
def test_an_unknown_or_deleted_profile_is_refused_with_the_choices(root, name):
    (root / "profiles/.deleted").mkdir()
    (root / "profiles/.deleted/play").touch()
    with pytest.raises(InputError, match="default, work"):
        find_home(name)


def test_home_means_exactly_that_folder(root):
    add_session(find_home(), "in-root", [user("hi")])
    home = find_home()
    (root / "active_profile").write_text("work")
    assert [entry["id"] for entry in ask(home, "sessions", "list")] == ["in-root"]
    assert invoke("sessions", "list", "--json").stdout.strip() == "[]"


def test_a_store_of_any_name_can_be_named(home):
    name = "100% what #1.db" if ON_WINDOWS else "100% what? #1.db"  # Windows allows no ?
    odd = home.store.rename(home.folder / name)
    assert "The big one" in invoke("--db", odd, "sessions", "list").stdout
    assert invoke("--db", odd, "--home", home.folder, "sessions", "list").exit_code == 2


def test_a_profile_of_a_named_home(tmp_path):
    root = new_home(tmp_path / "elsewhere")
    add_session(new_home(root.folder / "profiles/work"), "at-work", [user("hi")])
    assert [entry["id"] for entry in ask(root, "-p", "work", "list")] == ["at-work"]
