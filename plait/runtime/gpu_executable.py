"""Calls a compiled GPU program with NumPy arrays, or with arrays that are on a card."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.cuda.arrays import View
from plait.runtime.cuda.calls import CardCall, with_views
from plait.runtime.cuda.context import DEFAULT_STREAM, context_of
from plait.runtime.cuda.libraries import glance, handle_of
from plait.runtime.cuda.replay import Replays
from plait.runtime.device import Device
from plait.runtime.host_program import Call, HostProgram
from plait.runtime.signature import ON_HOST, Signature, listed, packed
from plait.support.arguments import Parameter
from plait.support.errors import CallError
from plait.support.forking import new_lock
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
        self._host_code = jit.generate_cached(translation.text, host())
        self._load = partial(HostProgram, translation, self._host_code, code, target)
        self._managed = translation.host_access
        self._loaded: dict[int, HostProgram] = {}
        """By the card's number. Each card has its own globals."""
        self._loading = new_lock()
        self._replays = Replays()

    def llvm(self) -> str:
        """The host code's optimised LLVM IR."""
        return jit.disassemble(self._host_code.bitcode)

    def __call__(self, *args: Any, out: Any = None, stream: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        signature, stream = self._signature, None if stream is None else handle_of(stream)
        if self._target.simulated:
            return signature.call(args, out, ON_HOST, partial(self._run_from_host, 0, 0))
        outs = None if out is None else listed(out)
        facts, bases = glance(args if outs is None else (*args, *outs))
        if facts is None:
            inputs, outs = self._viewed(args, outs, stream)
            args = (*inputs,)
            facts, bases = glance((*inputs, *(outs or ())))
        key = facts and (facts, stream, len(args), outs is None)
        replay = self._replays.get(key)
        if not replay or (results := replay(bases)) is None:
            results = self._call(key, *self._viewed(args, outs, stream), stream)
        return packed(results if out is None else listed(out))

    def _viewed(
        self, args: Sequence[Any], outs: list[Any] | None, stream: int | None
    ) -> tuple[list[Any], list[Any] | None]:
        inputs = with_views(self._signature.parameters, args, stream)
        return inputs, outs and with_views(self._signature.outs, outs, stream)

    def _call(
        self, key: Hashable, inputs: list[Any], outs: list[Any] | None, stream: int | None
    ) -> list[Any]:
        signature = self._signature
        views = [each for each in (*inputs, *(outs or ())) if isinstance(each, View)]
        if not views:
            results = signature.call(inputs, outs, ON_HOST, partial(self._run_on_card, stream))
        else:
            first = next((view for view in views if view.card is not None), views[0])
            context = context_of(first.card)
            queue = context.queue(first.current_stream() if stream is None else stream)
            call = CardCall(signature, self._program, self._managed, queue, first.library)
            # This comes first, since the call may move an earlier result to its stream.
            repeatable = key and first.card is not None and call.is_repeatable(inputs, outs)
            with queue:
                results = signature.call(inputs, outs, call, call.run)
                if repeatable and self._replays.is_due(key):
                    self._replays[key] = call.replay(inputs, outs) or False
        return [] if results is None else listed(results)

    def _program(self, card: int, stream: int) -> HostProgram:
        if card not in self._loaded:
            with self._loading:
                if card not in self._loaded:
                    self._loaded[card] = self._load(self._open_device(), stream)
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
