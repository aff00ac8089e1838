"""Calls a compiled GPU program with NumPy arrays, or with arrays that are on a card."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.cuda.arrays import View
from plait.runtime.cuda.calls import CardCall, with_views
from plait.runtime.cuda.context import DEFAULT_STREAM, context_of
from plait.runtime.cuda.libraries import handle_of
from plait.runtime.device import Device
from plait.runtime.host_program import Call, HostProgram
from plait.runtime.script import Script, record
from plait.runtime.signature import ON_HOST, Signature, listed, packed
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
        self._managed = translation.host_access
        self._loaded: dict[int, tuple[HostProgram, Script | None]] = {}
        """By the card's number. Each card has its own globals."""
        self._loading = threading.Lock()

    def llvm(self) -> str:
        """The host code's optimised LLVM IR."""
        return jit.disassemble(self._bitcode)

    def __call__(self, *args: Any, out: Any = None, stream: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        signature, stream = self._signature, None if stream is None else handle_of(stream)
        if self._target.simulated:
            return signature.call(args, out, ON_HOST, partial(self._run_from_host, 0, 0))
        inputs = with_views(signature.parameters, args, stream)
        outs = None if out is None else with_views(signature.outs, listed(out), stream)
        first = None
        for each in inputs + outs if outs else inputs:
            if isinstance(each, View) and (first is None or first.card is None):
                first = each
        if first is None:
            return signature.call(args, out, ON_HOST, partial(self._run_on_card, stream))
        context = context_of(first.card)
        queue = context.queue(first.current_stream() if stream is None else stream)
        call = CardCall(signature, self._program, self._managed, queue, first.library)
        with queue:
            results = signature.call(inputs, outs, call, call.run)
        return results if out is None else packed(listed(out))

    def _program(self, card: int, stream: int) -> tuple[HostProgram, Script | None]:
        if card not in self._loaded:
            with self._loading:
                if card not in self._loaded:
                    program = self._load(self._open_device(), stream)
                    script = None if self._target.simulated else record(program, self._signature)
                    self._loaded[card] = program, script
        return self._loaded[card]

    def _run_on_card(
        self, stream: int | None, arrays: list[np.ndarray], results: list[Any]
    ) -> None:
        """Host arrays name no card, so they go to the first that this has run on."""
        context = context_of(next(iter([*self._loaded]), None))
        queue = context.queue(stream or DEFAULT_STREAM)
        with queue:
            self._run_from_host(context.card, queue.own, arrays, results)

    def _run_from_host(
        self, card: int, stream: int, arrays: list[np.ndarray], results: list[Any]
    ) -> None:
        signature, (program, _) = self._signature, self._program(card, stream)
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
