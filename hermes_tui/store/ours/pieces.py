"""How the cold file holds a value: in compressed pieces, each stored once under its digest."""

import hashlib
import re
import sqlite3
import zlib

_DIGEST_BYTES = 16
_BASE64_RUN = re.compile(rb"(?<=[,\"])([A-Za-z0-9+/=]{1024,})")


def digest_of(data: bytes | bytearray) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def _split(value: bytes | bytearray) -> list[bytes]:
    """Every second piece is base64, so that an image is stored once whatever text surrounds it."""
    return _BASE64_RUN.split(bytes(value))


def digests_of(value: bytes | bytearray) -> bytes:
    """The digests of the value's pieces, one after another."""
    return b"".join(map(digest_of, _split(value)))


def each_digest(digests: bytes) -> list[bytes]:
    starts = range(0, len(digests), _DIGEST_BYTES)
    return [digests[start : start + _DIGEST_BYTES] for start in starts]


def put(conn: sqlite3.Connection, value: bytes | bytearray) -> bytes:
    """Store the pieces of a value. Returns their digests."""
    digests = []
    for number, piece in enumerate(_split(value)):
        digest = digest_of(piece)
        digests.append(digest)
        if read(conn, digest) is None:  # a piece that has been damaged is written again
            packed = _compress(piece, is_base64=number % 2 == 1)
            conn.execute("REPLACE INTO pieces VALUES (?, ?)", (digest, packed))
    return b"".join(digests)


def _compress(piece: bytes, *, is_base64: bool) -> bytes:
    # Base64 has no repeats to look for, and Huffman coding alone gains as much, far sooner.
    strategy = zlib.Z_HUFFMAN_ONLY if is_base64 else zlib.Z_DEFAULT_STRATEGY
    packer = zlib.compressobj(strategy=strategy)
    return packer.compress(piece) + packer.flush()


def join(conn: sqlite3.Connection, digests: bytes) -> bytes | None:
    """The value, or None if a piece of it is missing or damaged."""
    parts = []
    for digest in each_digest(digests):
        piece = read(conn, digest)
        if piece is None:
            return None
        parts.append(piece)
    return b"".join(parts)


def read(conn: sqlite3.Connection, digest: bytes) -> bytes | None:
    rows = conn.execute("SELECT data FROM pieces WHERE digest = ?", (digest,)).fetchall()
    if not rows:
        return None
    try:
        piece = zlib.decompress(rows[0][0])
    except (zlib.error, TypeError):
        return None
    if digest_of(piece) != digest:
        return None
    return piece
