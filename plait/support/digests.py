"""Hashes data that may be as large as a model's weights."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from functools import partial

from plait.support.background import Background

DIGEST_BYTES = 32

_PIECE_BYTES = 4 << 20
_MOST_THREADS = 8


def digest_of(*parts: bytes) -> bytes:
    """The pieces of a large part are hashed on several cores, since hashlib releases the GIL."""
    views = list(map(memoryview, parts))
    pieces = [v[at : at + _PIECE_BYTES] for v in views for at in range(0, len(v), _PIECE_BYTES)]
    sizes = list(map(len, views))
    threads = min(os.cpu_count() or 1, _MOST_THREADS, 1 + sum(sizes) // _PIECE_BYTES)
    share = max(-(-len(pieces) // threads), 1)
    rest = [
        Background(partial(_each_hashed, pieces[at : at + share]))
        for at in range(share, len(pieces), share)
    ]
    digests = [_each_hashed(pieces[:share]), *(each.result() for each in rest)]
    return _hashed(repr(sizes).encode() + b"".join(digests))


def _each_hashed(pieces: Sequence[memoryview]) -> bytes:
    return b"".join(map(_hashed, pieces))


def _hashed(data: bytes | memoryview) -> bytes:
    # SHA-256 takes nearly twice as long on a processor that has no instructions for it.
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest()
