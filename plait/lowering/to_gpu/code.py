"""The body of one kernel, with its shared memory and its PTX instructions."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, SSAValue

from plait.dialects import gpu, nvvm
from plait.dialects.base import set_name
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import INDEX, element_name
from plait.lowering.to_scf.code import Code, type_of
from plait.lowering.to_scf.memory import stored_element
from plait.nest.expr import Expr
from plait.targets.gpu import VECTOR_BYTES

IDS = tuple(f"@thread.{axis}" for axis in gpu.DIMENSIONS)

UNROLLED_TURNS = 16
"""Work that a block's threads share is unrolled if each has at most this many turns of it."""


class KernelCode(Code):
    stack_bytes = inf

    def __init__(self) -> None:
        super().__init__()
        self.attributions = Block()
        """Its arguments stand for the workgroup attributions, until the kernel's own are known."""
        self._shared: dict[object, SSAValue] = {}

    def shared(self, key: object, name: str, element: str, size: int) -> SSAValue:
        """Each version of a loop's body has the same shared memory under the same key."""
        if key not in self._shared:
            space, stored = gpu.address_space("workgroup"), type_of(stored_element(element))
            memref = builtin.MemRefType(stored, [size], memory_space=space)
            self._shared[key] = self.attributions.insert_arg(memref, len(self._shared))
            set_name(self._shared[key], name)
        return self._shared[key]

    def alignment(self, offset: Expr, element: str, width: int) -> dict[str, Attribute]:
        size, cells = numpy_type(element).itemsize, offset.affine
        lanes = min(width, VECTOR_BYTES // size)
        while lanes > 1 and (cells is None or (cells % lanes).value != 0):
            lanes //= 2
        return {"alignment": builtin.IntegerAttr(lanes * size, 64)} if lanes > 1 else {}

    def pointer(self, memory: SSAValue) -> SSAValue:
        """Where a memref starts in its own space, as an index."""
        return self.value("memref.extract_aligned_pointer_as_index", self.local(memory), type=INDEX)

    def address(self, memory: SSAValue, offset: SSAValue) -> SSAValue:
        """A cell's, as PTX takes it: an i64 in global memory, and an i32 in shared memory."""
        size = self.number(numpy_type(element_name(memory)).itemsize)
        moved = self.apply("arith.muli", (offset, size), "index")
        total = self.apply("arith.addi", (self.pointer(memory), moved), "index")
        return self.apply("arith.index_cast", [total], "i64" if memory in self.foreign else "i32")

    def ptx(
        self,
        text: str,
        read: Sequence[SSAValue] = (),
        updated: Sequence[SSAValue] = (),
        results: int = 0,
    ) -> Sequence[SSAValue]:
        """One instruction, whose results are registers of 32 bits."""
        properties = nvvm.properties_of(text, read, updated)
        types = [builtin.i32] * results
        return self.op(nvvm.INLINE_PTX, [*read, *updated], types, properties).results


def registers(kind: str, first: int, count: int) -> str:
    """A vector operand in an instruction's text."""
    return "{" + ", ".join(f"{{${kind}{first + n}}}" for n in range(count)) + "}"
