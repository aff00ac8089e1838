"""Fills one kernel. Its frame is the status word.

Every memref is a generic pointer, cast from the space that it lies in. So the CPU's rules serve as
they are, and LLVM infers the space of each access.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation

from plait.dialects.gpu import arguments_of
from plait.dialects.structure import body_of
from plait.lowering.llvm.builder import POINTER, VOID, Value
from plait.lowering.llvm.emitter import Emitter, Unit, emits
from plait.lowering.llvm.kernels import from_word, tensor_maps_of
from plait.lowering.llvm.nvptx.aliases import aliases_of

GLOBAL, SHARED = 1, 3
"""NVPTX's numbers for these address spaces."""

device_emits: Any = emits.new_child()


class KernelEmitter(Emitter):
    rules = device_emits

    def __init__(self, unit: Unit, function: Value, kernel: Operation, checked: bool) -> None:
        self.kernel, self.checked = kernel, checked
        self.dynamic_shared: Value = None
        """Where the program's own dynamic shared memory starts."""
        stack = (op.results[0] for op in kernel.walk() if op.name == "memref.alloca")
        views = (op.results[0] for op in kernel.walk() if op.name == "gpu.dynamic_shared_memory")
        self.private = aliases_of(stack)
        """The memrefs that may point to a thread's own memory."""
        self.public = aliases_of([*body_of(kernel).args, *views])
        """Those that may point to any other."""
        self.tensor_maps = dict(zip(tensor_maps_of(kernel), function.args))
        super().__init__(unit, function)

    def parameters(self) -> Sequence[Value]:
        words, inputs = (
            self.function.args[len(self.tensor_maps) :],
            arguments_of(self.kernel).inputs,
        )
        values = [
            word if word.type == POINTER else from_word(self.builder, word, parameter.type)
            for word, parameter in zip(words, inputs)
        ]
        return [words[-1] if self.checked else None, *values]

    def generic(self, pointer: Value) -> Value:
        return self.builder.addrspacecast(pointer, POINTER)

    def note_failure(self, code: int) -> None:
        super().note_failure(code)
        # Exiting lets the others through their barrier, by when they must be able to see why.
        self.builder.external("llvm.nvvm.membar.gl", VOID)

    def propagate_failure(self) -> None:
        if self.checked:
            super().propagate_failure()

    def either(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        """The values of the side that the condition picks. The other side does not run."""
        b, edges = self.builder, []
        with b.if_else(condition) as sides:
            for side, emit in zip(sides, (then, otherwise)):
                with side:
                    edges.append((emit(), b.block))
        phis = [b.phi(value.type) for value in edges[0][0]]
        for values, block in edges:
            for phi, value in zip(phis, values):
                phi.add_incoming(value, block)
        return phis
