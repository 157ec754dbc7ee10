"""Synthetic conversations: made-up requests, tool calls and tool output."""

import base64
import json
import random
from typing import Any, NamedTuple

from hermes_tui.demo.story import Step, Turn
from hermes_tui.demo.topics import Topic

Message = dict[str, Any]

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
    "The {a} is probably built before the {b} is loaded. "
    "I should read the code before changing anything.",
    "I need the real output here: guessing at the {a} would waste a turn.",
    "There may be other callers of the {a} helper, so a search comes first.",
)
_ANSWERS = (
    "The {a} was computed **before** the {b} had loaded, so it saw a stale value. "
    "I moved the call and added a test.",
    "Done:\n\n- The {a} now lives in `{a}.py`.\n"
    "- The old names still import from `{b}.py`.\n- All tests pass.",
    "Two tests fail, both on an empty {a}. The {b} assumes at least one item. "
    "Shall I guard it there or in the caller?",
    "Nothing else uses it, so I removed it. What is left is one call:\n\n"
    "```python\n{a} = load_{a}({b})\n```",
)
_VERBS = ("load", "check", "merge", "apply", "render", "retry", "close", "parse")
_RESULT_LINES = (6, 12, 20, 45, 70, 190)
_RESULT_LINES_OF_A_RUN = 25
_SECONDS_APART = 7


class _ToolUse(NamedTuple):
    tool: str
    arguments: dict[str, str]
    result: str


def _terminal(command: str, lines: list[str], exit_code: int = 0) -> _ToolUse:
    result = json.dumps({"output": "\n".join(lines), "exit_code": exit_code})
    return _ToolUse("terminal", {"command": command}, result)


def _timed(messages: list[Message], clock: float) -> list[Message]:
    return [
        message | {"timestamp": clock + _SECONDS_APART * number}
        for number, message in enumerate(messages)
    ]


class Script:
    def __init__(self, topic: Topic, rng: random.Random) -> None:
        self._topic = topic
        self._rng = rng
        self._nouns = topic.nouns.split()

    def turn(self, clock: float, request: object = None) -> list[Message]:
        """A made-up one, which begins at the time `clock`."""
        messages: list[Message] = [{"role": "user", "content": request or self._say(_REQUESTS)}]
        for _ in range(self._rng.randint(1, 2)):
            lines = _RESULT_LINES_OF_A_RUN
            if self._topic.turns > 1:
                lines = self._rng.choice(_RESULT_LINES)
            use_tool = self._rng.choice((self._tests, self._file, self._search, self._log))
            use = use_tool(lines)
            messages += self._round(Step(self._say(_THOUGHTS), *use))
        messages.append({"role": "assistant", "content": self._say(_ANSWERS)})
        return _timed(messages, clock)

    def told(self, clock: float, turn: Turn) -> list[Message]:
        """One that is written out."""
        messages: list[Message] = [{"role": "user", "content": turn.request}]
        for step in turn.steps:
            messages += self._round(step)
        messages.append({"role": "assistant", "content": turn.answer})
        return _timed(messages, clock)

    def screenshot(self) -> list[dict[str, Any]]:
        pixels = base64.b64encode(self._rng.randbytes(180_000)).decode()
        return [
            {"type": "text", "text": "This is what the page looks like on my phone."},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixels}"}},
        ]

    def _round(self, step: Step) -> list[Message]:
        call_id = f"call_{self._rng.getrandbits(48):012x}"
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        result = {"content": step.result, "tool_call_id": call_id, "tool_name": step.tool}
        return [
            {"role": "assistant", "content": "", "reasoning": step.thought, "tool_calls": [call]},
            {"role": "tool", **result},
        ]

    def _say(self, sentences: tuple[str, ...]) -> str:
        a, b = self._rng.sample(self._nouns, 2)
        return self._rng.choice(sentences).format(a=a, b=b)

    def _noun(self) -> str:
        return self._rng.choice(self._nouns)

    def _function_name(self) -> str:
        return f"{self._rng.choice(_VERBS)}_{self._noun()}"

    def _tests(self, lines: int) -> _ToolUse:
        folder = f"tests/{self._topic.package}"
        fails = self._rng.random() < 0.3
        output = [
            f"{folder}/test_{self._noun()}.py::test_{self._function_name()} PASSED"
            for _ in range(lines)
        ]
        if fails:
            output += [f"TimeoutError: socket timeout in {self._function_name()}", "1 failed"]
        else:
            output.append(f"{lines} passed")
        return _terminal(f"pytest -v {folder}", output, exit_code=int(fails))

    def _file(self, lines: int) -> _ToolUse:
        path = f"src/{self._topic.package}/{self._noun()}.py"
        functions = [self._function() for _ in range(lines // 2)]
        return _ToolUse("read_file", {"path": path}, "\n\n".join(functions))

    def _function(self) -> str:
        a, b = self._rng.sample(self._nouns, 2)
        return (
            f"def {self._function_name()}({a}, {b}=None):\n"
            f"    if {b} is None:\n"
            f"        {b} = {self._function_name()}({a})\n"
            f"    return {a}.{self._function_name()}({b}, limit={self._rng.randint(2, 500)})\n"
        )

    def _search(self, lines: int) -> _ToolUse:
        name = self._function_name()
        hits = []
        for noun in self._rng.choices(self._nouns, k=lines):
            place = f"src/{self._topic.package}/{noun}.py:{self._rng.randint(1, 900)}"
            hits.append(f"{place}:    {noun} = {name}({noun})")
        return _ToolUse("search_files", {"pattern": name, "path": "src"}, "\n".join(hits))

    def _log(self, lines: int) -> _ToolUse:
        entries = []
        for second in range(lines):
            level = self._rng.choice(("INFO", "INFO", "WARN"))
            entries.append(
                f"{second // 60:02}:{second % 60:02} {level} {self._function_name()} "
                f"id={self._rng.getrandbits(20)} took {self._rng.randint(2, 900)} ms"
            )
        return _terminal(f"journalctl -u {self._topic.package} -n {lines}", entries)
