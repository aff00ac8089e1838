"""Decides how long each buffer lives and who may see it, from the uses of all its views.

The program's own deallocations give way to one after each buffer's last use, so that freeing
twice, too early or the wrong thing does no harm. A buffer that leaves its block lasts the call.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from plait.dialects import gpu
from plait.dialects.base import create, location_of, set_name, unsupported
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import DYNAMIC, element_name, is_any_memref, shape_of
from plait.dialects.structure import ancestors, inner_ops, producer, symbol, terminator
from plait.lowering.gpu.checks import ACCESSES, WRITES, place_of
from plait.lowering.gpu.kernels import Kernel, host_functions, launched_kernels
from plait.lowering.gpu.origins import Origins
from plait.lowering.markers import DISTINCT, HOST_ACCESS
from plait.lowering.to_scf.code import Code

_FREES = {"memref.alloc": "memref.dealloc", "gpu.alloc": "gpu.dealloc"}


def _writes(root: Operation) -> Iterator[tuple[Operation, SSAValue]]:
    for op in root.walk():
        if op.name in WRITES:
            yield op, op.operands[place_of(op)[0]]
        elif op.name in ("gpu.memcpy", "gpu.memset"):
            yield op, op.operands[-2]


def written_buffers(module: Operation) -> set[SSAValue]:
    origins = Origins(module)
    return {buffer for _, memref in _writes(module) for buffer in origins(memref)}


def place_memory(module: Operation) -> None:
    for op in [op for op in module.walk() if op.name in _FREES.values()]:
        Rewriter.erase_op(op)
    origins = Origins(module)
    _check_globals(module, origins)
    for kernel in launched_kernels(module):
        _check_allocations(kernel.function, origins)
        _mark_distinct(kernel, origins)
    for function in host_functions(module):
        _place_buffers(function, origins)


def _check_globals(module: Operation, origins: Origins) -> None:
    table = {gpu.name_of(op): op for op in inner_ops(module) if op.name == "memref.global"}
    used = [op for op in module.walk() if op.name == "memref.get_global"]
    for op in used:
        if "initial_value" not in table[symbol(op, "name")].properties:
            raise unsupported(op, f"'@{symbol(op, 'name')}' is declared, but not defined")
    for op, memref in _writes(module):
        for getter in filter(None, (producer(b, "memref.get_global") for b in origins(memref))):
            if "constant" in table[symbol(getter, "name")].properties:
                raise unsupported(op, f"it may write the constant '{symbol(getter, 'name')}'")
    for name in table.keys() - {symbol(op, "name") for op in used}:
        Rewriter.erase_op(table[name])


def _outlives_a_trip(allocation: Operation, origins: Origins) -> bool:
    loops = (op for op in ancestors(allocation) if op.name in ("scf.for", "scf.while"))
    ends = (terminator(region.block) for loop in loops for region in loop.regions)
    return any(allocation.results[0] in origins(value) for end in ends for value in end.operands)


def _check_allocations(kernel: Operation, origins: Origins) -> None:
    for op in kernel.walk():
        if op.name in ("memref.alloc", "memref.alloca") and _outlives_a_trip(op, origins):
            raise unsupported(op, "in a kernel, a buffer cannot outlive the trip that allocates it")


def _mark_distinct(kernel: Kernel, origins: Origins) -> None:
    """A call refuses a written argument that overlaps another, so different buffers are apart."""
    written = {buffer for _, memref in _writes(kernel.function) for buffer in origins(memref)}
    kernel.function.attributes.pop(DISTINCT, None)
    for launch in kernel.launches:
        memrefs = filter(is_any_memref, gpu.launch_of(launch).operands)
        buffers = [buffer for memref in memrefs for buffer in origins(memref) & written]
        if len(buffers) != len(set(buffers)):
            return
    kernel.function.attributes[DISTINCT] = builtin.UnitAttr()


def _place_buffers(function: Operation, origins: Origins) -> None:
    touched, launched = set[SSAValue](), set[SSAValue]()
    last_use: dict[SSAValue, Operation] = {}
    for op in function.walk():
        for buffer in (b for value in filter(is_any_memref, op.operands) for b in origins(value)):
            last_use[buffer] = op
            if op.name in ACCESSES or (
                op.name == "memref.reshape" and buffer in origins(op.operands[1])
            ):
                touched.add(buffer)
            elif op.name == "gpu.launch_func":
                launched.add(buffer)
    if any(map(_is_on_host, launched)) or not all(map(_is_on_host, touched)):
        function.attributes[HOST_ACCESS] = builtin.UnitAttr()

    for op in [op for op in function.walk() if op.name in (*_FREES, "memref.alloca")]:
        buffer = op.results[0]
        if op.name == "memref.alloca":
            if _fits_stack(buffer) and buffer not in launched and not _outlives_a_trip(op, origins):
                continue
            op = _on_heap(op)
        user = last_use.get(buffer, op)
        last = next((each for each in (user, *ancestors(user)) if each.parent is op.parent), None)
        if last and last.next_op:
            free = create(_FREES[op.name], op.results[:1], location=location_of(op))
            Rewriter.insert_op(free, InsertPoint.after(last))


def _is_on_host(buffer: SSAValue) -> bool:
    """Arguments, results and globals are on the device."""
    return producer(buffer, "memref.alloc", "memref.alloca") is not None


def _on_heap(op: Operation) -> Operation:
    name = op.results[0].name_hint
    heap = create("memref.alloc", op.operands, op.result_types, op.properties, (), location_of(op))
    Rewriter.replace_op(op, heap)
    set_name(heap.results[0], name)
    return heap


def _fits_stack(buffer: SSAValue) -> bool:
    size = prod(shape_of(buffer)) * numpy_type(element_name(buffer)).itemsize
    return DYNAMIC not in shape_of(buffer) and size <= Code.stack_bytes
