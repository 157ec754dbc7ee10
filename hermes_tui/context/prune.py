"""Hermes's prune: when it fires, and which results it shortens. Nothing here touches a store."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hermes_tui.context.entries import Describer, Entry, ShortForm
from hermes_tui.context.thresholds import Thresholds

# In a session's model_config: the size that the context must reach before the next prune.
REARM_KEY = "_proactive_prune_rearm_tokens"

_IMAGES_KEPT = 3
_SKILL_STAYS_FOR = 10  # messages after its call
_SUMMARY_WITHIN = 4  # messages after the protected first ones


@dataclass(frozen=True)
class Prune:
    forms: dict[int, ShortForm]  # by position in the transcript
    before: int  # tokens
    after: int
    rearm: int

    @property
    def saved(self) -> int:
        return self.before - self.after


class Transcript:
    """The live messages of a session, which can grow one at a time.

    What a prune could shorten is noted as it arrives, so a check need not walk all the messages.
    """

    def __init__(
        self, thresholds: Thresholds, entries: Iterable[Entry] = (), rearm: int = 0
    ) -> None:
        self.thresholds = thresholds
        self.rearm = rearm
        self.entries: list[Entry] = []
        self.tokens = 0
        self.bytes = 0
        self._large: dict[int, ShortForm] = {}
        self._repeated: dict[int, ShortForm] = {}
        self._with_images: list[int] = []
        self._newest_by_digest: dict[str, int] = {}
        self._skill_of_call: dict[str, str] = {}
        self._skill_called_at: dict[str, int] = {}
        for entry in entries:
            self.append(entry)

    def append(self, entry: Entry) -> None:
        position = len(self.entries)
        self.entries.append(entry)
        self.tokens += entry.tokens
        self.bytes += entry.bytes
        for call in entry.calls:
            self._skill_of_call[call.id] = call.skill
            if call.skill:
                self._skill_called_at[call.skill] = position
        if entry.digest is not None:
            self._note_repeat(entry.digest, position)
        if entry.imageless:
            self._large[position] = entry.imageless
        elif entry.stub and entry.chars > self.thresholds.min_result_chars:
            self._large[position] = entry.stub
        if entry.has_images:
            self._with_images.append(position)

    def _note_repeat(self, digest: str, position: int) -> None:
        earlier = self._newest_by_digest.get(digest)
        self._newest_by_digest[digest] = position
        if earlier is None:
            return
        note = self.entries[earlier].duplicate
        if note:
            self._repeated[earlier] = note

    def due_prune(self, prompt_tokens: int | None = None) -> Prune | None:
        """The prune that Hermes would commit now. `prompt_tokens` is the provider's count."""
        thresholds = self.thresholds
        if thresholds.trigger <= 0:
            return None
        if prompt_tokens is not None and prompt_tokens < thresholds.trigger:
            return None
        is_urgent = 0 < thresholds.compress_at <= (prompt_tokens or 0)
        if self.tokens < self.rearm and not is_urgent:
            return None
        prune = self.possible_prune()
        if prune and self.is_worthwhile(prune):
            return prune
        return None

    def is_worthwhile(self, prune: Prune) -> bool:
        return max(prune.saved, 0) >= self.thresholds.min_reclaim_tokens

    def possible_prune(self) -> Prune | None:
        """What a prune would change, whatever the trigger, the rearm mark and the least gain."""
        thresholds = self.thresholds
        if len(self.entries) <= thresholds.protect_last + self._protected_head() + 1:
            return None
        forms = self._short_forms()
        if not forms:
            return None
        saved = sum(self.entries[position].tokens - form.tokens for position, form in forms.items())
        after = self.tokens - saved
        regrowth = max(saved, thresholds.trigger, thresholds.min_reclaim_tokens)
        return Prune(forms, self.tokens, after, rearm=after + regrowth)

    def _short_forms(self) -> dict[int, ShortForm]:
        unanswered = self._unanswered_round()
        tail_start = len(self.entries) - self.thresholds.protect_last
        if unanswered:
            tail_start = min(tail_start, unanswered.start)

        forms = {}
        for position, form in self._large.items():
            if position < tail_start and not self._is_skill_in_use(position, tail_start):
                forms[position] = form
        forms |= self._repeated  # even in the tail, since a later result has the same text

        with_images = [position for position in self._with_images if position not in forms]
        for position in with_images[:-_IMAGES_KEPT]:
            imageless = self.entries[position].imageless
            if imageless and position not in unanswered:
                forms[position] = imageless
        return forms

    def apply(self, prune: Prune) -> None:
        for position, form in prune.forms.items():
            entry = self.entries[position]
            self.entries[position] = form.as_entry()
            self.bytes -= entry.bytes - form.bytes
            self._large.pop(position, None)
            self._repeated.pop(position, None)
            if entry.digest is not None and self._newest_by_digest.get(entry.digest) == position:
                del self._newest_by_digest[entry.digest]
        self._with_images = [at for at in self._with_images if at not in prune.forms]
        self.tokens = prune.after
        self.rearm = prune.rearm

    def _protected_head(self) -> int:
        """The system message, and the first few others until the session has been summarised."""
        start = 0
        if self.entries and self.entries[0].role == "system":
            start = 1
        end = start + self.thresholds.protect_first
        if any(entry.is_summary for entry in self.entries[start : end + _SUMMARY_WITHIN]):
            return start
        return end

    def _unanswered_round(self) -> range:
        """The last results, which the model has not read yet, with their call."""
        entries = self.entries
        end = len(entries)
        while end and entries[end - 1].is_steer:
            end -= 1
        start = end
        while start and entries[start - 1].role == "tool":
            start -= 1
        if 0 < start < end and entries[start - 1].calls:
            start -= 1
        if sum(entry.tokens for entry in entries[start:end]) > self.thresholds.window // 5:
            return range(0)
        return range(start, end)

    def _is_skill_in_use(self, position: int, tail_start: int) -> bool:
        """A skill's text stays while the skill was called lately, or the user has just named it."""
        entry = self.entries[position]
        skill = self._skill_of_call.get(entry.call_id)
        if not (skill and entry.stub):
            return False
        if self._skill_called_at[skill] >= min(len(self.entries) - _SKILL_STAYS_FOR, tail_start):
            return True
        return any(skill in later.request for later in self.entries[tail_start:])


def pruned(
    messages: Sequence[Mapping[str, Any]],
    thresholds: Thresholds,
    prompt_tokens: int | None = None,
    rearm: int = 0,
) -> tuple[list[Mapping[str, Any]], Prune | None]:
    """The messages after one prune, and that prune. The input is not changed."""
    transcript = Transcript(thresholds, map(Describer(), messages), rearm)
    prune = transcript.due_prune(prompt_tokens)
    result = list(messages)
    if prune:
        for position, form in prune.forms.items():
            result[position] = form.applied_to(messages[position])
    return result, prune
