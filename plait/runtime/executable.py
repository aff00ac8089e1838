"""Calls a compiled function with NumPy arrays."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Sequence
from ctypes import CFUNCTYPE, Array, c_int64, c_void_p
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.native import native
from plait.support.arguments import Parameter, accept
from plait.support.errors import CallError, TargetError
from plait.support.fixed_point import fixed_format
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
    """A translation as machine code. Any number of threads may call it at once.

    The function takes a pointer for each parameter, the sizes of the parameters' dynamic
    dimensions, and a pointer for each result of static shape. For each other result it returns a
    block that it allocated, and the sizes of that result's dynamic dimensions.
    """

    def __init__(
        self,
        translation: Translation,
        target: CpuTarget,
        parameters: Sequence[Parameter],
        results: Sequence[Parameter],
        written: Collection[int] = (),
    ) -> None:
        self._target = target
        self._parameters, self._results = tuple(parameters), tuple(results)
        self._outs = [
            _destination(result, f"out[{position}]" if len(results) > 1 else "out")
            for position, result in enumerate(results)
        ]
        self._written = sorted(written)
        self._dynamic_axes = [
            (position, axis)
            for position, parameter in enumerate(parameters)
            for axis, size in enumerate(parameter.shape)
            if size is None
        ]
        self._returned_words = sum(1 + r.shape.count(None) for r in results if None in r.shape)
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
        arrays = accept(self._parameters, args)
        for position in self._written:
            self._require_writable(position, arrays)
        if out is None:
            results = self._run(arrays, [None] * len(self._results))
        else:
            results = list(out) if isinstance(out, tuple | list) else [out]
            self._run_into(arrays, self._accept_out(results))
        return results[0] if len(results) == 1 else tuple(results) or None

    def _require_writable(self, position: int, arrays: list[np.ndarray]) -> None:
        parameter, array = self._parameters[position], arrays[position]
        if not array.flags.writeable:
            raise parameter.refusal("is written by the program, but the array is read-only")
        for index, other in enumerate(arrays):
            if index != position and buffers.overlap(array, other):
                name = self._parameters[index].name
                raise parameter.refusal(f"is written by the program, and overlaps '{name}'")

    def _accept_out(self, given: list[Any]) -> list[np.ndarray]:
        if len(given) != len(self._results):
            count = len(self._results)
            raise CallError(f"'out' must have {count} array{'s' * (count != 1)}, not {len(given)}")
        outs = accept(self._outs, given)
        for parameter, array in zip(self._outs, outs):
            if not array.flags.writeable:
                raise parameter.refusal("is read-only")
        for (first, a), (second, b) in combinations(zip(self._outs, outs), 2):
            if buffers.overlap(a, b):
                raise second.refusal(f"overlaps '{first.name}'")
        return outs

    def _run_into(self, arrays: list[np.ndarray], outs: list[np.ndarray]) -> None:
        def direct(out: np.ndarray) -> bool:
            return buffers.is_plain(out) and not any(np.may_share_memory(out, a) for a in arrays)

        results = self._run(arrays, [out if direct(out) else None for out in outs])
        for out, result in zip(outs, results):
            if out.shape != result.shape:
                raise CallError(f"'out' must have shape {result.shape}, not {out.shape}")
        for out, result in zip(outs, results):
            if out is not result:
                out[...] = result

    def _run(self, arrays: list[np.ndarray], results: list[Any]) -> list[Any]:
        """Fill in the results. A static one that is given is written in place."""
        assert self._program is not None
        plain = [a if buffers.is_plain(a) else buffers.plain_copy(a) for a in arrays]
        words = [buffers.address(array) for array in plain]
        words += [plain[position].shape[axis] for position, axis in self._dynamic_axes]
        for position, result in enumerate(self._results):
            shape: Any = result.shape
            if None not in shape:
                if results[position] is None:
                    results[position] = buffers.empty(shape, result.dtype)
                words.append(buffers.address(results[position]))
        frame = (c_int64 * (len(_HEADER) + len(words) + self._returned_words))(*_HEADER, *words)
        try:
            self._program.run(frame)
            if self._returned_words:
                self._adopt(frame, results)
        finally:
            if frame[HEAP_WORD]:
                native().free_all(frame)
            for position in self._written:
                _extend(self._parameters[position], plain[position])
        for result, array in zip(self._results, results):
            _extend(result, array)
        for position in self._written:
            if plain[position] is not arrays[position]:
                arrays[position][...] = plain[position]
        return results

    def _adopt(self, frame: Array[c_int64], results: list[Any]) -> None:
        """Make arrays that own the blocks in which the dynamic results were returned."""
        heap, words = native(), iter(frame[-self._returned_words :])
        for position, result in enumerate(self._results):
            if None not in result.shape:
                continue
            address, sizes = next(words), islice(words, result.shape.count(None))
            shape = tuple(next(sizes) if size is None else size for size in result.shape)
            block = heap.detach(frame, address)
            release = partial(heap.free_detached, block) if block else None
            memory = buffers.Foreign(address, math.prod(shape) * result.dtype.itemsize, release)
            array = np.asarray(memory).view(result.dtype).reshape(shape)
            # Memory that is returned twice, or is not the call's own, has another owner.
            results[position] = array if block else array.copy()


def _extend(parameter: Parameter, array: np.ndarray) -> None:
    """Fill the spare bits as the type says. Compiled code knows only signless integers: it ignores
    those bits in a load, and stores the sign in them, or zeros for an i1."""
    held = fixed_format(parameter.element)
    if held and parameter.has_spare_bits and (not held.signed or held.width == 1):
        spare = 8 * array.itemsize - held.width
        array <<= spare
        array >>= spare


def _destination(result: Parameter, name: str) -> Parameter:
    """What `out` must be. Its old contents need not be in an odd-width integer's range."""
    element = result.element
    if result.has_spare_bits:
        element = f"{'u' * (result.dtype.kind == 'u')}i{8 * result.dtype.itemsize}"
    return replace(result, name=name, kind="memref", element=element)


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
