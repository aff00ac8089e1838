"""Calls a compiled function with NumPy arrays."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Sequence
from ctypes import CFUNCTYPE, Array, c_int64, c_void_p
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.native import native
from plait.runtime.signature import ON_HOST, Signature
from plait.support.arguments import Parameter
from plait.support.errors import CallError, TargetError
from plait.targets import CpuTarget, require_runnable
from plait.targets.translation import (
    ARENA_WORD,
    FAILURE_WORD,
    FIRST_ARGUMENT_WORD,
    HEAP_WORD,
    Export,
    Translation,
)

_HEADER = (0,) * FIRST_ARGUMENT_WORD


class Executable:
    """A translation as machine code. Any number of threads may call it at once."""

    def __init__(
        self,
        translation: Translation,
        target: CpuTarget,
        parameters: Sequence[Parameter],
        results: Sequence[Parameter],
        written: Collection[int] = (),
    ) -> None:
        self._target = target
        self._signature = Signature(parameters, results, written)
        self._bitcode = jit.optimize(translation.text, target)
        try:
            require_runnable(target)
        except TargetError:
            self._program = None
        else:
            self._program = _Program(translation, self._bitcode, target)

    def llvm(self) -> str:
        """The optimised LLVM IR."""
        return jit.disassemble(self._bitcode)

    def assembly(self) -> str:
        return jit.assembly(self._bitcode, self._target)

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        if self._program is None:
            require_runnable(self._target)
        return self._signature.call(args, out, ON_HOST, self._run)

    def _run(self, arrays: list[np.ndarray], results: list[Any]) -> None:
        assert self._program is not None
        words = [*map(buffers.address, arrays), *self._signature.sizes(arrays)]
        words += [buffers.address(result) for result in results if result is not None]
        returned = self._signature.returned_words
        frame = (c_int64 * (len(_HEADER) + len(words) + returned))(*_HEADER, *words)
        try:
            self._program.run(frame)
            if returned:
                self._adopt(frame, frame[-returned:], results)
        finally:
            if frame[HEAP_WORD]:
                native().free_all(frame)

    def _adopt(self, frame: Array[c_int64], words: list[int], results: list[Any]) -> None:
        """Make arrays that own the blocks in which the dynamic results were returned."""
        heap = native()
        for position, address, shape, dtype in self._signature.returned(words):
            block = heap.detach(frame, address)
            release = partial(heap.free_detached, block) if block else None
            memory = buffers.Foreign(address, math.prod(shape) * dtype.itemsize, release)
            array = np.asarray(memory).view(dtype).reshape(shape)
            # Memory that is returned twice, or is not the call's own, has another owner.
            results[position] = array if block else array.copy()


class _Program:
    """Loaded code, with the memory that outlives a call."""

    def __init__(self, translation: Translation, bitcode: bytes, target: CpuTarget) -> None:
        self._native = native()
        self._failures, self._threads = translation.failures, translation.threads
        self._globals = {each.symbol: buffers.storage(each) for each in translation.globals}
        addresses = {symbol: buffers.address(array) for symbol, array in self._globals.items()}
        entry, initializer = translation.entry, translation.initializer
        symbols = [export.symbol for export in (entry, initializer) if export]
        self._library = jit.load(bitcode, target, self._native.symbols | addresses, symbols)
        self._entry = _Function(entry, self._library)
        self._initializer = _Function(initializer, self._library) if initializer else None
        self._initializing = threading.Lock()

    def run(self, frame: Array[c_int64]) -> None:
        self._native.provide(self._threads)
        if self._initializer:
            self._initialize()
        self._entry.run(frame)
        self._check(frame)

    def _initialize(self) -> None:
        with self._initializing:
            if self._initializer:
                frame = (c_int64 * len(_HEADER))()
                self._initializer.run(frame)
                self._native.free_all(frame)
                self._check(frame)
                self._initializer = None

    def _check(self, frame: Array[c_int64]) -> None:
        if code := frame[FAILURE_WORD]:
            failure = self._failures[code - 1]
            raise CallError(failure.message, failure.location)


class _Function:
    """An exported function and its idle arenas: as many as there have been calls at once."""

    def __init__(self, export: Export, library: llvm.ResourceTracker) -> None:
        # ctypes releases the GIL for the call.
        self._call = CFUNCTYPE(None, c_void_p)(library[export.symbol])
        self._arena_bytes = export.arena_bytes
        self._arenas: list[tuple[int, np.ndarray]] = []

    def run(self, frame: Array[c_int64]) -> None:
        try:
            arena = self._arenas.pop()
        except IndexError:
            memory = buffers.aligned((self._arena_bytes,), buffers.BYTE)
            arena = buffers.address(memory), memory
        frame[ARENA_WORD] = arena[0]
        self._call(frame)
        self._arenas.append(arena)
