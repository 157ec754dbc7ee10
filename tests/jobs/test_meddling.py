"""Every job is planned, then something changes behind its back, and then it runs."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest

from hermes_tui.cli import job_running
from hermes_tui.home.locate import Home
from hermes_tui.jobs import registry
from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.jobs.engine.run import Run
from tests.support import oracle
from tests.support.building import sql, user, writing
from tests.support.job_cases import CASES, Case, each_case
from tests.support.running import holder, invoke, job

on_a_session = each_case(lambda case: case.session)


@pytest.fixture
def home(prepared):
    return prepared


@pytest.fixture
def meddled(home, case, monkeypatch):
    """Runs the case, and calls `meddle` between its plan and its run, with a stack for a holder."""
    monkeypatch.setattr(writer_module, "PAUSE", 0)

    def run(meddle):
        def after_the_plan(workspace, plan, progress):
            assert plan.proposal.steps
            meddle(stack)
            return Run(workspace, plan, progress)

        with monkeypatch.context() as patch, ExitStack() as stack:
            patch.setattr(job_running, "Run", after_the_plan)
            result = invoke("--home", home.folder, *case.command, "--yes")
        assert result.exit_code in (0, 1)
        return result

    return run


def all_of(home, session):
    return [row for row in oracle.table(home, "sessions") if row["id"] == session], [
        row for row in oracle.table(home) if row["session_id"] == session
    ]


def _stays(key):
    """Stubs and images are what some jobs are meant to change."""
    return "[terminal]" not in str(key) and "base64" not in str(key)


def test_every_job_has_a_case():
    assert not [
        name
        for name in registry.COMMANDS
        if not any(f"{c.line} ".startswith(f"{name} ") for c in CASES.values())
    ]


@on_a_session
@pytest.mark.parametrize("sign", ["resumed", "a lease", "a compression lock", "registered as open"])
def test_a_session_that_has_come_into_use_is_left_alone(home, case, meddled, sign):
    if case.release == "0.19.0" and sign == "a lease":
        pytest.skip("this release has no leases")
    expected = []

    def take_it_up(stack):
        if sign == "resumed":
            sql(home, "UPDATE sessions SET ended_at = NULL WHERE id = ?", case.session)
            stack.enter_context(holder(home))
        elif sign == "registered as open":
            (home.folder / "runtime").mkdir()
            (home.folder / "runtime/active_sessions.json").write_text(
                f'[{{"session_id": "{case.session}"}}]'
            )
        else:
            table = "session_turn_leases" if sign == "a lease" else "compression_locks"
            sql(home, f"INSERT INTO {table} VALUES (?, 'pid=1', 0, 9e9)", case.session)
        expected.append(all_of(home, case.session))

    result = meddled(take_it_up)
    assert [all_of(home, case.session)] == expected
    # An unarchive takes open sessions too, so there the reason is the change itself.
    assert "in use" in result.output or "changed it after the preview" in result.output
    oracle.assert_sound(home)


@on_a_session
@pytest.mark.parametrize("change", ["pinned", "appended to", "resumed and idle"])
def test_a_session_that_the_user_has_turned_to_keeps_every_message(home, case, meddled, change):
    if case.release == "0.19.0" and change == "pinned":
        pytest.skip("this release has no pins")
    before = {}

    def turn_to_it(_):
        if change == "appended to":
            with writing(home) as writer:
                writer.append(case.session, [user("one more thing", timestamp=1.0)])
        else:
            column = "pinned = 1" if change == "pinned" else "ended_at = NULL"
            sql(home, f"UPDATE sessions SET {column} WHERE id = ?", case.session)
        (before["session"],), _ = all_of(home, case.session)
        before["said"] = {key for key in oracle.shown(home)[case.session]["any"] if _stays(key)}

    meddled(turn_to_it)
    (session,), _ = all_of(home, case.session)
    assert session["archived"] <= before["session"]["archived"]
    assert {key[:2] for key in before["said"]} <= {
        key[:2] for key in oracle.shown(home)[case.session]["any"]
    }
    oracle.assert_sound(home)


@pytest.mark.parametrize("case", [Case("delete big middle fresh")])
def test_a_new_row_counts_in_every_later_transaction(home, case, meddled, monkeypatch):
    monkeypatch.setattr(writer_module, "LONE_WORK", 0)

    def append_old_rows(_):
        with writing(home) as writer:
            for session in ("big", "middle", "fresh"):
                writer.append(session, [user("one more thing", timestamp=1.0)])

    meddled(append_old_rows)
    assert len(sql(home, "SELECT 1 FROM messages WHERE content = 'one more thing'")) == 3


@each_case(lambda case: case.writes_store)
def test_a_holder_that_has_turned_up_rules_out_a_vacuum(home, case, meddled):
    size = home.store.stat().st_size
    result = meddled(lambda stack: stack.enter_context(holder(home)))
    assert home.store.stat().st_size >= size or sql(home, "PRAGMA auto_vacuum") == [(2,)]
    assert not case.needs_store_alone or "needs it to itself" in result.stderr
    if not case.is_sick:
        oracle.assert_sound(home)


@each_case(lambda case: case.writes_store)
def test_a_disk_that_has_filled_is_refused_before_any_write(home, case, meddled, monkeypatch):
    before, full = home.store.read_bytes(), shutil.disk_usage(home.folder)._replace(free=1000)
    result = meddled(lambda _: monkeypatch.setattr(shutil, "disk_usage", lambda _: full))
    assert "Not enough free disk space" in result.stderr
    assert home.store.read_bytes() == before


@each_case()
@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
def test_as_root_every_new_file_gets_the_owner_of_the_home(small_home, case, tmp_path):
    home = Home.at(shutil.copytree(small_home.folder, tmp_path / "home"))

    def everything():
        return [home.folder, *home.folder.rglob("*")]

    replace(case, after="").prepare(home)
    for path in everything():
        os.chown(path, 4321, 4321)
    if case.after:
        job(home, *case.after.split(), "--assume-stopped")
    job(home, *case.command, "--assume-stopped")
    invoke("--home", home.folder, "config", "set", "sessions.retention_days", "7")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in everything()} == {(4321, 4321)}
