"""Lowers copies, fills, reallocations and linalg ops on memrefs.

On the host, a whole contiguous memref takes one `gpu.memcpy` or `gpu.memset`. All else is loops.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from plait.dialects import linalg
from plait.dialects.base import clone, segment_sizes, unsupported
from plait.dialects.memref import is_contiguous
from plait.dialects.shapes import Mixed, element_of, is_memref, is_tensor, shape_of
from plait.dialects.structure import body_of, integer, terminator
from plait.lowering.gpu.checks import require_same_shape
from plait.lowering.gpu.kernels import on_device
from plait.lowering.gpu.origins import Origins
from plait.transforms.integers import Integers, Values, described, lowers
from plait.transforms.lower_affine import apply_map
from plait.transforms.patterns import apply_patterns


def _load(build: Integers, memref: SSAValue, indices: Values) -> SSAValue:
    return build.value("memref.load", memref, *indices, type=element_of(memref))


def _fill(build: Integers, target: SSAValue, element: Callable[[Values], SSAValue]) -> Values:
    def trip(indices: Values, _: Values) -> Values:
        return build.op("memref.store", [element(indices), target, *indices]).results

    return build.loops([(0, size, 1) for size in build.sizes_of(target)], (), trip)


@lowers("memref.realloc")
def _realloc(op: Operation, build: Integers) -> Values:
    (source, *size), type = op.operands, op.results[0].type
    target = build.value("memref.alloc", *size, type=type, **segment_sizes(size, ()))

    def trip(index: Values, _: Values) -> Values:
        return build.op("memref.store", [_load(build, source, index), target, *index]).results

    kept = build.apply("minsi", *build.sizes_of(source), *build.sizes_of(target))
    build.loops([(0, kept, 1)], (), trip)
    return [target]


@lowers("memref.copy")
def _copy(op: Operation, build: Integers) -> Values:
    if not all(map(is_memref, op.operands)):
        raise unsupported(op, "the rank is not known")
    return build.op("gpu.memcpy", op.operands[::-1]).results


def _stage(op: Operation) -> None:
    """A copy reads all of its source before it writes, so one within a buffer goes by another."""
    build, (target, source) = Integers.before(op), op.operands
    type = builtin.MemRefType(cast(Any, element_of(source)), shape_of(source))
    sizes = [size for size in build.sizes_of(source) if isinstance(size, SSAValue)]
    if not on_device(op):
        spare = build.value("gpu.alloc", *sizes, type=type, **segment_sizes((), sizes, ()))
    elif not sizes:
        spare = build.value("memref.alloca", type=type, **segment_sizes((), ()))
    else:
        raise unsupported(op, "in a kernel, a copy within one buffer must have a static shape")
    require_same_shape(build, source, target)
    build.op("gpu.memcpy", [spare, source])
    op.operands = [target, spare]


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


def _named(op: Operation, build: Integers, origins: Origins) -> Values | None:
    """Within one buffer, `linalg.copy` sees its own writes, as its loops would."""
    source, target = op.operands
    if not is_memref(target) or element_of(source) != element_of(target):
        return None
    if origins(source) & origins(target):
        return None
    return build.op("gpu.memcpy" if is_memref(source) else "gpu.memset", [target, source]).results


@lowers(" ".join(linalg.STRUCTURED_OPS))
def _structured(op: Operation, build: Integers) -> Values | None:
    if any(map(is_tensor, op.operands)):
        return None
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
    apply_patterns(module, [_realloc, _copy])
    origins = Origins(module)
    for op in [op for op in module.walk() if op.name == "gpu.memcpy"]:
        if origins(op.operands[0]) & origins(op.operands[1]):
            _stage(op)
    named = lowers("linalg.fill linalg.copy")(partial(_named, origins=origins))
    apply_patterns(module, [_strided_copy, _strided_fill, named, _structured])
