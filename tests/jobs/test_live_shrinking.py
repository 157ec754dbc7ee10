"""Incremental shrinking, the restart of the gateway, and a nearly full disk."""

import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from hermes_tui.errors import StoreError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space, gateway, writer
from hermes_tui.store.indexes import merging
from hermes_tui.store.sqlite import holders, vacuum
from tests.jobs.test_interruptions import can_mount
from tests.support import damage, oracle, stand_in
from tests.support.building import add_session, connect, sql, user
from tests.support.bulk import add_bulk, prose, put_file
from tests.support.platforms import not_on_windows
from tests.support.running import ask, holder, job, refusal
from tests.support.shapes import reshape


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "PAUSE", 0)
    stand_in.install(tmp_path, monkeypatch)


def test_the_switch_changes_no_row_and_has_a_way_back(home):
    before = oracle.everything(home)
    assert (
        "--no-incremental"
        in ask(home, "sessions", "optimize", "--incremental", "--dry-run")["notes"][0]
    )
    assert job(home, "sessions", "optimize", "--incremental")["incremental"]
    job(home, "sessions", "optimize")
    assert sql(home, "PRAGMA auto_vacuum") == [(2,)]
    assert not job(home, "sessions", "optimize", "--no-incremental")["incremental"]
    assert sql(home, "PRAGMA auto_vacuum") == [(0,)]
    assert oracle.everything(home) == before
    assert "only one of" in refusal(
        home, "sessions", "optimize", "--incremental", "--no-vacuum", "--yes"
    )


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("line", ["reclaim", "clean-up", "delete big", "slim --include-live"])
def test_every_job_then_shrinks_the_file_beside_a_holder(home, tmp_path, monkeypatch, mode, line):
    add_bulk(home)
    job(home, "sessions", "optimize", "--incremental")
    sql(home, f"PRAGMA journal_mode = {mode}")
    at_rest = job(
        Home.at(shutil.copytree(home.folder, tmp_path / "twin")), "sessions", *line.split()
    )
    with holder(home):
        plan = ask(home, "sessions", *line.split(), "--dry-run")
        receipt = job(home, "sessions", *line.split())
    assert plan["bytes_after"] < plan["bytes_before"]
    assert receipt["bytes_after"] < receipt["bytes_before"]
    assert receipt["bytes_after"] < 1.3 * at_rest["bytes_after"]
    assert sql(home, "PRAGMA freelist_count") == [(0,)]
    oracle.assert_sound(home)


def test_a_job_that_cannot_shrink_the_file_names_the_way(home):
    with holder(home):
        assert "--incremental" in " ".join(ask(home, "sessions", "reclaim", "--dry-run")["notes"])
        assert "--incremental" in " ".join(job(home, "sessions", "reclaim")["notes"])
        assert "--incremental" in refusal(home, "sessions", "optimize", "--yes")


@pytest.mark.parametrize("command", ["reclaim", "optimize"])
def test_pages_left_by_a_stopped_job_are_returned_beside_a_holder(home, command):
    job(home, "sessions", "reclaim")
    job(home, "sessions", "optimize", "--incremental")
    sql(home, "DELETE FROM messages WHERE session_id = 'big'")
    with holder(home):
        receipt = job(home, "sessions", command)
    assert receipt["bytes_after"] < 0.8 * receipt["bytes_before"]


@pytest.mark.parametrize(
    "harm", ["ruin_search_index", "zero_ordinary_index", "zero_search_pages", "zero_three_leaves"]
)
def test_an_incremental_store_can_be_cured(home, harm):
    job(home, "sessions", "optimize", "--incremental")
    rows = len(oracle.table(home))
    getattr(damage, harm)(home)
    job(home, *(["rescue", "--install"] if harm == "zero_three_leaves" else ["sessions", "repair"]))
    assert len(oracle.table(home)) >= rows - 60 * (harm == "zero_three_leaves")
    assert sql(home, "PRAGMA auto_vacuum") == [(2,)]
    oracle.assert_sound(home)


def churn(conn, number):
    conn.execute("DELETE FROM messages WHERE id = (SELECT max(id) FROM messages)")
    conn.execute(
        "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('s', 'user', ?, 1)",
        [number],
    )


@pytest.mark.parametrize("how", ["at rest", "beside Hermes", "beside Hermes, too large to rebuild"])
def test_thousands_of_merges_leave_the_index_readable(empty, monkeypatch, how):
    add_session(empty, "s", [user("the first words"), user("more")])
    monkeypatch.setattr(merging, "_FEWEST_PAGES_TO_MERGE", 1)
    monkeypatch.setattr(merging, "_REBUILT_IN_A_BLINK", 0 if "too large" in how else 10**9)
    monkeypatch.setattr(merging, "MOST_LEVELS", 150)
    with connect(empty) as conn, conn.transaction():
        for number in range(2100):
            churn(conn, number)
            merging.merge_fully(conn) if how == "at rest" else list(
                merging.merge_gradually(conn, None, alone=False)
            )
        assert merging.levels(conn) <= (160 if "too large" in how else 110)
    assert len(ask(empty, "sessions", "search", "first")) == 1
    job(empty, "sessions", "optimize")
    with connect(empty) as conn:
        assert merging.levels(conn) < merging.REBUILD_LEVELS + 2
    oracle.assert_sound(empty)


def test_a_merge_begins_only_when_it_pays(empty):
    add_session(empty, "s", [user(prose(seed, 90_000)) for seed in range(9)] + [user("last")])
    with connect(empty) as conn:
        merging.merge_fully(conn)
        churn(conn, 1)
        changes = conn.total_changes
        list(merging.merge_gradually(conn, None, alone=False))
        assert conn.total_changes == changes


@pytest.mark.parametrize("release", ["0.22.2", "0.19.0"])
def test_the_gateway_is_stopped_only_for_the_vacuum(home, monkeypatch, release):
    reshape(home.store, release)
    copies_at_stop = []
    plain = gateway.stopped
    monkeypatch.setattr(
        gateway,
        "stopped",
        lambda *a, **k: copies_at_stop.append(oracle.redundant(home)) or plain(*a, **k),
    )
    with stand_in.gateway(home):
        assert "is stopped for" in " ".join(
            ask(home, "sessions", "reclaim", "--restart-gateway", "--dry-run")["notes"]
        )
        assert not stand_in.calls(home)
        receipt = job(home, "sessions", "reclaim", "--restart-gateway")
        assert holders.find_holders(home.store).has_gateway
    (stop, _), (start, size_at_start) = stand_in.calls(home)
    assert (stop, start) == (
        ["-p", "default", "gateway", "stop"],
        ["-p", "default", "gateway", stand_in.START],
    )
    assert size_at_start == receipt["bytes_after"] < 0.8 * receipt["bytes_before"]
    assert copies_at_stop == [oracle.redundant(home)]
    oracle.assert_sound(home)


def test_nothing_is_restarted_where_nothing_needs_it(home):
    job(home, "sessions", "optimize", "--incremental", "--restart-gateway")
    with stand_in.gateway(home):
        assert job(home, "sessions", "reclaim", "--restart-gateway")["rows"]
        job(home, "sessions", "archive", "big", "--restart-gateway")
    with holder(home):
        assert "not the gateway" in refusal(
            home, "sessions", "optimize", "--restart-gateway", "--yes"
        )
    assert not stand_in.calls(home)


HANG_UP = pytest.param("SIGHUP", marks=not_on_windows("there is no such signal"))


@pytest.mark.parametrize(
    "trouble", ["fails-stop", "parks", "the job fails", "SIGINT", "SIGTERM", HANG_UP]
)
def test_the_gateway_is_started_again_whatever_happens(home, monkeypatch, request, trouble):
    def fail(conn, **_):
        if not trouble.startswith("SIG"):
            raise StoreError("The VACUUM failed.")
        signal.raise_signal(getattr(signal, trouble))
        conn.stop.wait(60)

    if trouble == "SIGHUP":  # which is ignored under nohup
        previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
        request.addfinalizer(partial(signal.signal, signal.SIGHUP, previous))
    (home.folder / trouble).touch()
    monkeypatch.setattr(gateway, "PATIENCE", 0.3 if trouble == "parks" else 60)
    monkeypatch.setattr(vacuum, "vacuum", fail)
    cause = {
        "fails-stop": "could not stop",
        "parks": "did not come free",
        "the job fails": "VACUUM failed",
    }
    with stand_in.gateway(home):
        assert cause.get(trouble, "Stopped") in refusal(
            home, "sessions", "optimize", "--restart-gateway", "--yes"
        )
        assert holders.find_holders(home.store).has_gateway
    assert stand_in.verbs(home) == ["stop", stand_in.START]
    oracle.assert_sound(home)


@not_on_windows("there, Ctrl+C would reach the whole console, with the tests")
def test_ctrl_c_lets_a_stop_of_the_gateway_finish_and_then_starts_it(home):
    (home.folder / "interrupts").touch()
    words = ["--home", home.folder, "optimize", "--restart-gateway", "--yes"]
    with stand_in.gateway(home):
        old_gateway = holders.find_holders(home.store).gateway_pid
        done = subprocess.run(
            [sys.executable, "-m", "hermes_tui", *words],
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        assert holders.find_holders(home.store).gateway_pid not in (None, old_gateway)
    assert "Stopped by Ctrl+C" in done.stderr
    assert stand_in.verbs(home) == ["stop", stand_in.START]


def test_a_gateway_that_does_not_start_again_is_reported(home):
    (home.folder / f"fails-{stand_in.START}").touch()
    with stand_in.gateway(home):
        assert "may still be stopped" in refusal(
            home, "sessions", "optimize", "--restart-gateway", "--yes"
        )


def test_without_the_hermes_command_a_restart_is_refused_before_any_change(home, monkeypatch):
    before = home.store.read_bytes()
    with stand_in.gateway(home):
        assert "--restart-gateway" in refusal(home, "sessions", "optimize", "--yes")
        monkeypatch.setenv("PATH", "")
        assert "not on the path" in refusal(
            home, "sessions", "reclaim", "--restart-gateway", "--yes"
        )
    assert home.store.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_copy_of_a_vacuum_goes_to_the_scratch_folder(home, tmp_path):
    scratch, seen = tmp_path / "it's here", set()
    scratch.mkdir()

    def look():
        links = Path("/proc/self/fd").iterdir()
        seen.update(link.readlink().parent for link in links if link.is_symlink())

    with connect(home) as conn:
        conn.execute("PRAGMA cache_size = 1")
        conn.set_progress_handler(look, 500)
        vacuum.vacuum(conn, scratch=scratch)
        assert not conn.all("PRAGMA temp_store_directory")
    assert scratch in seen
    assert "does not exist" in refusal(
        home, "sessions", "optimize", "--scratch", tmp_path / "no", "--yes", code=2
    )


def test_a_full_disk_gets_the_steps_that_fit_in_order(home, monkeypatch):
    job(home, "sessions", "reclaim", "middle")
    put_file(home, "logs/errors.log.1", 20_000)
    monkeypatch.setattr(disk_space, "sqlite_temp_folder", lambda: home.folder)
    nearly_full = shutil.disk_usage(home.folder)._replace(free=disk_space.MARGIN + 100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    steps = re.split(r"\(\d\) ", refusal(home, "sessions", "optimize", "--yes"))[1:]
    starts = [
        "`files clean`",
        "`undo --discard",
        "`reclaim --no-vacuum`",
        "Pass --scratch",
        "Free ",
    ]
    assert [step[: len(start)] for step, start in zip(steps, starts, strict=True)] == starts
    assert all(re.search(r"\d [kM]B", step) for step in steps)
    assert job(home, "files", "clean")["files"] == 1
    assert job(home, "sessions", "reclaim", "--no-vacuum")["rows"]


def test_a_scratch_folder_makes_a_vacuum_fit_on_a_really_small_disk(home, tmp_path):
    if not can_mount():
        pytest.skip("needs a mount namespace, for a small volume")
    size = job(home, "sessions", "reclaim")["bytes_after"]
    script = f"""
        mkdir disk && mount -t tmpfs -o size={int(2.6 * size) + disk_space.MARGIN} none disk
        cp -a home disk
        export SQLITE_TMPDIR=$PWD/disk
        "$@" || "$@" --scratch ."""
    command = [
        sys.executable,
        "-m",
        "hermes_tui",
        "--home",
        "disk/home",
        "sessions",
        "optimize",
        "--yes",
    ]
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *command], cwd=tmp_path, capture_output=True
    )
    assert b"Pass --scratch DIR" in result.stderr
    assert result.returncode == 0
