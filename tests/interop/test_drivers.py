"""The drivers keep Hermes away from everything but their mock."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.real_loop import DRIVERS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the drivers need bash")

CONFINED = """
import pathlib, socket, subprocess, sys, mock_model
model = mock_model.start(pathlib.Path(sys.argv[1]), "session", 0)
socket.create_connection(model.server_address).close()
other_port = int(sys.argv[2])
"""


@pytest.mark.parametrize(
    ("attempt", "event"),
    [
        ("socket.socket().connect(('127.0.0.1', other_port))", "socket.connect"),
        ("socket.getaddrinfo('localhost', other_port)", "socket.getaddrinfo"),
        ("subprocess.run([sys.executable, '-c', ''])", "subprocess.Popen"),
    ],
    ids=["another server", "a look-up", "a program"],
)
def test_all_but_the_mock_is_refused_and_logged(attempt, event, tmp_path):
    home = tmp_path / "hermes"
    home.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as other:
        _, port = other.getsockname()
        command = [sys.executable, "-Bc", CONFINED + attempt, home, str(port)]
        result = subprocess.run(command, cwd=DRIVERS, capture_output=True, text=True)
    assert f"PermissionError: The test driver refuses {event}" in result.stderr
    (refused,) = Path(f"{home}.work/refused.log").read_text().splitlines()
    assert refused.startswith(event)
