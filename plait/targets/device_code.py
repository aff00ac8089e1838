"""What lowering hands to the runtime for a module's kernels, and the convention that both follow.

A kernel takes one 64-bit word for each argument: a memref's device address, or a scalar's bits as
memory holds them, zero-extended. If the module has `failures`, every kernel takes one more, the
address of the status word: a device i64 that stays 0, or becomes 1 + a position in `failures`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from plait.support.diagnostics import Diagnostic


@dataclass(frozen=True)
class DeviceKernel:
    symbol: str
    words: int
    """How many words it takes, that of the status included."""
    shared_bytes: int
    """All its workgroup attributions, with the padding between them."""
    launch_bytes: int = 0
    """The dynamic shared memory that a launch adds to what the program asks for. It holds the
    attributions, if they are too large to be static."""


@dataclass(frozen=True)
class DeviceCode:
    text: str
    """An LLVM module, not yet optimised."""
    kernels: Mapping[str, DeviceKernel]
    """By the names of their `gpu.func`s."""
    failures: tuple[Diagnostic, ...]
