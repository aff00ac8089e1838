"""What lowering hands to the runtime, and the convention that both follow.

An exported function takes one pointer, to a frame of 64-bit words:

    failure, two words of the heap's | arena | call | arguments | returned values

`failure` stays 0, or becomes 1 + a position in `Translation.failures`. Compiled functions pass the
frame on to each other, and to the runtime's routines in native.ll.

A GPU program's host code drives its device through the `DEVICE_` routines. Each takes `call`, which
is the runtime's own, and then i64s. Host code notes a failure at the op before it calls one, and a
routine that succeeds clears it, so that one which is interrupted counts as failed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from plait.support.diagnostics import Diagnostic

ALIGNMENT = 64
FAILURE_WORD, HEAP_WORD, ARENA_WORD, CALL_WORD, FIRST_ARGUMENT_WORD = 0, 1, 3, 4, 5

ALLOCATE = "plait_allocate"
"""`ptr (frame, i64 count, i64 element_bytes)`, null if there is no such memory."""
FREE = "plait_free"
"""`void (frame, ptr)`."""
PARALLEL = "plait_parallel"
"""`void (task, closure, i64 count)` calls `task(closure, i)` for each `i` below `count`."""
CLOCK = "plait_nanoseconds"
"""`i64 ()`."""
TIMES = "plait_times"
"""The global in which timed code notes each nest's nanoseconds, as i64s."""

DEVICE_ALLOCATE = "plait_device_allocate"
"""`i64 (call, count, element_bytes, managed)`."""
DEVICE_FREE = "plait_device_free"
"""`void (call, address)`."""
DEVICE_COPY = "plait_device_copy"
"""`void (call, destination, source, count, element_bytes)`. Either may be on the host."""
DEVICE_FILL = "plait_device_fill"
"""`void (call, destination, bits, count, element_bytes)`."""
DEVICE_LAUNCH = "plait_device_launch"
"""`void (call, kernel, address, count)`. `kernel` is a position in `Translation.kernels`, and the
address is that of `count` words: the grid, the block, the dynamic shared bytes, the arguments."""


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
    kernels: tuple[str, ...] = ()
    """The names of the `gpu.func`s that it launches."""
    host_access: bool = False
    """Whether host code and kernels share memory, which then has to be managed."""
