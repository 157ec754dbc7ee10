"""Synthetic conversations: made-up requests, tool calls and tool output."""

import base64
import json
import random
from dataclasses import dataclass
from typing import Any

from hermes_tui.demo.story import Turn

Message = dict[str, Any]


@dataclass(frozen=True)
class Topic:
    title: str
    source: str
    package: str
    nouns: str
    turns: int


TOPICS = [
    Topic(
        "Refactor the billing service",
        "cli",
        "billing",
        "invoice refund ledger proration tax coupon",
        64,
    ),
    Topic(
        "Crawl the vendor docs",
        "telegram",
        "crawler",
        "sitemap redirect robots frontier parser page",
        42,
    ),
    Topic(
        "Find the flaky checkout test",
        "cli",
        "checkout",
        "cart fixture timeout socket basket order",
        26,
    ),
    Topic(
        "Migrate photos to object storage",
        "discord",
        "photos",
        "bucket thumbnail upload album checksum",
        20,
    ),
    Topic(
        "Why is the nightly backup slow?", "cli", "backup", "snapshot archive volume manifest", 7
    ),
    Topic(
        "Tidy the Home Assistant automations",
        "telegram",
        "house",
        "sensor scene thermostat blind",
        6,
    ),
    Topic("数据库索引优化", "cli", "reports", "index query planner vacuum", 5),
    Topic("Review the rate limiter", "cli", "gateway", "bucket quota burst window", 6),
    Topic("Draft the 2.4 release notes", "discord", "release", "changelog tag wheel version", 4),
    Topic("Réparer l'export des factures", "cli", "factures", "export encoding column total", 4),
    Topic("Set up the Raspberry Pi", "telegram", "pi", "service mount network timer", 5),
    Topic("Compare three feed parsers", "cli", "feeds", "entry feed enclosure charset", 3),
    Topic(
        "Sort last month's receipts", "telegram", "receipts", "receipt merchant category scan", 3
    ),
    Topic("Upgrade the test database", "cli", "schema", "migration extension replica role", 4),
]
JOBS = {"4f1c9a": ("nightly-digest", "digest", 24), "b27e03": ("uptime-check", "probe", 16)}

_REQUESTS = (
    "Where do we handle the {a}? I think it ignores the {b}.",
    "Run the tests and tell me what fails.",
    "Split the {a} logic out of the {b} module, and keep the public names.",
    "That broke the {a} on staging. Can you look at the log?",
    "continue",
    "Add a test for an empty {a} first, then fix it.",
    "Is anything else still using the old {a} helper?",
)
_THOUGHTS = (
    "The {a} is probably built before the {b} is loaded. I should read the code before changing anything.",
    "I need the real output here: guessing at the {a} would waste a turn.",
    "There may be other callers of the {a} helper, so a search comes first.",
)
_ANSWERS = (
    "The {a} was computed **before** the {b} had loaded, so it saw a stale value. I moved the call and added a test.",
    "Done:\n\n- The {a} now lives in `{a}.py`.\n- The old names still import from `{b}.py`.\n- All tests pass.",
    "Two tests fail, both on an empty {a}. The {b} assumes at least one item. Shall I guard it there or in the caller?",
    "Nothing else uses it, so I removed it. What is left is one call:\n\n```python\n{a} = load_{a}({b})\n```",
)
_VERBS = ("load", "check", "merge", "apply", "render", "retry", "close", "parse")


def _timed(messages: list[Message], clock: float) -> list[Message]:
    return [message | {"timestamp": clock + 7 * offset} for offset, message in enumerate(messages)]


class Script:
    def __init__(self, topic: Topic, rng: random.Random) -> None:
        self._topic, self._rng, self._nouns = topic, rng, topic.nouns.split()

    def _say(self, lines: tuple[str, ...]) -> str:
        a, b = self._rng.sample(self._nouns, 2)
        return self._rng.choice(lines).format(a=a, b=b)

    def _name(self) -> str:
        return f"{self._rng.choice(_VERBS)}_{self._rng.choice(self._nouns)}"

    def turn(self, clock: float, request: object = None) -> list[Message]:
        messages: list[Message] = [{"role": "user", "content": request or self._say(_REQUESTS)}]
        for _ in range(self._rng.randint(1, 2)):
            lines = self._rng.choice((6, 12, 20, 45, 70, 190)) if self._topic.turns > 1 else 25
            tool, arguments, result = self._rng.choice(
                (self._tests, self._file, self._search, self._log)
            )(lines)
            messages += self._round(self._say(_THOUGHTS), tool, arguments, result)
        messages.append({"role": "assistant", "content": self._say(_ANSWERS)})
        return _timed(messages, clock)

    def told(self, clock: float, turn: Turn) -> list[Message]:
        rounds = (message for step in turn.steps for message in self._round(*step))
        return _timed(
            [
                {"role": "user", "content": turn.request},
                *rounds,
                {"role": "assistant", "content": turn.answer},
            ],
            clock,
        )

    def _round(
        self, thought: str, tool: str, arguments: dict[str, str], result: str
    ) -> list[Message]:
        call_id = f"call_{self._rng.getrandbits(48):012x}"
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        return [
            {"role": "assistant", "content": "", "reasoning": thought, "tool_calls": [call]},
            {"role": "tool", "content": result, "tool_call_id": call_id, "tool_name": tool},
        ]

    def screenshot(self) -> list[dict[str, Any]]:
        pixels = base64.b64encode(self._rng.randbytes(180_000)).decode()
        return [
            {"type": "text", "text": "This is what the page looks like on my phone."},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixels}"}},
        ]

    def _tests(self, lines: int) -> tuple[str, dict[str, str], str]:
        folder = f"tests/{self._topic.package}"
        failed = self._rng.random() < 0.3
        output = [
            f"{folder}/test_{self._rng.choice(self._nouns)}.py::test_{self._name()} PASSED"
            for _ in range(lines)
        ]
        output.append(
            f"TimeoutError: socket timeout in {self._name()}\n1 failed"
            if failed
            else f"{lines} passed"
        )
        return (
            "terminal",
            {"command": f"pytest -v {folder}"},
            json.dumps({"output": "\n".join(output), "exit_code": int(failed)}),
        )

    def _file(self, lines: int) -> tuple[str, dict[str, str], str]:
        def function() -> str:
            a, b = self._rng.sample(self._nouns, 2)
            return (
                f"def {self._name()}({a}, {b}=None):\n    if {b} is None:\n        {b} = {self._name()}({a})\n"
                f"    return {a}.{self._name()}({b}, limit={self._rng.randint(2, 500)})\n"
            )

        path = f"src/{self._topic.package}/{self._rng.choice(self._nouns)}.py"
        return "read_file", {"path": path}, "\n\n".join(function() for _ in range(lines // 2))

    def _search(self, lines: int) -> tuple[str, dict[str, str], str]:
        name = self._name()
        hits = (
            f"src/{self._topic.package}/{noun}.py:{self._rng.randint(1, 900)}:    {noun} = {name}({noun})"
            for noun in self._rng.choices(self._nouns, k=lines)
        )
        return "search_files", {"pattern": name, "path": "src"}, "\n".join(hits)

    def _log(self, lines: int) -> tuple[str, dict[str, str], str]:
        entries = (
            f"{n // 60:02}:{n % 60:02} {self._rng.choice(('INFO', 'INFO', 'WARN'))} {self._name()} "
            f"id={self._rng.getrandbits(20)} took {self._rng.randint(2, 900)} ms"
            for n in range(lines)
        )
        command = f"journalctl -u {self._topic.package} -n {lines}"
        return (
            "terminal",
            {"command": command},
            json.dumps({"output": "\n".join(entries), "exit_code": 0}),
        )
