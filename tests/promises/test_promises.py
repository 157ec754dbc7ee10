"""What a release offered still works, and what it stored still opens. `record.py` writes the files for a release."""

import json
import tarfile
from functools import partial

import pytest

from hermes_tui.home.locate import Home
from tests.promises.record import HERE, fingerprint, interface, json_keys
from tests.support import oracle
from tests.support.running import ask, job

pytestmark = pytest.mark.parametrize("release", [path.stem for path in HERE.glob("*.json")])


def promised(release):
    return json.loads((HERE / f"{release}.json").read_text())


def test_every_export_command_and_flag_is_still_there(release):
    then, now = promised(release), interface(HERE.parent.parent)
    for command, flags in then["commands"].items():
        assert set(flags) <= set(now["commands"][command]), command
    for name, members in then["exports"].items():
        for member, parameters in members.items():
            assert now["exports"][name][member][: len(parameters)] == parameters, (name, member)


def test_every_json_key_is_still_there(release, demo):
    now = json_keys(partial(ask, demo))
    missing = {line: set(keys) - set(now[line]) for line, keys in promised(release)["json"].items()}
    assert not {line: keys for line, keys in missing.items() if keys}


def test_its_undo_files_still_restore_every_row(release, tmp_path):
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    home = Home.at(tmp_path / "home")
    for before in reversed(promised(release)["before_each_job"]):
        assert job(home, "undo")["skipped"] == []
        assert fingerprint(home) == before
    oracle.assert_sound(home)
