"""The two homes of a chain, and what the steps need to know about them."""

import itertools
import json
import random
from collections import Counter

from tests.support import mishap
from tests.support.building import LONG_AGO
from tests.support.running import invoke

_ROWS_PER_RECORD = 5
_SHARE_STOPPED = 0.4


class Chain:
    def __init__(self, seed, home, twin, agent_for):
        """`agent_for` takes a home, and returns a real Hermes or an `Imitation` of one."""
        self.rng = random.Random(seed)
        self.home = home
        self.twin = twin
        self.agent = agent_for(home)
        self.twins_agent = agent_for(twin)
        self.log = []  # what happened, for the report of a loss
        self.tally = Counter()

        self.sessions = []  # those that the twin has
        self.away = set()  # deleted here, in whole or in part, and left to `restore`
        self.kept = set()  # not changed since a keep finished
        self.pruned = set()  # by us, so the model is sent stubs that the twin lacks
        self.dropped = set()  # the texts of answers that Hermes replaced for good
        self.snapshot = None  # the sessions that Hermes's snapshot has, while there is one
        self.saved = set()  # kept or deleted by us since that snapshot
        self.ahead = set()  # our files may hold turns that the twin lost to a snapshot
        self.ever_said = set()  # every message that the twin has had

        self._is_running = False
        self._numbers = itertools.count(1)

    def number(self):
        return next(self._numbers)

    def now(self):
        return LONG_AGO + self.number()

    def any_session(self):
        return self.rng.choice(self.sessions)

    # Hermes

    def both_agents(self):
        """Hermes has our store open from here on, until `stop_hermes`."""
        if not self._is_running:
            self.agent.open()
            self._is_running = True
        return self.agent, self.twins_agent

    def stop_hermes(self):
        if self._is_running:
            self.log.append("Hermes stops")
            self.agent.stop()
            self._is_running = False

    # Our commands

    def run(self, *words):
        """Returns whether the command succeeded. A refusal loses nothing, so it is allowed."""
        result = invoke("--home", self.home.folder, *words, "--json")
        assert result.exit_code in (0, 1), result.output
        answer = json.loads(result.stdout)
        outcome = answer["error"]["message"] if "error" in answer else answer["summary"]
        self.log.append(f"{_line(words)} -> {result.exit_code} {outcome}")
        self.tally["finished" if result.exit_code == 0 else "refused"] += 1
        return result.exit_code == 0

    def run_or_stop(self, *words):
        """Returns whether the command got to its end."""
        if self.rng.random() >= _SHARE_STOPPED:
            return self.run(*words)
        how = self.rng.choice(["kill", "kill", "cancel"])
        step = self.rng.randint(1, self.rng.choice([60, 200, 500]))
        arguments = ["--home", self.home.folder, *words]
        ending = mishap.suffer(how, step, arguments, _ROWS_PER_RECORD)
        self.log.append(f"{_line(words)}, {how} at step {step} -> {ending.status}")
        self.tally["finished" if ending.status == 0 else "stopped"] += 1
        if ending.status == mishap.KILLED:
            assert invoke("--home", self.home.folder, "recover").exit_code == 0
        return ending.status == 0

    def bring_back(self, *sessions):
        """What a user does before taking up a deleted session."""
        for session in sorted(self.away.intersection(sessions)):
            self.stop_hermes()
            self.run_or_stop("restore", session, "--yes")
            self.run("restore", session, "--yes")  # the comparison with the twin judges it
            self.away.remove(session)


def _line(words):
    return " ".join(map(str, words))
