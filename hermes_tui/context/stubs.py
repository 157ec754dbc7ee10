"""What stands in for a pruned result.

The words are ours and the shape is Hermes's: it leaves alone a short line that starts with `[` and
holds ` chars)`, and it parses the marker of a skill.
"""

import re
from typing import Any

from hermes_tui.context.tokens import is_image
from hermes_tui.text import clip, json_object

DUPLICATE = "[Duplicate tool output: a later call returned this same text]"
NO_IMAGE = "[screenshot removed from the context]"
LONGEST = 199  # from 200 characters on, Hermes would compare two stubs as duplicates

_SKILL_MARKER_FROM = 5000  # characters
_SHORTEST_SUBJECT = 9


def is_stub(text: str) -> bool:
    if text.startswith(("[Duplicate tool output", "[screenshot removed")):
        return True
    return len(text) < 400 and text.startswith("[") and " chars)" in text


def stub_for(tool: str, arguments: dict[str, Any], result: str) -> str:
    name = f"[{_line(tool, 40)}]"
    size = f"({len(result):,} chars)"
    if tool == "skill_view" and len(result) > _SKILL_MARKER_FROM:
        skill = _line(arguments.get("name", "?"), 90)
        return (
            f"{name} {size} [SKILL_PRUNED: its text is out of the context; "
            f"reload with skill_view(name='{skill}')]"
        )
    # The outcome matters most, so the subject gets the room that is left.
    room = LONGEST - len(f"{name} {size} ")
    outcome = clip(_outcome(tool, result), room)
    room -= len(outcome) + 1
    subject = ""
    if room >= _SHORTEST_SUBJECT:
        subject = clip(_subject(tool, arguments, result), room)
    return " ".join(part for part in (name, subject, size, outcome) if part)


def _line(value: object, limit: int) -> str:
    start = str(value)[: limit * 4]
    return clip(" ".join(start.split()), limit)


def _subject(tool: str, arguments: dict[str, Any], result: str) -> str:
    if tool == "terminal":
        subject = f"`{_line(arguments.get('command', ''), 80)}`"
        exit_code = re.search(r'"exit_code": ?(-?\d{1,5})', result)
        if exit_code:
            subject += f" exit {exit_code[1]},"
        lines = result.count("\n") + 1
        return f"{subject} {lines} lines"
    if tool == "read_file":
        path = _line(arguments.get("path", "?"), 100)
        return f"{path}, starting at line {_line(arguments.get('offset', 1), 12)}"
    first_two = list(arguments.items())[:2]
    return " ".join(f"{_line(key, 24)}={_line(value, 40)}" for key, value in first_two)


def _outcome(tool: str, result: str) -> str:
    payload = {}
    if result.lstrip().startswith("{"):
        payload = json_object(result)
    outcome = _refusal(payload, result) or _failure(payload)
    if not outcome and tool == "clarify":
        return _answers(payload)
    return outcome


def _refusal(payload: dict[str, Any], result: str) -> str:
    """A call that never ran must not read as one that did."""
    if payload.get("status") == "pending_approval":
        return "not run: it was waiting for approval"
    said = payload.get("error") if payload else result[:2000]
    reason = str(said or "").lstrip()
    if payload.get("status") != "blocked" and not reason.startswith("BLOCKED"):
        return ""
    if "NOT consented" in reason:
        return "BLOCKED and not run: the user did NOT consent, so do not retry it or work around it"
    reason = _line(reason.removeprefix("BLOCKED").lstrip(": "), 80)
    return f"BLOCKED and not run: {reason}".rstrip(": ")


def _failure(payload: dict[str, Any]) -> str:
    if payload.get("error"):
        return f"FAILED: {_line(payload['error'], 80)}"
    if payload.get("success") is False:
        return "FAILED"
    return ""


def _answers(payload: dict[str, Any]) -> str:
    """What the user said to a `clarify`, which the model cannot fetch again."""
    responses = payload.get("responses")
    if not isinstance(responses, list):
        responses = [payload]
    answers: list[object] = []
    for response in responses:
        if not isinstance(response, dict) or response.get("status", "answered") != "answered":
            continue
        answer = response.get("user_response")
        if isinstance(answer, list):
            answers += answer
        else:
            answers.append(answer)
    said = "; ".join(str(answer) for answer in answers if answer)
    if not said:
        return ""
    return f"the user answered: {_line(said, LONGEST)}"


def is_envelope(content: object) -> bool:
    """Hermes wraps some results that have pictures in a dict, with a summary in words."""
    return isinstance(content, dict) and bool(content.get("_multimodal"))


def has_images(content: Any) -> bool:
    parts = content.get("content") if is_envelope(content) else content
    return isinstance(parts, list) and any(map(is_image, parts))


def imageless(content: Any) -> object:
    """For content that `has_images` or `is_envelope`."""
    if is_envelope(content):
        summary = content.get("text_summary") or ""
        return clip(f"[screenshot removed] {summary}".strip(), LONGEST)
    placeholder = {"type": "text", "text": NO_IMAGE}
    return [placeholder if is_image(part) else part for part in content]
