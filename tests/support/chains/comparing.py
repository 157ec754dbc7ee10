"""Hold our home to its twin."""

import json
from collections import defaultdict
from typing import NamedTuple

from tests.support import oracle
from tests.support.chains.hermes_steps import STUB
from tests.support.running import output
from tests.support.secrets import KEY, MARKER

_STRUCTURED = "\0json:"  # how Hermes marks a content that is a list of parts


class Message(NamedTuple):
    role: str
    content: str  # with its images
    call_id: str | None
    reasoning: str | None
    reasoning_content: str | None

    def __repr__(self):
        return f"<{' | '.join(str(value)[:24] for value in self)}>"


def _masked(value):
    """The twin keeps the key that we redact, and so does a snapshot."""
    return value.replace(MARKER, KEY) if isinstance(value, str) else value


def _message(row):
    row = {column: _masked(value) for column, value in row.items()}
    content = row.get("content") or ""
    if isinstance(content, str) and content.startswith(_STRUCTURED):
        content = json.loads(content.removeprefix(_STRUCTURED))
    if not isinstance(content, str):
        content = _masked(json.dumps(content, sort_keys=True))
    calls = row.get("tool_calls")
    if isinstance(calls, str):
        calls = json.loads(calls)
    call_id = calls[0]["id"] if calls else row.get("tool_call_id")
    return Message(
        row["role"], content, call_id, row.get("reasoning"), row.get("reasoning_content")
    )


def _exported(home, sessions):
    messages = defaultdict(list)
    for line in output(home, "export", *sessions, "--format", "jsonl").splitlines():
        row = json.loads(line)
        messages[row["session_id"]].append(_message(row))
    return messages


def _stored(home, session, states):
    rows = [row for row in oracle.table(home) if row["session_id"] == session]
    return [_message(row) for row in rows if oracle.state(row) in states]


def _assert_same(chain, session, what, ours, twins):
    if session in chain.ahead:
        ours = _without_later_turns(chain, ours, twins)
    if ours == twins:
        return
    missing = [message for message in twins if message not in ours]
    extra = [message for message in ours if message not in twins]
    counts = f"{len(ours)} messages, and {len(twins)} in the twin"
    raise AssertionError(f"{what} of {session}: {counts}\nmissing: {missing}\nextra: {extra}")


def _without_later_turns(chain, ours, twins):
    """Leaves the twin's messages, and any that the twin never had."""
    awaited = list(twins)
    left = []
    for message in ours:
        if awaited[:1] == [message]:
            left.append(awaited.pop(0))
        elif message.role != "tool" and message not in chain.ever_said:
            left.append(message)
    return left


def read_the_twin(chain):
    """The messages of each session, in order."""
    exported = _exported(chain.twin, chain.sessions)
    # An export is our own work too, so the rows have the last word.
    for session in chain.sessions:
        shown = _stored(chain.twin, session, ("live", "archived"))
        lost = {message for message in shown if message.content != STUB} - set(exported[session])
        assert not lost, f"The twin's export of {session} lacks {lost}"
        chain.ever_said.update(exported[session])
    return exported


def assert_all_is_readable(chain, twins_messages):
    """An export has every message, image and reasoning text, once and in its place."""
    sessions = [session for session in chain.sessions if session not in chain.away]
    if not sessions:
        return
    ours = _exported(chain.home, sessions)
    for session in sessions:
        exported, twins = ours[session], twins_messages[session]
        if session in chain.pruned:
            exported = _without_undone_results(chain, exported, twins)
        _assert_same(chain, session, "The export", exported, twins)


def _without_undone_results(chain, ours, twins):
    """A rewind withdraws only live rows, so the full text that our prune archived stays in view."""
    undone = {message for message in chain.ever_said - set(twins) if message.role == "tool"}
    return [message for message in ours if message not in undone]


def assert_all_is_back(chain):
    """After a restore of every session, Hermes needs none of our files."""
    every_state = ("live", "archived", "withdrawn")
    for session in chain.sessions:
        ours = _stored(chain.home, session, ["live"])
        twins = _stored(chain.twin, session, ["live"])
        if session in chain.pruned:
            ours, twins = _without_results(ours), _without_results(twins)
        _assert_same(chain, session, "The live rows", ours, twins)

        ours = set(_stored(chain.home, session, every_state))
        twins = set(_stored(chain.twin, session, every_state))
        lost = {each for each in twins - ours if each.content not in {STUB, *chain.dropped}}
        assert not lost, f"The store lacks, of {session}: {lost}"
    oracle.assert_sound(chain.home)


def _without_results(messages):
    return [each._replace(content="") if each.role == "tool" else each for each in messages]
