"""Write the demo home, committing prunes the way released Hermes does."""

import random
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hermes_tui import new_files
from hermes_tui.context.prune import REARM_KEY, pruned
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.demo.script import JOBS, TOPICS, Script, Topic
from hermes_tui.demo.story import BILLING_STORY
from hermes_tui.errors import InputError
from hermes_tui.home.locate import Home
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import transcript
from hermes_tui.units import DAY

_PRUNE = Thresholds(trigger=6000, min_result_chars=2000, min_reclaim_tokens=1000)
_CONFIG = f"""\
# A synthetic home, made by `hermes-tui demo`.
compression:
  enabled: true
  proactive_prune_tokens: {_PRUNE.trigger}   # 0 = off
  proactive_prune_min_result_chars: {_PRUNE.min_result_chars}
  proactive_prune_min_reclaim_tokens: {_PRUNE.min_reclaim_tokens}

sessions:
  auto_prune: false
"""


@dataclass(frozen=True)
class _Planned:
    started: float
    id: str
    topic: Topic


async def build_demo(folder: Path) -> Home:
    home = Home.at(folder)
    for path in (home.store, home.config):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} already exists.", "Name a new or empty folder for the demo.")
    store = await Store.create(home.store)
    new_files.write_atomically(home.config, [_CONFIG.encode()])
    rng = random.Random(7)
    for planned in sorted(_schedule(rng), key=lambda planned: planned.started):
        await _write_session(store, planned, rng)
    return home


def _schedule(rng: random.Random) -> list[_Planned]:
    now = time.time()

    def stamp(moment: float) -> str:
        return time.strftime("%Y%m%d_%H%M%S", time.localtime(moment))

    planned = []
    days_ago = [0.2, 9, 17, 24, *(rng.uniform(1, 30) for _ in TOPICS[4:])]
    for topic, days in zip(TOPICS, days_ago, strict=True):
        started = now - days * DAY
        planned.append(_Planned(started, f"{stamp(started)}_{rng.getrandbits(24):06x}", topic))
    for job, (name, package, runs) in JOBS.items():
        for started in (now - (run + 0.4) * DAY for run in range(runs)):
            title = f"{name} · {time.strftime('%b %d %H:%M', time.localtime(started))}"
            topic = Topic(title, "cron", package, "status host summary alert", 1)
            planned.append(_Planned(started, f"cron_{job}_{stamp(started)}", topic))
    return planned


async def _write_session(store: Store, planned: _Planned, rng: random.Random) -> None:
    topic, session_id = planned.topic, planned.id
    script = Script(topic, rng)
    ended = planned.started + topic.turns * 240
    columns: dict[str, Any] = {
        "title": topic.title,
        "started_at": planned.started,
        "ended_at": ended,
        "end_reason": "user_exit",
    }
    if topic is TOPICS[1]:  # a chat through the gateway, which never ends
        columns |= {"ended_at": None, "end_reason": None}
    tokens = topic.turns * rng.randrange(9000, 9000 + 900 * topic.turns)
    columns |= {
        "input_tokens": tokens,
        "estimated_cost_usd": tokens * 1.4e-6,
        "pinned": topic is TOPICS[7],
    }
    await store.create_session(session_id, topic.source, model="demo/model", **columns)
    held: list[Any] = []
    stored = rearm = 0
    for turn in range(topic.turns):
        request = (
            f"Run the {topic.package} and report what changed." if topic.source == "cron" else None
        )
        clock = planned.started + turn * 240
        if topic is TOPICS[0] and turn < len(BILLING_STORY):
            said = script.told(clock, BILLING_STORY[turn])
        else:
            said = script.turn(
                clock, script.screenshot() if (topic, turn) == (TOPICS[3], 17) else request
            )
        held += [message | {"message_uid": uuid.uuid4().hex} for message in said]  # copies keep it
        # The last turns are left unpruned, so that there is something to try the prune on.
        shorter, prune = (
            pruned(held, _PRUNE, rearm=rearm) if turn < topic.turns - 8 else (held, None)
        )
        if prune:
            await store.write(transcript.append, session_id, held[stored:])
            held, stored, rearm = shorter, len(shorter), prune.after + 1500
            if topic is TOPICS[1]:
                held = _restamped(held, planned.started + turn * 240)
            await store.archive_and_compact(session_id, held, {REARM_KEY: rearm})
    ids = await store.write(transcript.append, session_id, held[stored:])
    if topic in (TOPICS[2], TOPICS[4]):
        last_request = max(
            at for at, message in enumerate(held[stored:]) if message["role"] == "user"
        )
        await store.write(transcript.rewind, session_id, ids[last_request])


def _restamped(messages: list[Any], turn_began: float) -> list[Any]:
    """The gateway drops the timestamps of earlier turns' replies, so a commit gives them the time of the commit."""
    return [
        message | {"timestamp": turn_began + 100 + at / 1e6}
        if message["role"] != "user" and message["timestamp"] < turn_began
        else message
        for at, message in enumerate(messages)
    ]
