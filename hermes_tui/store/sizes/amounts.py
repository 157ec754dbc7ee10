"""Bytes by session, in a few bytes each: a store can have 100,000 sessions, and a survey a dozen such tables."""

from array import array
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from itertools import compress


class Amounts(Mapping[str, int]):
    """Add all amounts first. They are summed by session only when somebody looks one up."""

    def __init__(self) -> None:
        self._session_ids: list[str] = []
        self._sizes = array("q")

    def add(self, session_id: str, size: int) -> None:
        self._session_ids.append(session_id)
        self._sizes.append(size)

    def total(self) -> int:
        return sum(self._sizes)

    def total_of(self, session_ids: Container[str]) -> int:
        return sum(compress(self._sizes, map(session_ids.__contains__, self._session_ids)))

    @cached_property
    def _by_session(self) -> dict[str, int]:
        sums = Counter[str]()
        for session_id, size in zip(self._session_ids, self._sizes, strict=True):
            sums[session_id] += size
        return dict(sums)

    def __getitem__(self, session_id: str) -> int:
        return self._by_session[session_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_session)

    def __len__(self) -> int:
        return len(self._by_session)
