"""Write the demo home: its config, its store and its log."""

import random
import time
from pathlib import Path
from typing import Any, NamedTuple

from hermes_tui import new_files
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.demo.agent import MODEL, Agent, LogLine
from hermes_tui.demo.script import Message, Script
from hermes_tui.demo.story import BILLING_STORY
from hermes_tui.demo.topics import (
    BILLING,
    CHECKOUT,
    CRAWL,
    JOBS,
    NIGHTLY_BACKUP,
    PHOTOS,
    RATE_LIMITER,
    TOPICS,
    Topic,
)
from hermes_tui.errors import InputError
from hermes_tui.home.locate import Home
from hermes_tui.store.session_db import Store
from hermes_tui.units import DAY

_THRESHOLDS = Thresholds(trigger=6000, min_result_chars=2000, min_reclaim_tokens=1000)
_CONFIG = f"""\
# A synthetic home, made by `hermes-tui demo`.
compression:
  enabled: true
  proactive_prune_tokens: {_THRESHOLDS.trigger}   # 0 = off
  proactive_prune_min_result_chars: {_THRESHOLDS.min_result_chars}
  proactive_prune_min_reclaim_tokens: {_THRESHOLDS.min_reclaim_tokens}

sessions:
  auto_prune: false
"""
_TURN_SECONDS = 240
_DAYS_AGO = {BILLING: 0.2, CRAWL: 9, CHECKOUT: 17, PHOTOS: 24}
_COMPACTED_AFTER = (BILLING, 54)  # a topic and a turn
_SCREENSHOT_IN = (PHOTOS, 17)


class _Planned(NamedTuple):
    started: float
    id: str
    topic: Topic


async def build_demo(folder: Path) -> Home:
    home = Home.at(folder)
    log_path = folder / "logs" / "agent.log"
    for path in (home.store, home.config, log_path):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} already exists.", "Name a new or empty folder for the demo.")
    store = await Store.create(home.store)
    new_files.write_atomically(home.config, [_CONFIG.encode()])
    rng = random.Random(7)
    log: list[LogLine] = []
    for planned in sorted(_schedule(rng)):
        log += await _write_session(store, planned, Script(planned.topic, rng))
    new_files.write_atomically(log_path, [line.text.encode() for line in sorted(log)])
    return home


def _schedule(rng: random.Random) -> list[_Planned]:
    now = time.time()
    planned = []
    for topic in TOPICS:
        started = now - (_DAYS_AGO.get(topic) or rng.uniform(1, 30)) * DAY
        planned.append(_Planned(started, f"{_stamp(started)}_{rng.getrandbits(24):06x}", topic))
    for job in JOBS:
        for run in range(job.runs):
            started = now - (run + 0.4) * DAY
            title = f"{job.name} · {time.strftime('%b %d %H:%M', time.localtime(started))}"
            topic = Topic(title, "cron", job.package, "status host summary alert", turns=1)
            planned.append(_Planned(started, f"cron_{job.id}_{_stamp(started)}", topic))
    return planned


def _stamp(moment: float) -> str:
    return time.strftime("%Y%m%d_%H%M%S", time.localtime(moment))


async def _write_session(store: Store, planned: _Planned, script: Script) -> list[LogLine]:
    topic = planned.topic
    agent = Agent(planned.id, _THRESHOLDS, is_gateway=topic is CRAWL)
    for turn in range(topic.turns):
        messages = _turn(script, topic, turn, planned.started + turn * _TURN_SECONDS)
        agent.take_turn(messages)
        if (topic, turn) == _COMPACTED_AFTER:
            agent.compact()

    columns: dict[str, Any] = {
        "title": topic.title,
        "model": MODEL,
        "started_at": planned.started,
        "pinned": topic is RATE_LIMITER,
        **agent.counters(),
    }
    if topic is not CRAWL:  # a chat through the gateway never ends
        columns["ended_at"] = planned.started + topic.turns * _TURN_SECONDS
        columns["end_reason"] = "user_exit"
    await store.create_session(planned.id, topic.source, **columns)
    await agent.save(store, undo_last_turn=topic in (CHECKOUT, NIGHTLY_BACKUP))
    return agent.log


def _turn(script: Script, topic: Topic, turn: int, clock: float) -> list[Message]:
    if topic is BILLING and turn < len(BILLING_STORY):
        return script.told(clock, BILLING_STORY[turn])
    if (topic, turn) == _SCREENSHOT_IN:
        return script.turn(clock, script.screenshot())
    if topic.source == "cron":
        return script.turn(clock, f"Run the {topic.package} and report what changed.")
    return script.turn(clock)
