"""Calls a compiled function with NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from ctypes import CFUNCTYPE, Array, c_int64, c_void_p
from typing import Any, cast

import numpy as np

from plait.runtime import buffers, entry, jit
from plait.runtime.native import native, return_freed_memory
from plait.runtime.signature import ON_HOST, Signature, listed, packed
from plait.support.arguments import Parameter, from_number
from plait.support.errors import CallError, TargetError
from plait.support.forking import new_lock
from plait.targets import CpuTarget, require_runnable
from plait.targets.translation import (
    ARENA_WORD,
    CALL_WORD,
    FAILURE_WORD,
    FIRST_ARGUMENT_WORD,
    HEAP_WORD,
    TIMES,
    Translation,
)

# ctypes releases the GIL for the call.
_Function = CFUNCTYPE(None, c_void_p)


class Executable:
    """A translation as machine code. Any number of threads may call it at once."""

    def __init__(
        self,
        translation: Translation,
        code: jit.MachineCode,
        target: CpuTarget,
        parameters: Sequence[Parameter],
        results: Sequence[Parameter],
        written: Collection[int] = (),
    ) -> None:
        self._target = target
        self._signature = Signature(parameters, results, written)
        self._bitcode, self._parts = code.bitcode, [part.bitcode for part in code.parts]
        try:
            require_runnable(target)
        except TargetError:
            self._program = None
        else:
            self._program = _Program(translation, code, self._signature)

    def llvm(self) -> str:
        """The optimised LLVM IR."""
        return jit.disassemble(self._bitcode, self._parts)

    def assembly(self) -> str:
        return jit.assembly(self._bitcode, self._target, self._parts)

    def nest_times(self) -> np.ndarray:
        """For timed code: each nest's nanoseconds in the last call."""
        return cast(_Program, self._program).globals[TIMES].view(np.int64).copy()

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        return self.call(args, out)

    def call(self, args: tuple[Any, ...], out: Any) -> Any:
        if self._program is None:
            require_runnable(self._target)
        return cast(_Program, self._program).call(args, out)


class _Workspace:
    """What one call at a time works in."""

    def __init__(self, words: int, arena_bytes: int) -> None:
        self._arena = buffers.aligned((arena_bytes,), buffers.BYTE)
        self.frame = (c_int64 * (FIRST_ARGUMENT_WORD + words))()
        self.frame[ARENA_WORD] = buffers.address(self._arena)


class _Program:
    """Loaded code, with the memory that outlives a call."""

    def __init__(
        self, translation: Translation, code: jit.MachineCode, signature: Signature
    ) -> None:
        self._native, self._signature = native(), signature
        self._failures, self._threads = translation.failures, translation.threads
        self.globals = {each.symbol: buffers.storage(each) for each in translation.globals}
        self._cold = [each.symbol for each in translation.globals if each.cold]
        addresses = {symbol: buffers.address(array) for symbol, array in self.globals.items()}
        self._entry, self._initializer = translation.entry, translation.initializer
        symbols = [export.symbol for export in (self._entry, self._initializer) if export]
        self._library = jit.load(code, self._native.symbols | addresses, symbols)
        self._initializing = new_lock()
        self._function = _Function(self._library[self._entry.symbol])
        self._plan = entry.plan(self._library[self._entry.symbol], signature)
        self._idle: list[_Workspace] = []
        """As many as there have been calls at once."""
        self._makers = [buffers.maker(shape, dtype) for _, shape, dtype in signature.static_results]
        parameters = signature.parameters
        self._scalars = [(n, p) for n, p in enumerate(parameters) if p.kind == "scalar"]
        self._direct_count = len(parameters) if signature.is_direct else None

    def call(self, args: tuple[Any, ...], out: Any) -> Any:
        """Plain NumPy arrays go straight in. The signature sees to all others, and to mistakes."""
        if len(args) == self._direct_count:
            if out is None:
                results = [make() for make in self._makers]
            else:
                results = [] if self._signature.returned_words else listed(out)
            if out is None or len(results) == len(self._signature.results):
                arrays = self._with_scalars(args) if self._scalars else args
                if self._run((*arrays, *results), results, self._native.enter):
                    return packed(results)
        return self._signature.call(args, out, ON_HOST, self._run_staged)

    def _with_scalars(self, args: tuple[Any, ...]) -> list[Any]:
        arrays = list(args)
        for position, parameter in self._scalars:
            if isinstance(args[position], int | float):
                arrays[position] = from_number(parameter, args[position])
        return arrays

    def _run_staged(self, arrays: list[np.ndarray], results: list[Any]) -> None:
        made = [result for result in results if result is not None]
        words = [*map(buffers.address, arrays), *self._signature.sizes(arrays)]
        self._run([*words, *map(buffers.address, made)], made, self._enter_with_words)
        results[:] = made

    def _enter_with_words(self, frame: Array[c_int64], words: list[int]) -> bool:
        frame[FIRST_ARGUMENT_WORD : FIRST_ARGUMENT_WORD + len(words)] = words
        self._function(frame)
        return True

    def _run(self, given: Any, results: list[Any], enter: Callable[[Any, Any], int]) -> bool:
        """Whether `enter` took what was given. If so, the dynamic results join the static ones."""
        if self._threads > self._native.threads:
            self._native.provide(self._threads)
        if self._initializer:
            self._initialize()
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        frame = workspace.frame
        try:
            if not enter(frame, given):
                return False
            if frame[FAILURE_WORD]:
                raise self._failure(frame)
            if self._signature.returned_words:
                self._adopt(frame, results)
            return True
        finally:
            if frame[HEAP_WORD]:
                self._native.free_all(frame)
            frame[FAILURE_WORD] = 0
            self._idle.append(workspace)

    def _new_workspace(self) -> _Workspace:
        s = self._signature
        words = len(s.parameters) + len(s.dynamic_axes) + len(s.static_results) + s.returned_words
        workspace = _Workspace(words, self._entry.arena_bytes)
        workspace.frame[CALL_WORD] = buffers.address(self._plan)
        return workspace

    def _adopt(self, frame: Array[c_int64], results: list[Any]) -> None:
        """Make arrays that own the blocks in which the dynamic results were returned."""
        words = frame[-self._signature.returned_words :]
        for position, address, shape, dtype in self._signature.returned(words):
            if block := self._native.detach(frame, address):
                results.insert(position, buffers.in_block(block, shape, dtype))
                continue
            # Memory that is returned twice, or is not the call's own, has another owner.
            memory = np.asarray(buffers.Foreign(address, math.prod(shape) * dtype.itemsize, None))
            results.insert(position, np.ndarray(shape, dtype, memory).copy())

    def _initialize(self) -> None:
        with self._initializing:
            if export := self._initializer:
                workspace = _Workspace(0, export.arena_bytes)
                _Function(self._library[export.symbol])(workspace.frame)
                self._native.free_all(workspace.frame)
                if workspace.frame[FAILURE_WORD]:
                    raise self._failure(workspace.frame)
                self._initializer = None
                del workspace
                if sum(self.globals.pop(symbol).nbytes for symbol in self._cold) >> 20:
                    return_freed_memory()

    def _failure(self, frame: Array[c_int64]) -> CallError:
        failure = self._failures[frame[FAILURE_WORD] - 1]
        return CallError(failure.message, failure.location)
