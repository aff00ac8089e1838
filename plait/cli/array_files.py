"""Reads and writes NumPy's .npy and .npz files. Nothing is ever unpickled."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array

from plait.cli.command import write_output
from plait.support.errors import PlaitError


def is_archive(path: str) -> bool:
    return path.lower().endswith(".npz")


def load(path: str) -> np.ndarray:
    with _reading(path, ".npy"), open(path, "rb") as file:
        return read_array(file, allow_pickle=False)


def load_members(path: str, choose: Callable[[list[str]], Sequence[str]]) -> dict[str, np.ndarray]:
    """The arrays of a .npz file whose keys `choose` picks from all. No other one is read."""
    with _reading(path, ".npz"), ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        keys = choose(list(members))
        return {key: read_array(archive.open(members[key]), allow_pickle=False) for key in keys}


@contextmanager
def _reading(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except PlaitError:
        raise
    except Exception as error:
        # Damage surfaces as whatever zipfile, zlib, tokenize, ast or NumPy raises.
        if isinstance(error, OSError) and error.strerror:
            raise PlaitError(f"cannot read '{path}': {error.strerror}") from None
        reason = str(error).partition("\n")[0] or "it ends too soon"
        raise PlaitError(f"cannot read '{path}' as a {kind} file: {reason}") from None


def require_room(path: str, count: int) -> None:
    """Refuse a name whose format could not hold so many arrays."""
    if is_archive(path):
        return
    if not path.lower().endswith(".npy"):
        raise PlaitError(f"cannot write '{path}': its name must end in .npz or .npy")
    if count != 1:
        raise PlaitError(f"cannot write {count} outputs to '{path}': name a .npz file")


def save(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    """The format has no bf16, so such an array is saved as f32, which holds it exactly."""
    portable = {
        key: array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        for key, array in arrays.items()
    }
    content = io.BytesIO()
    if is_archive(path):
        np.savez(content, **portable)  # pyright: ignore[reportArgumentType]
    else:
        (only,) = portable.values()
        np.save(content, only)
    write_output(path, content.getvalue())
