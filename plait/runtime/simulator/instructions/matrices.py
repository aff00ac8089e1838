"""`ldmatrix` and `mma.sync`, and where the lanes of a warp have each element of their matrices."""

from __future__ import annotations

import re
from functools import cache

import numpy as np
from ml_dtypes import bfloat16

from plait.runtime.simulator.instructions.issue import Issue
from plait.runtime.simulator.instructions.memories import Memories
from plait.targets.gpu import WARP

TYPES = {"f16": np.float16, "bf16": bfloat16, "f32": np.float32} | {
    "s8": np.int8,
    "u8": np.uint8,
    "s32": np.int32,
}


def unpacked(words: np.ndarray, element: str) -> np.ndarray:
    """The elements in registers of 32 bits, the lowest first."""
    return np.ascontiguousarray(words.astype(np.uint32)).view(TYPES[element])


@cache
def places(count: int, packed: int, halves: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each lane's elements, of which `packed` in a row are adjacent.

    Each four lanes share a row. The next run of a lane is 8 rows down, if the matrix has two
    halves, and then further to the right. B is such a matrix of one half, transposed.
    """
    group, member = np.divmod(np.arange(WARP)[:, None], 4)
    run, position = np.divmod(np.arange(count), packed)
    return group + 8 * (run % halves), (run // halves * 4 + member) * packed + position


def gathered(values: np.ndarray, packed: int, halves: int) -> np.ndarray:
    """Each warp's matrix, from a row of values for each thread."""
    count = values.shape[1]
    matrices = np.empty((len(values) // WARP, 8 * halves, 4 * count // halves), np.float64)
    rows, columns = places(count, packed, halves)
    matrices[:, rows, columns] = values.reshape(-1, WARP, count)
    return matrices


def dealt(matrices: np.ndarray, element: str) -> np.ndarray:
    """Each warp's accumulator as a row of registers for each thread."""
    count = matrices[0].size // WARP
    rows, columns = places(count, 2, 2)
    values = matrices[:, rows, columns].reshape(-1, count)
    return (
        values.astype(np.float32) if element == "f32" else values.astype(np.int64).astype(np.int32)
    ).view(np.uint32)


def load_matrices(memories: Memories, issue: Issue) -> None:
    count = len(issue.operands[0])
    naming = np.flatnonzero(issue.threads % WARP < 8 * count)
    offsets = memories.offsets(issue, issue.scalar(1)[naming], 16)
    memories.stamps.read(issue, *memories.stamps.granules(offsets, 16, issue.stamps[naming]))
    memories.count(issue, naming, offsets, 16)
    matrices = (
        memories.bytes[offsets[:, None] + np.arange(16)].view(np.uint16).reshape(-1, count, 8, 8)
    )
    if "trans" in issue.parts:
        matrices = np.ascontiguousarray(matrices.swapaxes(2, 3))
    issue.put(
        0, matrices.view(np.uint32).reshape(-1, count, WARP).swapaxes(1, 2).reshape(-1, count)
    )


def multiply(issue: Issue) -> None:
    """The sum of an instruction's products is rounded once. A card's last bits differ."""
    form = re.fullmatch(
        r"mma.sync.aligned.m16n8k(\d+).row.col.(f32|s32).(\w+).(\w+).\2", issue.name
    )
    is_known = bool(form) and TYPES.keys() >= {*form.groups()[1:]}
    issue.require(is_known, "the simulator does not know that form of it")
    assert form is not None
    terms, wide, *narrow = form.groups()
    with np.errstate(all="ignore"):
        a, b = (unpacked(issue.vector(1 + n), element) for n, element in enumerate(narrow))
        c = unpacked(issue.vector(3), wide)
        counts = 2 * a.shape[1], 4 * b.shape[1], c.shape[1], len(issue.operands[0])
        issue.require(
            counts == (int(terms), int(terms), 4, 4), "its registers do not fit its shape"
        )
        a, b = gathered(a, 4 // a.itemsize, 2), gathered(b, 4 // b.itemsize, 1)
        issue.put(0, dealt(gathered(c, 2, 2) + a @ b.swapaxes(1, 2), wide))
