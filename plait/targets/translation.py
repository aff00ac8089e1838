"""What lowering hands to the runtime, and the convention that both follow.

An exported function takes one pointer, to a frame of 64-bit words:

    failure, two words of the heap's | arena | arguments | returned values

`failure` stays 0, or becomes 1 + a position in `Translation.failures`. Compiled functions pass the
frame on to each other, and to the runtime's routines in native.ll.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from plait.support.diagnostics import Diagnostic

ALIGNMENT = 64
FAILURE_WORD, HEAP_WORD, ARENA_WORD, FIRST_ARGUMENT_WORD = 0, 1, 3, 4

ALLOCATE = "plait_allocate"
"""`ptr (frame, i64 count, i64 element_bytes)`, null if there is no such memory."""
FREE = "plait_free"
"""`void (frame, ptr)`."""
PARALLEL = "plait_parallel"
"""`void (task, closure, i64 count)` calls `task(closure, i)` for each `i` below `count`."""


@dataclass(frozen=True)
class Global:
    """Storage that the code refers to by an external symbol."""

    symbol: str
    size: int
    """In bytes."""
    data: np.ndarray | None
    """The initial contents, if there are any."""
    mutable: bool
    cold: bool = False
    """Whether only the initialiser reads it, so that aligning it is not worth a copy."""


@dataclass(frozen=True)
class Export:
    symbol: str
    arena_bytes: int


@dataclass(frozen=True)
class Translation:
    text: str
    """An LLVM module, not yet optimised."""
    entry: Export
    initializer: Export | None
    globals: tuple[Global, ...]
    failures: tuple[Diagnostic, ...]
    threads: int
    """The most threads that a parallel loop can use."""
