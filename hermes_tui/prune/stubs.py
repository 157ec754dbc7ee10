"""What stands in for a pruned result.

The words are ours and the shape is Hermes's: it leaves alone a short line that starts with `[` and holds ` chars)`,
and it parses the skill marker. Stubs stay under 200 characters, from where results are compared as duplicates.
"""

import re
from typing import Any

from hermes_tui.prune.tokens import is_image
from hermes_tui.text import clip, json_object

DUPLICATE = "[Duplicate tool output: a later call returned this same text]"
NO_IMAGE = "[screenshot removed from the context]"
LONGEST = 199
_SKILL_MARKER_FROM = 5000


def is_stub(text: str) -> bool:
    noted = text.startswith(("[Duplicate tool output", "[screenshot removed"))
    return noted or (len(text) < 400 and text.startswith("[") and " chars)" in text)


def stub_for(tool: str, arguments: dict[str, Any], result: str) -> str:
    payload = json_object(result) if result.lstrip().startswith("{") else {}
    name, size = f"[{_line(tool, 40)}]", f"({len(result):,} chars)"
    if tool == "skill_view" and len(result) > _SKILL_MARKER_FROM:
        skill = _line(arguments.get("name", "?"), 90)
        return f"{name} {size} [SKILL_PRUNED: its text is out of the context; reload with skill_view(name='{skill}')]"
    outcome = (
        _refusal(payload, result)
        or _failure(payload)
        or (_answers(payload) if tool == "clarify" else "")
    )
    # The outcome matters most, so the subject gives way first.
    outcome = clip(outcome, LONGEST - len(name) - len(size) - 2)
    room = LONGEST - len(name) - len(size) - len(outcome) - 3
    subject = clip(_subject(tool, arguments, result), room) if room > 8 else ""
    return " ".join(part for part in (name, subject, size, outcome) if part)


def _line(value: object, limit: int) -> str:
    return clip(" ".join(str(value)[: limit * 4].split()), limit)


def _subject(tool: str, arguments: dict[str, Any], result: str) -> str:
    if tool == "terminal":
        code = re.search(r'"exit_code": ?(-?\d{1,5})', result)
        status = f" exit {code[1]}," if code else ""
        return (
            f"`{_line(arguments.get('command', ''), 80)}`{status} {result.count(chr(10)) + 1} lines"
        )
    if tool == "read_file":
        return f"{_line(arguments.get('path', '?'), 100)}, starting at line {_line(arguments.get('offset', 1), 12)}"
    return " ".join(
        f"{_line(key, 24)}={_line(value, 40)}" for key, value in list(arguments.items())[:2]
    )


def _refusal(payload: dict[str, Any], result: str) -> str:
    """A call that never ran must not read as one that did."""
    reason = str(payload.get("error") or ("" if payload else result[:2000])).lstrip()
    if payload.get("status") == "pending_approval":
        return "not run: it was waiting for approval"
    if payload.get("status") != "blocked" and not reason.startswith("BLOCKED"):
        return ""
    if "NOT consented" in reason:
        return "BLOCKED and not run: the user did NOT consent, so do not retry it or work around it"
    return f"BLOCKED and not run: {_line(reason.removeprefix('BLOCKED').lstrip(': '), 80)}".rstrip(
        ": "
    )


def _failure(payload: dict[str, Any]) -> str:
    if payload.get("error"):
        return f"FAILED: {_line(payload['error'], 80)}"
    return "FAILED" if payload.get("success") is False else ""


def _answers(payload: dict[str, Any]) -> str:
    responses = payload.get("responses")
    given = [
        response.get("user_response")
        for response in (responses if isinstance(responses, list) else [payload])
        if isinstance(response, dict) and response.get("status", "answered") == "answered"
    ]
    answers = [
        str(a) for answer in given for a in (answer if isinstance(answer, list) else [answer]) if a
    ]
    return f"the user answered: {_line('; '.join(answers), LONGEST)}" if answers else ""


def is_envelope(content: object) -> bool:
    return isinstance(content, dict) and bool(content.get("_multimodal"))


def has_images(content: Any) -> bool:
    parts = content.get("content") if is_envelope(content) else content
    return isinstance(parts, list) and any(map(is_image, parts))


def imageless(content: Any) -> object:
    """For content that `has_images` or `is_envelope`."""
    if is_envelope(content):
        return clip(f"[screenshot removed] {content.get('text_summary') or ''}".strip(), LONGEST)
    return [{"type": "text", "text": NO_IMAGE} if is_image(part) else part for part in content]
