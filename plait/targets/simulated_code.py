"""What lowering hands to the simulator, and the convention that both follow.

A kernel is host code, `void (launch, thread, words)`, that runs one thread. It returns when the
thread ends or has to wait, and one that can wait is an LLVM coroutine. All words have 64 bits:

    thread: its number in the block | its id along x, y and z
    words:  block id | block size | grid size | shared memory | each argument

Each of those is three words. A memref's are its address, how many elements it may reach, and its
region of shadow memory. A scalar's bits are the first of its three.

The routines below take the launch first, and do not return if they find a fault.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from plait.support.diagnostics import Location
from plait.targets.device_code import DeviceCode, TensorMap

BLOCK_ID_WORD, BLOCK_SIZE_WORD, GRID_SIZE_WORD, SHARED_WORD, FIRST_ARGUMENT_WORD = range(0, 15, 3)
POISON = 0xFF
"""The byte in memory that nothing has written. A float of any type that is made of it is a NaN."""
MOST_SITES = 1 << 16
TRIPS_WORD = 82
"""The launch's word in which a thread leaves a hash of the trips that it is in."""
SHARED_BASE = 16
"""The address of shared memory in its own space. It is aligned no better than a launch promises."""

Access = Literal["read", "write", "update", "exchange"]
"""The last two are atomic. An exchange does not use what was there."""
ACCESSES: tuple[Access, ...] = ("read", "write", "update", "exchange")

CHECK = {access: f"plait_{access}" for access in ACCESSES}
"""`(region, address, reach, index, shape)` comes before an access. See `shape_word`."""
CHECK_LANES = {access: f"plait_{access}_lanes" for access in ACCESSES[:2]}
"""The same under a mask, with `indices, mask` for `index`: an i64 and an i8 for each lane."""
REFUSE = "plait_refuse"
"""`(address, reach, index, shape)` reports an access that is out of bounds or is not aligned."""
FAIL = "plait_fail"
"""`(site)` reports a failed check."""
FRAME = "plait_frame"
"""`ptr (size, alignment)` gives the memory for this thread's coroutine."""
BARRIER = "plait_barrier"
"""`(site)` comes before the thread suspends at a barrier."""
SHUFFLE = "plait_shuffle"
"""`(site, width, source lane, slot, size)` comes before it suspends at a shuffle. The slot has
`size` bytes that the thread offers, and then as many that it receives."""
PRINT = "plait_print"
"""`(site, words)`, with each integer as an i64 and each float as an f64."""
INSTRUCTION = "plait_instruction"
"""`(site, words)` comes before it suspends at a PTX instruction, with a word for each operand."""

ROUTINES = (
    *(*CHECK.values(), *CHECK_LANES.values()),
    *(REFUSE, FAIL, FRAME, BARRIER, SHUFFLE, PRINT, INSTRUCTION),
)


@dataclass(frozen=True)
class Site:
    """An op that a report may point at."""

    location: Location | None


@dataclass(frozen=True)
class AccessSite(Site):
    access: Access
    buffer: str
    space: Literal["global", "shared", "private"] | None
    """None if it is global or private as the thread chooses."""
    element_bytes: int
    lanes: int
    """How many adjacent elements are checked at once."""
    alignment: int


@dataclass(frozen=True)
class InstructionSite(Site):
    text: str
    """With `$n` for the operand in the nth word. A tensor map's address is its number."""
    results: int
    updated: int
    words: int
    """The results' come first, and then those of the operands that it updates."""


@dataclass(frozen=True)
class CheckSite(Site):
    message: str


@dataclass(frozen=True)
class PrintSite(Site):
    format: str
    elements: tuple[str, ...]
    """The types of what is printed, such as `"f32"`."""


def shape_word(site: int, element_bytes: int, alignment: int, lanes: int) -> int:
    """All that is constant about an access, which so takes one register."""
    logarithms = (element_bytes.bit_length() - 1) | (alignment.bit_length() - 1) << 8
    return site | logarithms << 16 | lanes << 32


@dataclass(frozen=True)
class Usage:
    """How a kernel may use some memory, which settles how much shadow that needs."""

    granule: int = 8
    """The size of the smallest element. Elements are aligned, so none covers part of a granule."""
    written: bool = False
    atomic: bool = False

    def __or__(self, other: Usage) -> Usage:
        granule = min(self.granule, other.granule)
        return Usage(granule, self.written or other.written, self.atomic or other.atomic)


@dataclass(frozen=True)
class MemrefArgument:
    name: str
    element_bytes: int
    count: int | None
    """Its static size."""
    usage: Usage


@dataclass(frozen=True)
class Instrumentation:
    """What the simulator has to know of one kernel."""

    location: Location | None
    sites: tuple[Site, ...]
    arguments: tuple[MemrefArgument | None, ...]
    """None for a scalar."""
    shared: Usage
    attributions: tuple[tuple[int, str], ...] = ()
    """Where each starts in shared memory, and its name."""
    tensor_maps: tuple[TensorMap, ...] = ()


@dataclass(frozen=True)
class SimulatedCode(DeviceCode):
    """A failed check is raised by its launch, so the status word stays 0."""

    instrumentation: Mapping[str, Instrumentation]
    """By the names of the kernels."""
