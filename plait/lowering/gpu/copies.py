"""Lowers copies, fills and elementwise linalg ops on memrefs.

On the host, a whole contiguous memref takes one `gpu.memcpy` or `gpu.memset`. All else is loops.
"""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from plait.dialects import linalg
from plait.dialects.base import clone, unsupported
from plait.dialects.memref import is_contiguous
from plait.dialects.shapes import Mixed, element_of, is_memref, is_tensor
from plait.dialects.structure import body_of, integer, terminator
from plait.lowering.gpu.checks import require_same_shape
from plait.lowering.gpu.integers import Integers, Values, described, lowers
from plait.lowering.gpu.kernels import on_device
from plait.lowering.gpu.lower_affine import apply_map
from plait.transforms.patterns import apply_patterns


def _load(build: Integers, memref: SSAValue, indices: Values) -> SSAValue:
    return build.value("memref.load", memref, *indices, type=element_of(memref))


def _fill(build: Integers, target: SSAValue, element: Callable[[Values], SSAValue]) -> Values:
    def trip(indices: Values, _: Values) -> Values:
        return build.op("memref.store", [element(indices), target, *indices]).results

    return build.loops([(0, size, 1) for size in build.sizes_of(target)], (), trip)


@lowers("memref.copy")
def _copy(op: Operation, build: Integers) -> Values:
    if not all(map(is_memref, op.operands)):
        raise unsupported(op, "the rank is not known")
    return build.op("gpu.memcpy", op.operands[::-1]).results


@lowers("gpu.memcpy")
def _strided_copy(op: Operation, build: Integers) -> Values | None:
    target, source = op.operands[-2:]
    if is_contiguous(target) and is_contiguous(source) and not on_device(op):
        return None
    require_same_shape(build, source, target)
    return _fill(build, target, lambda indices: _load(build, source, indices))


@lowers("gpu.memset")
def _strided_fill(op: Operation, build: Integers) -> Values | None:
    target, value = op.operands[-2:]
    if is_contiguous(target) and not on_device(op):
        return None
    return _fill(build, target, lambda _: value)


@lowers("linalg.fill linalg.copy")
def _named(op: Operation, build: Integers) -> Values | None:
    source, target = op.operands
    if not is_memref(target) or element_of(source) != element_of(target):
        return None
    return build.op("gpu.memcpy" if is_memref(source) else "gpu.memset", [target, source]).results


@lowers(" ".join(linalg.STRUCTURED_OPS))
def _elementwise(op: Operation, build: Integers) -> Values | None:
    if any(map(is_tensor, op.operands)):
        return None
    if "reduction" in linalg.iterator_types(op):
        raise unsupported(op, "in a gpu program, write a reduction as loops or as a kernel")
    maps, extents = linalg.indexing_maps(op), dict[int, Mixed]()
    for operand, access in zip(op.operands, maps):
        for axis, (index, size) in enumerate(zip(access.results, build.sizes_of(operand))):
            if isinstance(index, AffineDimExpr):
                agrees = build.compare("eq", extents.setdefault(index.position, size), size)
                build.require(
                    agrees, f"{described(operand)} has the wrong size in dimension {axis}"
                )

    def trip(counters: Values, _: Values) -> Values:
        places = [[*map(build.ssa, apply_map(build, access, counters))] for access in maps]
        values: dict[SSAValue, SSAValue] = {
            argument: _load(build, operand, place) if is_memref(operand) else operand
            for argument, operand, place in zip(body_of(op).args, op.operands, places)
            if argument.first_use
        }
        for inner in list(body_of(op).ops)[:-1]:
            if inner.name == "linalg.index":
                values[inner.results[0]] = counters[integer(inner, "dim")]
            else:
                build.insert(clone(inner, values))
        written = zip(linalg.outputs(op), places[len(linalg.inputs(op)) :])
        for result, (target, place) in zip(terminator(body_of(op)).operands, written):
            build.op("memref.store", [values.get(result, result), target, *place])
        return ()

    return build.loops([(0, extents[loop], 1) for loop in sorted(extents)], (), trip)


def lower_copies(module: Operation) -> None:
    apply_patterns(module, [_copy, _strided_copy, _strided_fill, _named, _elementwise])
