"""The prune's gates and passes, over a transcript that can grow a message at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hermes_tui.prune.entries import Describer, Entry, Form

REARM_KEY = "_proactive_prune_rearm_tokens"
_IMAGES_KEPT = 3
_RECENT_SKILLS = 10  # messages
_SUMMARY_PROBE = 4  # messages past the head in which a summary still counts


@dataclass(frozen=True)
class Settings:
    trigger: int = 0
    min_result_chars: int = 8000
    min_reclaim_tokens: int = 4096
    protect_last: int = 20
    protect_first: int = 3
    window: int = (
        200_000  # the model's input window, of which an unanswered tool round may fill a fifth
    )
    compress_at: int = (
        0  # the full-compression threshold, past which the rearm mark no longer holds
    )


@dataclass(frozen=True)
class Prune:
    forms: dict[int, Form]  # by position
    before: int
    after: int
    rearm: int


class Context:
    """The live transcript. Candidates are noted as they arrive, so a check does not walk the whole of it."""

    def __init__(self, settings: Settings, entries: Iterable[Entry] = (), rearm: int = 0) -> None:
        self.settings, self.rearm = settings, rearm
        self.entries: list[Entry] = []
        self.tokens = self.bytes = 0
        self._large: dict[int, Form] = {}
        self._repeated: dict[int, Form] = {}
        self._images: list[int] = []
        self._newest: dict[str, int] = {}
        self._skill_of_call: dict[str, str] = {}
        self._skill_called_at: dict[str, int] = {}
        for entry in entries:
            self.append(entry)

    def append(self, entry: Entry) -> None:
        at = len(self.entries)
        self.entries.append(entry)
        self.tokens += entry.tokens
        self.bytes += entry.bytes
        for call_id, skill in entry.calls:
            self._skill_of_call[call_id] = skill
            if skill:
                self._skill_called_at[skill] = at
        if entry.digest is not None:
            earlier = self._newest.get(entry.digest)
            if earlier is not None and (note := self.entries[earlier].duplicate):
                self._repeated[earlier] = note
            self._newest[entry.digest] = at
        if form := entry.imageless or (
            entry.stub if entry.chars > self.settings.min_result_chars else None
        ):
            self._large[at] = form
        if entry.has_images:
            self._images.append(at)

    def due(self, prompt_tokens: int | None = None) -> Prune | None:
        """The prune that Hermes would commit now, with every gate applied."""
        settings, tokens = self.settings, prompt_tokens
        if settings.trigger <= 0 or (tokens is not None and tokens < settings.trigger):
            return None
        if self.tokens < self.rearm and not 0 < settings.compress_at <= (tokens or 0):
            return None
        prune = self.possible()
        return prune if prune and self.is_worthwhile(prune) else None

    def is_worthwhile(self, prune: Prune) -> bool:
        return max(prune.before - prune.after, 0) >= self.settings.min_reclaim_tokens

    def possible(self) -> Prune | None:
        """What the passes would change, whatever the trigger, the rearm mark and the minimum gain say."""
        settings = self.settings
        if len(self.entries) <= settings.protect_last + self._head() + 1:
            return None
        unanswered = self._unanswered_round()
        boundary = min(
            len(self.entries) - settings.protect_last,
            unanswered.start if unanswered else len(self.entries),
        )
        forms = {
            at: form
            for at, form in self._large.items()
            if at < boundary and not self._in_use(at, boundary)
        }
        forms |= self._repeated
        for at in [at for at in self._images if at not in forms][:-_IMAGES_KEPT]:
            if at not in unanswered and (form := self.entries[at].imageless):
                forms[at] = form
        if not forms:
            return None
        saved = sum(self.entries[at].tokens - form.tokens for at, form in forms.items())
        after = self.tokens - saved
        return Prune(
            forms,
            self.tokens,
            after,
            after + max(saved, settings.trigger, settings.min_reclaim_tokens),
        )

    def apply(self, prune: Prune) -> None:
        for at, form in prune.forms.items():
            entry = self.entries[at]
            self.entries[at] = Entry("tool", form.tokens, form.bytes)
            self.bytes -= entry.bytes - form.bytes
            self._large.pop(at, None)
            self._repeated.pop(at, None)
            if entry.digest is not None and self._newest.get(entry.digest) == at:
                del self._newest[entry.digest]
        self._images = [at for at in self._images if at not in prune.forms]
        self.tokens, self.rearm = prune.after, prune.rearm

    def _head(self) -> int:
        system = int(bool(self.entries) and self.entries[0].role == "system")
        opening = self.entries[system : system + self.settings.protect_first + _SUMMARY_PROBE]
        return system + (
            0 if any(entry.is_summary for entry in opening) else self.settings.protect_first
        )

    def _unanswered_round(self) -> range:
        """Trailing results that the model has not read yet, with their call."""
        entries = self.entries
        end = len(entries)
        while end and entries[end - 1].is_steer:
            end -= 1
        start = end
        while start and entries[start - 1].role == "tool":
            start -= 1
        if 0 < start < end and entries[start - 1].calls:
            start -= 1
        fits = sum(entry.tokens for entry in entries[start:end]) <= self.settings.window // 5
        return range(start, end) if fits else range(0)

    def _in_use(self, at: int, boundary: int) -> bool:
        """A skill's text stays while the skill was called lately, or the user has just named it."""
        entry = self.entries[at]
        skill = self._skill_of_call.get(entry.call_id) if entry.stub else None
        if not skill:
            return False
        recent = self._skill_called_at[skill] >= min(len(self.entries) - _RECENT_SKILLS, boundary)
        return recent or any(skill in later.request for later in self.entries[boundary:])


def pruned(
    messages: Sequence[Mapping[str, Any]],
    settings: Settings,
    prompt_tokens: int | None = None,
    rearm: int = 0,
) -> tuple[list[Mapping[str, Any]], Prune | None]:
    """The transcript after one prune, and what that prune was. The input is not changed."""
    prune = Context(settings, map(Describer(), messages), rearm).due(prompt_tokens)
    result = list(messages)
    for at, form in prune.forms.items() if prune else ():
        kept = {key: value for key, value in messages[at].items() if key not in form.values}
        result[at] = kept | {key: value for key, value in form.values.items() if value is not None}
    return result, prune
