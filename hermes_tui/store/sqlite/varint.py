"""SQLite's variable-length integers."""

from collections.abc import Iterator


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and where it ends. Raises IndexError if `data` ends first."""
    value = 0
    for offset in range(at, at + 8):
        byte = data[offset]
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, offset + 1
    return value << 8 | data[at + 8], at + 9


def varints(data: bytes) -> Iterator[int]:
    """One after another, up to the last that is whole."""
    at = 0
    while True:
        try:
            value, at = read_varint(data, at)
        except IndexError:
            return
        yield value
