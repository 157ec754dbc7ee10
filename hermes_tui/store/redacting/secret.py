"""A text to be taken out, in every form in which it can be stored."""

import json
import re
from collections.abc import Iterable, Iterator

from hermes_tui.errors import InputError
from hermes_tui.store.ours.markers import TEXT_MARKER
from hermes_tui.text import STRUCTURED, parse_json

SHORTEST = 8  # characters; a shorter text turns up by chance
_LONGEST = 20_000
# A call's arguments are JSON inside JSON, and a request dump can hold those as a string again.
_LEVELS_OF_ESCAPING = 3
_NEVER_ESCAPED = re.compile(rb"[^\x00-\x20\"'\\/\x7f-\xff]+")
_SHORTEST_NEEDLE = 4
_SHORTEST_HALF = 20  # keys of one provider share a shorter beginning
_JSON_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*', re.DOTALL)
_LARGEST_PARSED_FILE = 16_000_000  # bytes


class Secret:
    def __init__(self, text: str) -> None:
        if len(text) < SHORTEST:
            message = f"The text has fewer than {SHORTEST} characters."
            raise InputError(message, "One so short would also be found inside other words.")
        if len(text) > _LONGEST:
            message = f"The text has more than {_LONGEST:,} characters."
            raise InputError(message, "To take out a whole message, use --row.")
        self._forms = _forms_of(text)
        self._pattern = re.compile(b"|".join(map(re.escape, self._forms)))
        # Whatever holds the secret holds one of these, and they are quick to look for.
        self.needles = self._forms
        plain_run = max(_NEVER_ESCAPED.findall(_encode(text)), key=len, default=b"")
        if len(plain_run) >= _SHORTEST_NEEDLE:
            self.needles = [plain_run]
        self.text = text

    @classmethod
    def as_entered(cls, text: str) -> "Secret":
        """Without the blanks around it, which most of its occurrences would lack."""
        lines = re.sub(r"\r\n?", "\n", text)  # a terminal pastes a line end as \r
        return cls(lines.removeprefix("\ufeff").strip())

    def __repr__(self) -> str:
        return "Secret(…)"

    def is_in(self, data: bytes | bytearray) -> bool:
        if not any(needle in data for needle in self.needles):
            return False
        return any(form in data for form in self._forms)

    def is_in_stream(self, chunks: Iterable[bytes]) -> bool:
        return any(map(self.is_in, self._overlapping(chunks)))

    def is_in_database(self, chunks: Iterable[bytes]) -> bool:
        """SQLite can split a text between two pages. One half of it is whole then."""
        half = len(self.text) // 2
        if half < _SHORTEST_HALF:
            return self.is_in_stream(chunks)
        halves = (Secret(self.text[:half]), Secret(self.text[half:]))
        return any(part.is_in(data) for data in self._overlapping(chunks) for part in halves)

    def _overlapping(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        overlap = b""
        for chunk in chunks:
            data = overlap + chunk
            yield data
            overlap = data[-len(self._forms[0]) :]

    def hidden_in(self, text: str) -> str:
        """For a name that is about to be shown."""
        return self._replace(_encode(text)).decode("utf-8", "replace")

    def removed_from(self, data: bytes, *, must_stay_json: bool = False) -> bytes:
        """JSON stays valid, unless the secret runs across several of its values.

        With `must_stay_json`, such a secret is left, since Hermes or a provider parses the data.
        """
        if not self.is_in(data):
            return data
        prefix = STRUCTURED.encode()
        if data.startswith(prefix):
            return prefix + self.removed_from(data[len(prefix) :], must_stay_json=True)
        if not _is_json(data):
            return self._replace(data)
        by_value = _JSON_STRING_OR_NUMBER.sub(
            lambda match: self._from_json_value(match[0], must_stay_json), data
        )
        everywhere = self._replace(by_value)
        if must_stay_json and not _is_json(everywhere):
            return by_value
        return everywhere

    def removed_from_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """For a file of any size. A small one is treated as JSON, or as lines of JSON."""
        held = b""
        for chunk in chunks:
            held += chunk
            if len(held) > _LARGEST_PARSED_FILE:
                held = self._from_lines(held)
                kept_back = len(self._forms[0])  # the secret may begin here, and end in the next
                yield held[:-kept_back]
                held = held[-kept_back:]
        if _is_json(held):
            yield self.removed_from(held)
        else:
            yield self._from_lines(held)

    def _from_lines(self, data: bytes) -> bytes:
        if not self.is_in(data):
            return data
        lines = map(self.removed_from, data.splitlines(keepends=True))
        return self._replace(b"".join(lines))  # a secret can have several lines

    def _from_json_value(self, value: bytes, must_stay_json: bool) -> bytes:
        if not self.is_in(value):
            return value
        if not value.startswith(b'"'):
            return b'"' + TEXT_MARKER + b'"'
        text = _encode(json.loads(value))
        redacted = self.removed_from(text)
        if must_stay_json and _is_json(text) and not _is_json(redacted):
            redacted = b'{"text": "' + TEXT_MARKER + b'"}'  # a provider parses a call's arguments
        decoded = redacted.decode("utf-8", "surrogatepass")
        return _encode(json.dumps(decoded, ensure_ascii=value.isascii()))

    def _replace(self, data: bytes) -> bytes:
        return self._pattern.sub(TEXT_MARKER, data)


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _is_json(data: bytes) -> bool:
    return isinstance(parse_json(data), dict | list)


def _forms_of(text: str) -> list[bytes]:
    """Longest first, so that no form is cut short by another."""
    lines = text.replace("\r\n", "\n")
    newest = {text, lines, lines.replace("\n", "\r\n")}
    as_in_a_title = " ".join(text.split())
    if len(as_in_a_title) >= SHORTEST:
        newest.add(as_in_a_title)
    forms = set(newest)
    for level in range(_LEVELS_OF_ESCAPING):
        escaped = set()
        for form in newest:
            escaped.add(json.dumps(form)[1:-1])
            escaped.add(json.dumps(form, ensure_ascii=False)[1:-1])
            if level == 0:
                escaped.add(json.dumps(form)[1:-1].replace("/", "\\/"))  # as some tools write it
                escaped.add(repr(form)[1:-1])  # as in a log
        forms |= escaped
        newest = escaped
    return sorted(map(_encode, forms), key=lambda form: (-len(form), form))
