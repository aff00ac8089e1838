"""Runs a call whose arrays are on a card, and leaves its results there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from plait.runtime import buffers
from plait.runtime.cuda.arrays import DeviceArray, Library, View
from plait.runtime.cuda.card import CardMemory
from plait.runtime.cuda.context import Queue, identify
from plait.runtime.cuda.libraries import reader_for
from plait.runtime.cuda.replay import Replay
from plait.runtime.cuda.restride import restride
from plait.runtime.host_program import Call, HostProgram
from plait.runtime.script import record
from plait.runtime.signature import Signature
from plait.support.arguments import Parameter, accept, require_count, require_type
from plait.targets.gpu import VECTOR_BYTES


def with_views(
    parameters: Sequence[Parameter], args: Sequence[Any], stream: int | None
) -> list[Any]:
    """The arguments, with a `View` in the place of each that is on a card."""
    found = [*args]
    for position, arg in enumerate(args[: len(parameters)]):
        try:
            found[position] = reader_for(type(arg))(arg, stream)
        except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise parameters[position].refusal(f"cannot be used on a card: {reason}") from None
    return found


class CardCall:
    """The `Arrays` of one call, and its `Run`. The queue must have been entered."""

    __slots__ = ("_library", "_load", "_managed", "_queue", "_signature")

    def __init__(
        self,
        signature: Signature,
        load: Callable[[int, int], HostProgram],
        managed: bool,
        queue: Queue,
        library: Library,
    ) -> None:
        self._signature = signature
        self._load = load
        self._managed = managed
        self._queue = queue
        self._library = library

    def accept(self, parameters: Sequence[Parameter], args: Sequence[Any]) -> list[View]:
        """An odd-width integer's range is not checked, which would mean waiting for the card."""
        require_count(parameters, args)
        queue, views = self._queue, []
        for parameter, arg in zip(parameters, args):
            if isinstance(arg, View):
                if arg.dtype is not parameter.dtype or arg.shape != parameter.shape:
                    require_type(parameter, arg.dtype, arg.shape)
                if arg.card != queue.context.card or arg.stream != queue.own:
                    self._await(parameter, arg)
            elif parameter.kind != "scalar":
                accept([parameter], [arg])
                advice = "move it there, or pass only arrays on the host"
                raise parameter.refusal(f"is on the host, but other arrays are on a card: {advice}")
            views.append(self._scalar(parameter, arg) if parameter.kind == "scalar" else arg)
        return views

    def _await(self, parameter: Parameter, view: View) -> None:
        queue, card = self._queue, self._queue.context.card
        if view.card not in (card, None):
            raise parameter.refusal(f"is on card {view.card}, but other arrays are on card {card}")
        if view.stream is not None and identify(view.stream) != queue.identity:
            queue.context.order(view.stream, queue.own)
            if isinstance(view, DeviceArray):
                view.move_to(queue)

    def _scalar(self, parameter: Parameter, arg: Any) -> View:
        """Host code reads a scalar, so one that is on the card has to be waited for."""
        if isinstance(arg, View):
            view, arg, queue = arg, np.empty((), parameter.dtype), self._queue
            memory = CardMemory(queue.context)
            memory.download(buffers.address(arg), view.address, arg.nbytes, queue.own)
        array = accept([parameter], [arg])[0].copy()
        return View(buffers.address(array), (), array.dtype, None, None, owner=array)

    def is_writable(self, array: View) -> bool:
        return array.writable

    def is_plain(self, array: View) -> bool:
        if array.card is None:
            return True
        return array.strides is None and not array.address % VECTOR_BYTES and not self._managed

    def overlap(self, a: View, b: View) -> bool:
        (start, end), (other_start, other_end) = a.bounds(), b.bounds()
        if max(start, other_start) >= min(end, other_end):
            return False
        return buffers.overlap(a.outline(), b.outline())

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        queue = self._queue
        address = queue.context.pool.take(prod(shape) * dtype.itemsize, queue.own, self._managed)
        return DeviceArray(address, shape, dtype, queue, self._library)

    def assign(self, destination: View, source: View) -> None:
        queue = self._queue
        if destination.strides or source.strides:
            restride(queue, destination, source)
        elif size := source.nbytes:
            CardMemory(queue.context).copy(destination.address, source.address, size, queue.own)

    def extend(self, array: View, spare: int) -> None:
        restride(self._queue, array, array, spare)

    def run(self, arrays: list[View], results: list[Any]) -> None:
        signature, queue = self._signature, self._queue
        program = self._load(queue.context.card, queue.own)
        outputs = [result for result in results if result is not None]
        words = [array.address for array in arrays] + signature.sizes(arrays)
        words += [output.address for output in outputs]

        def borrowed() -> list[tuple[int, int]]:
            return [(v.address, v.nbytes) for v in arrays + outputs if v.card is not None]

        with Call(program, queue.own, borrowed) as call:
            if returned := call.run(program.entry, words, signature.returned_words):
                self._adopt(call, returned, results)

    def is_repeatable(self, inputs: list[Any], outs: list[Any] | None) -> bool:
        """Whether a call on these needs no copy and no wait, if their addresses allow it."""
        signature, queue = self._signature, self._queue
        for parameter, arg in zip((*signature.parameters, *signature.outs), inputs + (outs or [])):
            if isinstance(arg, View):
                ordered = arg.stream in (None, queue.own) or identify(arg.stream) == queue.identity
                if not ordered or arg.strides or parameter.kind == "scalar":
                    return False
        # The handle of a thread's own stream means another queue in each thread.
        return isinstance(queue.identity, int)

    def replay(self, inputs: list[Any], outs: list[Any] | None) -> Replay | None:
        """For a repeatable call that has succeeded."""
        signature, queue = self._signature, self._queue
        if any(each.has_spare_bits for each in (*signature.parameters, *signature.results)):
            return None
        views = self.accept(signature.parameters, inputs)
        program, given = self._load(queue.context.card, queue.own), views + (outs or [])
        script = record(program, signature, views)
        return script and Replay(script, signature, given, program.device, queue, self._library)

    def _adopt(self, call: Call, words: list[int], results: list[Any]) -> None:
        for position, address, shape, dtype in self._signature.returned(words):
            if call.owned.pop(address, None) is not None:
                results[position] = DeviceArray(address, shape, dtype, self._queue, self._library)
            else:
                # Memory that is returned twice, or is not the call's own, has another owner.
                results[position] = self.empty(shape, dtype)
                self.assign(results[position], View(address, shape, dtype, None, None))
