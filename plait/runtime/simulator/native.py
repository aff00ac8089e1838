"""Loads scheduler.ll and shadow.ll, once for the process, and mirrors their types."""

from __future__ import annotations

from ctypes import CFUNCTYPE, POINTER, Structure, c_int64, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from plait.runtime import jit
from plait.targets import host
from plait.targets.simulated_code import ROUTINES

THREAD_WORDS, STATE_WORD, SLOT_WORD = 9, 4, 7
CELL_BYTES, ATOMIC_CELL_BYTES = 24, 40
TICK, IN_FLIGHT = 1 << 26, 1 << 63

Printer = CFUNCTYPE(None, c_int64, c_void_p)
Executor = CFUNCTYPE(c_int64)


class Fault(IntEnum):
    NONE = 0
    RACE = 1
    UNWRITTEN = 2
    OUT_OF_BOUNDS = 3
    MISALIGNED = 4
    FAILED_CHECK = 5
    DIVERGENCE = 6
    NO_MEMORY = 7
    INSTRUCTION = 8
    TRACE_FULL = 9


class State(NamedTuple):
    """Of a thread that cannot run."""

    kind: int
    site: int
    width: int

    @classmethod
    def of(cls, word: int) -> State:
        return cls(word & 0xFF, word >> 8 & 0xFFFF, word >> 32)


READY, ENDED, AT_BARRIER, AT_SHUFFLE, AT_INSTRUCTION = 1, 2, 3, 4, 5


class Stamp(NamedTuple):
    thread: int
    site: int

    @classmethod
    def of(cls, word: int) -> Stamp:
        return cls(word % TICK >> 16, word & 0xFFFF)


class Region(Structure):
    _fields_ = [
        (name, c_uint64) for name in ("start", "cells", "shift", "cell_bytes", "floor", "blank")
    ]


class Context(Structure):
    """A `%launch`."""

    _fields_ = [
        *((name, c_uint64) for name in ("now", "phase", "began", "kernel", "words", "threads")),
        *((name, c_uint64) for name in ("count", "running", "shared", "frames")),
        ("print", Printer),
        *((name, c_int64) for name in ("fault", "site", "element")),
        ("detail", c_uint64),
        ("jump", c_int64 * 64),
        ("execute", Executor),
        *((name, c_uint64) for name in ("trace", "trace_end", "trips")),
    ]


class Native:
    def __init__(self) -> None:
        target, package = host(), files("plait.runtime.simulator")
        source = "".join(package.joinpath(f"{name}.ll").read_text() for name in _SOURCES)
        entries = ["plait_run_blocks", "plait_run_later_threads", "plait_free_frames"]
        library = jit.load(jit.generate_cached(source, target), {}, [*ROUTINES, *entries])
        self._library = library
        self.symbols = {name: library[name] for name in ROUTINES}
        # ctypes releases the GIL for these calls.
        context = POINTER(Context)
        self.run_blocks = CFUNCTYPE(None, context, c_void_p, c_int64)(library[entries[0]])
        self.run_later_threads = CFUNCTYPE(None, context)(library[entries[1]])
        self.free_frames = CFUNCTYPE(None, context)(library[entries[2]])


_SOURCES = ("scheduler", "shadow")


@cache
def native() -> Native:
    """Threads that ask at once may each load one, so whoever links to it must hold on to it."""
    return Native()
