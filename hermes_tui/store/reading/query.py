"""What a search asks for, and whether a text has it. Nothing that is typed is search syntax."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.features import State
from hermes_tui.text import CJK, readable

MAX_QUERY = 1000

_TERM = re.compile(r'"([^"]+)"(?!\S)|(\S+)')
_LETTER = r"[^\W_]"  # or digit: what the word index takes words to be made of
_THAI_LAO_MYANMAR_KHMER = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"
_UNICODE_ESCAPES = re.compile(r"(?:\\{1,2}u[0-9a-fA-F]{4})+")  # doubled in JSON within JSON
_ESCAPED_CODE = re.compile(rb"\\u([0-9a-f]{4})")
_SURROGATES = range(0xD800, 0xE000)
_ASCII = bytes(range(128))
# One character for one, so that offsets hold. The word index ignores accents too.
_PLAIN_LETTERS = {
    code: unicodedata.normalize("NFD", chr(code))[0]
    for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))
} | {ord("ς"): "σ"}


@dataclass(frozen=True)
class Query:
    text: str
    session_id: str | None = None
    role: str | None = None
    state: State | None = None  # None for live and archived
    since: float | None = None
    until: float | None = None
    project: str | None = None  # as typed: a name or a path

    def admits(self, moment: float | None) -> bool:
        if moment is None:
            return self.since is None and self.until is None
        return (self.since or 0) <= moment < (self.until or math.inf)


def terms_of(text: str) -> list[str]:
    """Words, and "quoted phrases"."""
    if len(text) > MAX_QUERY:
        raise InputError(f"The query has {len(text):,} characters.", f"The limit is {MAX_QUERY:,}.")
    text = text.replace("\x00", " ").encode("utf-8", "replace").decode()
    terms = [(phrase or word).strip() for phrase, word in _TERM.findall(text)]
    return list(dict.fromkeys(term for term in terms if term))


def has_words(term: str) -> bool:
    return re.search(_LETTER, term) is not None


def is_unspaced(text: str) -> bool:
    """In a script without spaces, the word index takes a whole sentence for one word."""
    return re.search(f"{CJK}|{_THAI_LAO_MYANMAR_KHMER}", text) is not None


def fold(text: str) -> str:
    """The text in lower case, and without accents."""
    if text.isascii():
        return text.lower()
    return text.replace("İ", "i").lower().translate(_PLAIN_LETTERS)


def spans(text: str, terms: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Where the terms, or failing that their words, stand in `text`."""
    folded = fold(text)
    terms = [fold(term) for term in terms]
    wanted = [term for term in terms if term in folded]
    if not wanted:
        wanted = re.findall(f"{_LETTER}+", " ".join(terms))
    if wanted:
        for match in re.finditer("|".join(map(re.escape, wanted)), folded):
            yield match.span()


def text_of(cells: Iterable[bytes]) -> str:
    """The columns of a row as a search reads them: without images, and with escapes decoded."""
    text = "\n".join(readable(cell.decode("utf-8", "replace")) for cell in cells if cell)
    if "\\u" not in text:
        return text
    return _UNICODE_ESCAPES.sub(_unescaped, text)


def _unescaped(escapes: re.Match[str]) -> str:
    letters: str = json.loads('"' + escapes[0].replace("\\\\", "\\") + '"')
    return letters


class Matcher:
    """Does for any text what the indexes do for the text that they cover."""

    def __init__(self, terms: Iterable[str], *, whole_words: bool, needs_all: bool = True) -> None:
        self._terms = [fold(term) for term in terms]
        self._encoded_terms = [term.encode() for term in self._terms]
        self._letters = set("".join(self._terms))
        self._may_be_letter = cache(partial(_may_be_letter, self._letters))
        self._combine = all if needs_all else any
        self._patterns = [_pattern(term, whole_words) for term in self._terms]
        needed = max(self._terms, key=len, default="") if needs_all else ""
        self.like = "%" + re.sub("[%_!]", r"!\g<0>", needed) + "%"  # for a `Sieve`

    def matches(self, text: str) -> bool:
        folded = fold(text)
        return self._combine(pattern.search(folded) for pattern in self._patterns)

    def may_match(self, stored: bytes) -> bool:
        """Never false for a row that matches, and many times quicker, since nothing is decoded."""
        folded = stored.lower()
        if not folded.isascii():
            folded = self._fold_other_letters(folded)
        if self._combine(map(folded.__contains__, self._encoded_terms)):
            return True
        # Structured content, which opens with a NUL, can hide a match. So can an escaped letter.
        return b"\x00" in stored or self._escapes_a_letter(folded)

    def _escapes_a_letter(self, folded: bytes) -> bool:
        return any(map(self._may_be_letter, _ESCAPED_CODE.findall(folded)))

    def _fold_other_letters(self, stored: bytes) -> bytes:
        """Only those that fold to a letter of the query matter, and they are few."""
        beyond_ascii = stored.translate(None, _ASCII).decode("utf-8", "ignore")
        for letter in set(beyond_ascii):
            plain = fold(letter)
            if plain != letter and plain in self._letters:
                stored = stored.replace(letter.encode(), plain.encode())
        return stored


def _may_be_letter(letters: set[str], escaped_code: bytes) -> bool:
    code = int(escaped_code, 16)
    if code in _SURROGATES:  # a half of a letter beyond U+FFFF, such as an emoji
        return any(ord(letter) > 0xFFFF for letter in letters)
    return fold(chr(code)) in letters


def _pattern(term: str, whole_words: bool) -> re.Pattern[str]:
    pattern = re.escape(term)
    if whole_words and has_words(term[0]):
        # The look back comes second, so that the search can skip to the term. In JSON, a word may
        # follow the n of an escaped newline.
        pattern += rf"(?:(?<!{_LETTER}{pattern})|(?<=\\[nrt]{pattern}))"
    if whole_words and has_words(term[-1]):
        pattern += f"(?!{_LETTER})"
    return re.compile(pattern)
