"""Keeps what plait has compiled in the user's cache folder, one file for each key.

An entry appears whole, by a rename, and starts with a checksum of its key and its contents. So
processes need no lock, and whatever goes wrong with an entry makes it a miss.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from plait.support.digests import DIGEST_BYTES, digest_of
from plait.support.errors import PlaitError

_DEFAULT_MEGABYTES = 2048
_SUFFIX = ".plait-kernel"


def folder() -> Path | None:
    """None if the cache is switched off."""
    if os.environ.get("PLAIT_CACHE", "").lower() in ("off", "0", "false", "no"):
        return None
    return Path(os.environ.get("PLAIT_CACHE_DIR") or user_cache_path("plait"))


def key_of(*parts: object) -> str:
    """Each part is bytes, or has a `repr` that tells all of it. plait's own code counts too."""
    encoded = (part if isinstance(part, bytes) else repr(part).encode() for part in parts)
    return digest_of(_compiler(), *encoded).hex()


def load(key: str) -> Any:
    """None for a miss."""
    if (place := folder()) is None:
        return None
    path = place / f"{key}{_SUFFIX}"
    try:
        with path.open("rb") as file:
            # An entry is code that will run, so only the user's own is trusted.
            if os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            checksum, payload = file.read(DIGEST_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, payload):
        return None
    with suppress(OSError):
        os.utime(path)
    return pickle.loads(payload)


def store(key: str, value: object) -> None:
    if (place := folder()) is None:
        return
    payload, limit = pickle.dumps(value, pickle.HIGHEST_PROTOCOL), _limit()
    if DIGEST_BYTES + len(payload) > limit:
        return
    with suppress(OSError):
        place.mkdir(0o700, parents=True, exist_ok=True)
        # The draft of a process that is killed has the suffix, and so is evicted in its turn.
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", place)
        try:
            with open(handle, "wb") as file:
                file.writelines([_checksum(key, payload), payload])
            os.replace(draft, place / f"{key}{_SUFFIX}")
        finally:
            Path(draft).unlink(missing_ok=True)
        _evict(place, limit)


def _evict(place: Path, room: int) -> None:
    """Keep the entries that were used last."""
    entries: list[tuple[int, int, Path]] = []
    for path in place.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            path.unlink(missing_ok=True)


def _limit() -> int:
    megabytes = os.environ.get("PLAIT_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise PlaitError(f"PLAIT_CACHE_MB must be a whole number, and not {megabytes!r}")
    return int(megabytes) << 20


def _checksum(key: str, payload: bytes) -> bytes:
    return digest_of(key.encode(), payload)


@cache
def _compiler() -> bytes:
    """A digest of plait's files, and of the versions of the packages that it compiles with."""
    packages = ("islpy", "lark", "llvmlite", "ml_dtypes", "numpy", "xdsl")
    digest = hashlib.sha256(repr([version(package) for package in packages]).encode())
    for directory, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith((".py", ".ll", ".lark")):
                digest.update(name.encode() + Path(directory, name).read_bytes())
    return digest.digest()
