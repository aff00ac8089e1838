"""Calls a compiled GPU program with NumPy arrays, or with arrays that are on a card."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.device import Device
from plait.runtime.host_program import Call, HostProgram
from plait.runtime.signature import ON_HOST, Signature
from plait.support.arguments import Parameter
from plait.support.errors import CallError
from plait.targets import GpuTarget, host
from plait.targets.device_code import DeviceCode
from plait.targets.translation import Translation


class GpuExecutable:
    """Any number of threads may call it at once. The first call opens the device."""

    def __init__(
        self,
        translation: Translation,
        code: DeviceCode,
        target: GpuTarget,
        open_device: Callable[[], Device],
        parameters: Sequence[Parameter],
        results: Sequence[Parameter],
        written: Collection[int] = (),
    ) -> None:
        self._target, self._open_device = target, open_device
        self._signature = Signature(parameters, results, written)
        self._bitcode = jit.optimize(translation.text, host())
        self._load = partial(HostProgram, translation, self._bitcode, code, target)
        self._programs: dict[int, HostProgram] = {}
        self._loading = threading.Lock()

    def llvm(self) -> str:
        """The host code's optimised LLVM IR."""
        return jit.disassemble(self._bitcode)

    def __call__(self, *args: Any, out: Any = None, stream: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        return self._signature.call(args, out, ON_HOST, partial(self._run_from_host, 0, 0))

    def _program(self, card: int, stream: int) -> HostProgram:
        with self._loading:
            if card not in self._programs:
                self._programs[card] = self._load(self._open_device(), stream)
            return self._programs[card]

    def _run_from_host(
        self, card: int, stream: int, arrays: list[np.ndarray], results: list[Any]
    ) -> None:
        signature, program = self._signature, self._program(card, stream)
        with Call(program, stream) as call:
            inputs = [
                buffers.address(array) if parameter.kind == "scalar" else call.send(array)
                for parameter, array in zip(signature.parameters, arrays)
            ]
            outputs = [(r, call.reserve(r.nbytes)) for r in results if r is not None]
            updated = [(arrays[position], inputs[position]) for position in signature.written]
            words = [*inputs, *signature.sizes(arrays), *(address for _, address in outputs)]
            try:
                returned = call.run(program.entry, words, signature.returned_words)
            except CallError:
                # As on a CPU, a memref keeps what was written before a check failed.
                for array, address in updated:
                    call.fetch(array, address)
                raise
            for position, address, shape, dtype in signature.returned(returned):
                results[position] = buffers.empty(shape, dtype)
                outputs.append((results[position], address))
            for array, address in outputs + updated:
                call.fetch(array, address)
            program.device.synchronize(stream)
