"""What lowering hands to the runtime for a module's kernels, and the convention that both follow.

A kernel takes one 64-bit word for each argument: a memref's device address, or a scalar's bits as
memory holds them, zero-extended. A checked kernel takes one more, the address of the status
word: a device i64 that stays 0, or becomes 1 + a position in `failures`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from plait.support.diagnostics import Diagnostic

TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT = 128, 64

TENSOR_MAP_OFFSET = -0x210 % TENSOR_MAP_ALIGNMENT
"""Of the first map among the parameters. ptxas aligns it by its address in the constant bank, where
sm_90's parameters start at 0x210."""


@dataclass(frozen=True)
class TensorMap:
    """How TMA sees an argument of 16-bit elements. The contiguous dimension comes first, and a row
    of the box is as wide as its swizzle."""

    argument: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    box: tuple[int, ...]


@dataclass(frozen=True)
class DeviceKernel:
    symbol: str
    words: int
    """How many words it takes, that of the status included."""
    is_checked: bool
    shared_bytes: int
    """All its workgroup attributions, with the padding between them."""
    launch_bytes: int = 0
    """The dynamic shared memory that a launch adds to what the program asks for. It holds the
    attributions, if they are too large to be static."""
    tensor_maps: tuple[TensorMap, ...] = ()
    """A card's launch encodes these, and passes them by value in front of the words."""


@dataclass(frozen=True)
class DeviceCode:
    text: str
    """An LLVM module, not yet optimised."""
    kernels: Mapping[str, DeviceKernel]
    """By the names of their `gpu.func`s."""
    failures: tuple[Diagnostic, ...]
