"""Run Hermes's real agent loop and gateway against a mock model, through `drivers/`."""

import json
import shutil
import subprocess
from pathlib import Path

from hermes_tui.home.locate import Home

DRIVERS = Path(__file__).with_name("drivers")
SESSION = "20260101_000000_000000"  # the first session that the loop writes


def _driver(python, script, folder, *arguments):
    return [python, "-B", DRIVERS / script, folder, *map(str, arguments)]


def run_loop(python, folder, *arguments):
    """Takes the options of `drivers/agent_store.py`."""
    subprocess.run(_driver(python, "agent_store.py", folder, *arguments), check=True)
    return Home.at(folder)


def converse(python, folder, turns, *options):
    """A new home with one session, which is pruned every few turns."""
    return run_loop(
        python, folder, "--sessions", 1, "--turns", turns, "--prune-tokens", 8000, *options
    )


def next_request(python, home, session=SESSION):
    """What the model would be sent if the session went on. The home stays as it is."""
    copy = home.folder.with_name("resumed")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(home.folder, copy)
    run_loop(python, copy, "--gateway", "--resume", session, "--request", copy / "request.json")
    return (copy / "request.json").read_bytes()


def requests_of(home):
    """The mock's log of each call of the loop. `drivers/mock_model.py` lists the keys."""
    lines = Path(f"{home.folder}.work/requests.jsonl").read_text().splitlines()
    requests = [json.loads(line) for line in lines]
    return [request for request in requests if request["main"]]


def chat_through_the_gateway(python, home, turns, between_turns=lambda: None):
    """Returns a digest of each request that the model was sent.

    The gateway has the store open, and is idle, while `between_turns` runs.
    """
    command = _driver(python, "gateway_store.py", home.folder, "--turns", turns, "--wait")
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as gateway:
        try:
            for line in gateway.stdout:
                if line.strip().isdigit():
                    between_turns()
                    print(file=gateway.stdin, flush=True)
        except BaseException:
            gateway.kill()
            raise
    assert gateway.returncode == 0
    return [request["digest"] for request in requests_of(home)]
