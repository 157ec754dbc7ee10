"""What a tool call did, from its arguments and its result."""

import difflib
import json
from typing import Any, NamedTuple

from hermes_tui.text import clip, json_object, one_line, parse_json

_MAIN_ARGUMENTS = ("command", "query", "pattern", "path", "file_path", "url", "name", "goal")
_LONGEST_DIFFED = 30_000  # characters; finding a diff takes time that grows with the square


class Call(NamedTuple):
    id: str
    name: str
    arguments: str  # as JSON

    def _main_argument(self) -> str:
        given = json_object(self.arguments)
        for key in _MAIN_ARGUMENTS:
            if key in given:
                return str(given[key])
        if self.goals:
            return "; ".join(self.goals)
        return str(next(iter(given.values()), ""))

    @property
    def subject(self) -> str:
        """The argument that says most about what was done."""
        return clip(one_line(self._main_argument()[:400]), 200)

    @property
    def command(self) -> str:
        """What a call has a terminal or an interpreter run. Any other call has none."""
        given = json_object(self.arguments)
        command = given.get("command") or given.get("code")
        return command if isinstance(command, str) else ""

    @property
    def goals(self) -> list[str]:
        """What a delegation asks of its delegates. Any other call has none."""
        if self.name != "delegate_task":
            return []
        given = json_object(self.arguments)
        tasks = given.get("tasks")
        if not isinstance(tasks, list):
            tasks = [given]
        return [str(task["goal"]) for task in tasks if isinstance(task, dict) and task.get("goal")]


def calls_in(tool_calls: object) -> tuple[Call, ...]:
    """The calls in a `tool_calls` value, whether it is as stored or already parsed."""
    entries = tool_calls if isinstance(tool_calls, list) else parse_json(tool_calls)
    if not isinstance(entries, list):
        return ()
    return tuple(_call(entry) for entry in entries if isinstance(entry, dict))


def _call(entry: dict[str, Any]) -> Call:
    function = entry.get("function")
    if not isinstance(function, dict):
        function = entry
    arguments = function.get("arguments", "")
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    name = one_line(str(function.get("name", "tool"))[:80])
    return Call(str(entry.get("id")), name, arguments)


def failure_in(result: str) -> str:
    """A few words on how a call failed, or "" if it did not."""
    if result.startswith("Error"):
        return "failed"
    if not result.startswith("{"):
        return ""
    fields = json_object(result)
    exit_code = fields.get("exit_code")
    if isinstance(exit_code, int) and exit_code != 0:
        return f"failed, exit {exit_code}"
    if fields.get("error") or fields.get("success") is False:
        return "failed"
    return ""


def diff_of(call: Call, result: str) -> str:
    """What a patch changed, or was meant to. Any other call gives ""."""
    if call.name != "patch":
        return ""
    given = json_object(call.arguments)
    for ready_made in (json_object(result).get("diff"), given.get("patch")):
        if ready_made and isinstance(ready_made, str):
            return ready_made
    old, new = given.get("old_string"), given.get("new_string")
    if not (isinstance(old, str) and isinstance(new, str)) or len(old + new) > _LONGEST_DIFFED:
        return ""
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))
    return "\n".join(lines[3:])  # the first lines name files and line numbers, which we lack
