"""Who has the store open, the gateway's lock, and which gateways we may stop."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil
import pytest

from hermes_tui.home import gateway
from hermes_tui.jobs.engine import writer
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import holders, kernel, processes, vacuum
from hermes_tui.store.sqlite.connection import OPEN_CONNECTIONS, Connection
from tests.support import stand_in
from tests.support.building import sql
from tests.support.running import ask, holder, job, refusal

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="about Linux")
with_a_kernel_answer = pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no lease")
CONTAINER = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(writer, "PAUSE", 0)


@contextmanager
def unseen_holder(home, monkeypatch):
    with holder(home), monkeypatch.context() as patch:
        patch.setattr(processes, "scan", lambda _: processes.Scan(()))
        yield


@only_linux
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_an_idle_holder_is_seen_from_another_container(home, mode):
    if not shutil.which("unshare") or subprocess.call([*CONTAINER, "true"]):
        pytest.skip("needs a PID namespace")
    sql(home, f"PRAGMA journal_mode = {mode}")
    command = [sys.executable, "-m", "hermes_tui", "--home", home.folder, "optimize", "--yes"]
    with holder(home):
        done = subprocess.run([*CONTAINER, *command], capture_output=True, text=True)
    assert done.returncode == 1
    assert "may be in a container" in done.stderr


@with_a_kernel_answer
def test_the_users_word_counts_for_nothing_against_the_kernels(home, monkeypatch):
    with unseen_holder(home, monkeypatch):
        assert "another program" in refusal(home, "optimize", "--yes", "--assume-stopped")


@with_a_kernel_answer
def test_the_kernels_no_settles_the_doubt_of_a_scan(home, monkeypatch):
    monkeypatch.setattr(processes, "scan", lambda _: processes.Scan((), "no permission"))
    assert job(home, "optimize")["finished"]


def test_without_the_kernels_answer_the_scan_decides(home, monkeypatch):
    monkeypatch.setattr(kernel, "is_open_elsewhere", lambda _: None)
    monkeypatch.setattr(processes, "scan", lambda _: processes.Scan((), "no permission"))
    assert "--assume-stopped" in refusal(home, "optimize", "--yes")
    monkeypatch.setattr(processes, "scan", lambda _: processes.Scan(()))
    assert "can be seen from here" in str(holders.find_holders(home.store))


@only_linux
@pytest.mark.parametrize("kind", ["nfs4", "9p", "fuse.virtiofs"])
def test_the_kernel_is_not_believed_about_a_shared_disk(home, monkeypatch, kind):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(home.folder), fstype=kind),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert kernel.is_open_elsewhere(home.store) is None


@with_a_kernel_answer
def test_looking_for_holders_never_drops_our_own_lock(home):
    write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
    assert not holders.find_holders(home.store)
    with closing(Connection.to(home.store, write=True)) as conn, conn.transaction():
        assert not holders.find_holders(home.store)
        other = subprocess.run([sys.executable, "-c", write, home.store], capture_output=True)
    assert b"locked" in other.stderr


@only_linux
def test_an_open_during_our_lease_does_not_kill_us(home):
    script = """
import fcntl, os, pathlib, sys
from hermes_tui.store.sqlite import kernel

def open_meanwhile(descriptor, command, argument, plain=fcntl.fcntl):
    plain(descriptor, command, argument)
    if (command, argument) == (fcntl.F_SETLEASE, fcntl.F_WRLCK):
        try:
            os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK)
        except BlockingIOError:
            print("broke the lease")

fcntl.fcntl = open_meanwhile
kernel.is_open_elsewhere(pathlib.Path(sys.argv[1]))
"""
    assert b"broke" in subprocess.check_output([sys.executable, "-c", script, home.store])


def test_no_gateway_can_start_during_a_vacuum(home, monkeypatch):
    seen = []

    def try_to_start(conn, **_):
        with gateway.kept_out(home) as got_the_lock:
            seen.append((got_the_lock, json.loads((home.folder / "gateway.lock").read_text())))

    monkeypatch.setattr(vacuum, "vacuum", try_to_start)
    job(home, "optimize")
    assert seen == [(False, {"pid": os.getpid()})]
    with gateway.kept_out(home) as got_the_lock:
        assert got_the_lock


def test_a_gateway_that_has_not_opened_the_store_yet_is_a_holder(home):
    size = home.store.stat().st_size
    with gateway.kept_out(home):
        assert "gateway that is starting" in refusal(home, "optimize", "--yes")
        assert job(home, "reclaim")["rows"]
    assert home.store.stat().st_size >= size


@only_linux
def test_a_gateway_that_we_could_not_start_again_is_not_stopped(home, tmp_path, monkeypatch):
    stand_in.install(tmp_path, monkeypatch)
    (home.folder / "older").touch()
    before = home.store.read_bytes()
    with stand_in.gateway(home):
        assert "by hand" in ask(home, "reclaim", "--restart-gateway", "--dry-run")["blockers"][0]
        assert "by hand" in refusal(home, "reclaim", "--restart-gateway", "--yes")
        assert (stand_in.verbs(home), home.store.read_bytes()) == ([], before)
        supervisor = SimpleNamespace(name=lambda: "s6-supervise")
        monkeypatch.setattr(psutil.Process, "parents", lambda _: [supervisor])
        job(home, "reclaim", "--restart-gateway")
    assert stand_in.verbs(home) == ["stop", "start"]


async def test_a_read_that_is_cancelled_as_it_opens_leaves_no_connection_and_no_thread(home):
    threads = set(threading.enumerate())
    reading = asyncio.ensure_future(Store(home.store).is_wal())
    await asyncio.sleep(0)
    reading.cancel()
    await asyncio.wait([reading])
    assert set(threading.enumerate()) <= threads
    assert not OPEN_CONNECTIONS.any_to(home.store)


async def test_a_read_that_can_start_no_thread_leaves_no_connection(home, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError, match="new thread") as failure:
            await Store(home.store).is_wal()
    assert failure.tb, "it keeps the connection from being collected"
    assert not OPEN_CONNECTIONS.any_to(home.store)
