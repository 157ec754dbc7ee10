"""What Hermes's columns on cost say."""

_HIGHEST = 1e9  # dollars; anything above is noise
_PRICED = ("actual", "estimated", "included")  # with these, a cost of 0 means that it was free


def known_cost(actual: object, estimated: object, status: object) -> float | None:
    """In dollars, or None. Hermes stores 0 for a model whose price it does not know."""
    for dollars in (actual, estimated):
        if isinstance(dollars, int | float) and 0 < dollars < _HIGHEST:
            return float(dollars)
    if status in _PRICED:
        return 0.0
    return None
