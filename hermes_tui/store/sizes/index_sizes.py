"""Predict the size of a search index once sessions or copies are gone."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from hermes_tui.store.hermes.layouts import TRIGRAM_INDEX, WORD_INDEX, Layout
from hermes_tui.store.sizes.calibration import Calibration
from hermes_tui.store.sizes.pages import Extent
from hermes_tui.store.sizes.records import Records, Text

# Bytes of index for each byte of base64, whose tokens are nearly all new.
_BASE64_COST = {WORD_INDEX: 1.15, TRIGRAM_INDEX: 3.2}
_TRUSTED_FROM = 0.8  # of an index's real size; a smaller prediction means that it is bloated
_FEWEST_PAGES = 4
_SHADOW_TABLES = ("data", "idx", "content", "docsize", "config")


def correction(predicted: float, real: float, trusted_from: float) -> float:
    """The factor that brings a prediction to the real size.

    It is 1 where the prediction is under `trusted_from` of that size. The rest is then taken to be
    unused space, which a job will free.
    """
    if predicted > trusted_from * real:
        return real / predicted
    return 1


class _Load(NamedTuple):
    """What an index holds, in bytes."""

    text: float = 0
    unique_text: float = 0  # without that of copies
    base64: float = 0


class SearchIndex:
    """One index, in its present layout or in the one that it would be given."""

    def __init__(
        self,
        name: str,
        layout: Layout,
        calibration: Calibration,
        records: Records,
        unindexed: set[str],
    ) -> None:
        """`unindexed` has the sessions that the compact substring index leaves out."""
        self.name = name
        self._layout = layout
        self._calibration = calibration
        self._records = records
        self._left_out: set[str] = set()
        if name == TRIGRAM_INDEX and layout is Layout.COMPACT:
            self._left_out = unindexed

    @cached_property
    def tables(self) -> dict[str, Extent]:
        """The tables in which FTS5 keeps it, as they are now, by the last part of their names."""
        tables = {}
        for part in _SHADOW_TABLES:
            extent = self._calibration.extents.get(f"{self.name}_{part}")
            if extent is not None:
                tables[part] = extent
        return tables

    @cached_property
    def _whole(self) -> _Load:
        """The load of all sessions. It is summed once, and each prediction subtracts from it."""
        if not self._left_out:
            return self._load_of(None)
        indexed = self._records.session_ids() - self._left_out
        return self._load_of(indexed)

    @property
    def base64_bytes(self) -> float:
        """What images add to it."""
        return self._whole.base64 * _BASE64_COST[self.name]

    def size_after(
        self, present: "SearchIndex", reclaimed: set[str], deleted: set[str], row_share: float
    ) -> float:
        """Its bytes without the `deleted` sessions, and without the copies in `reclaimed` ones.

        `present` is this index in the layout that it has now, and `row_share` the part of all rows
        that stays.
        """
        lost = self._load_of(deleted - self._left_out)
        with_copies = self._load_of(reclaimed - self._left_out)
        copied_text = with_copies.text - with_copies.unique_text
        load = _Load(
            text=self._whole.text - lost.text - copied_text,
            unique_text=self._whole.unique_text - lost.unique_text,
            base64=self._whole.base64 - lost.base64,
        )
        size = self._data_bytes(load) * present._correction()

        # The other tables shrink with the rows or with the text. The compact layout keeps no text.
        now = present._whole
        text_share = (load.text + load.base64) / max(now.text + now.base64, 1)
        for part, extent in self.tables.items():
            is_dropped = part == "content" and self._layout is Layout.COMPACT
            if part == "docsize":
                size += extent.packed * row_share
            elif part != "data" and not is_dropped:
                size += extent.packed * text_share
        return max(size, _FEWEST_PAGES * self._calibration.pages.page_size)

    def _correction(self) -> float:
        if "data" not in self.tables:
            return 1
        return correction(self._data_bytes(self._whole), self.tables["data"].packed, _TRUSTED_FROM)

    def _data_bytes(self, load: _Load) -> float:
        curve = self._calibration.curve(self.name, self._layout)
        return curve.size_for(load.text, load.unique_text) + load.base64 * _BASE64_COST[self.name]

    def _load_of(self, session_ids: Collection[str] | None) -> _Load:
        """None stands for all sessions."""
        if session_ids is not None and not session_ids:
            return _Load()
        text, copied_text = self._records.text(session_ids)
        words, base64 = self._indexed(text)
        copied_words, copied_base64 = self._indexed(copied_text)
        # The copy of an image brings no new tokens, and costs about half as much as other text.
        return _Load(
            text=words + copied_base64 / 2,
            unique_text=words - copied_words,
            base64=base64 - copied_base64,
        )

    def _indexed(self, text: Text) -> tuple[int, int]:
        """The bytes of words and of base64 that this index takes in."""
        if self.name == WORD_INDEX:
            if self._layout is Layout.COMPACT:
                return text.spoken + text.tool_heads, text.spoken_images
            return text.spoken + text.tool, text.images

        words, base64 = text.spoken, text.spoken_images
        if self._layout is Layout.INLINE:
            words, base64 = text.spoken + text.tool, text.images
        if not self._calibration.base64_in_trigrams:
            return words, 0
        return words, base64
