"""The memref dialect."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from plait.dialects import shape_checks as checks
from plait.dialects.arith import ATOMIC_KINDS, check_combiner
from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.func import check_symbol
from plait.dialects.shape_checks import SLICE, expect_elements, expect_shape, product, spell
from plait.dialects.shapes import (
    DYNAMIC,
    INDEX,
    compatible,
    element_name,
    element_of,
    is_memref,
    kept_dimensions,
    rank_of,
    reassociation,
    shape_of,
)
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    define_op,
    enumeration,
    expect_block,
    expect_types,
)
from plait.dialects.structure import body_of, data, integer


def _row_major(shape: Sequence[int]) -> list[int]:
    return [product(shape[dimension + 1 :]) for dimension in range(len(shape))]


def _layout(memref: SSAValue) -> tuple[int, list[int]]:
    """The offset and the strides, with DYNAMIC for each that the type does not give."""
    layout = cast(builtin.MemRefType, memref.type).layout
    if isinstance(layout, builtin.StridedLayoutAttr):
        entries = (layout.offset, *layout.strides)
        offset, *strides = (e.data if isinstance(e, builtin.IntAttr) else DYNAMIC for e in entries)
        return offset, strides
    if isinstance(layout, builtin.AffineMapAttr):
        identity = tuple(map(AffineDimExpr, range(rank_of(memref))))
        if layout.data.results != identity:
            return DYNAMIC, [DYNAMIC] * rank_of(memref)
    return 0, _row_major(shape_of(memref))


def has_default_layout(memref: SSAValue) -> bool:
    return isinstance(cast(builtin.MemRefType, memref.type).layout, builtin.NoneAttr)


def is_contiguous(memref: SSAValue) -> bool:
    """Whether its type says that its elements are side by side, in row-major order."""
    axes = zip(shape_of(memref), _layout(memref)[1], _row_major(shape_of(memref)))
    return has_default_layout(memref) or all(n == 1 or a == b != DYNAMIC for n, a, b in axes)


def _expect_layout(op: Operation, offset: int, strides: Sequence[int], checked: bool) -> None:
    """Check that the result's type claims nothing false. If `checked`, it may claim unknowns."""
    result = op.results[0]
    (claimed_offset, claimed), shape = _layout(result), shape_of(result)
    pairs = [(a, b) for a, b, size in zip(claimed, strides, shape) if size != 1 and 0 not in shape]
    for claim, actual in [(claimed_offset, offset), *pairs]:
        if claim not in (actual, DYNAMIC) and not (checked and actual == DYNAMIC):
            layout = f"strided<{spell(strides)}, offset: {spell([offset])[1:-1]}>"
            raise invalid(op, f"needs a result with the layout {layout}, but has {result.type}")


def _check_alloc(op: Operation) -> None:
    checks.expect_sizes(op, segments(op)[0])


def _check_realloc(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    require(rank_of(source) == rank_of(result) == 1, op, "needs memrefs of rank 1")
    expect_elements(op, source, result)
    checks.expect_sizes(op, op.operands[1:])


def _check_global(op: Operation) -> None:
    memref, initial = op.properties["type"], op.properties.get("initial_value")
    require(DYNAMIC not in shape_of(memref), op, "needs a static shape")
    if isinstance(initial, ElementsAttr):
        contents = builtin.TensorType(element_of(memref), shape_of(memref))
        expect_types(
            op, "an initial value", [cast(builtin.TensorType, initial.data.type)], [contents]
        )
    elif initial is not None and not isinstance(initial, builtin.UnitAttr):
        raise invalid(op, "needs dense elements or 'uninitialized' as its initial value")


def _check_atomic(op: Operation) -> None:
    checks.check_write(op)
    expect_types(op, "a result", op.results, op.operands[:1])
    check_combiner(op, integer(op, "kind"), element_name(op.operands[0]))


def _check_cast(op: Operation) -> None:
    checks.check_same_contents(op)
    if is_memref(op.operands[0]) and is_memref(op.results[0]):
        _expect_layout(op, *_layout(op.operands[0]), checked=True)


def _check_same_space(op: Operation) -> None:
    source, result = (cast(builtin.MemRefType, v.type) for v in (op.operands[0], op.results[0]))
    if source.memory_space != result.memory_space:
        raise invalid(op, f"cannot change the memory space, as from {source} to {result}")


def _check_subview(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    checks.check_slice(op, source, result)
    (base, steps), (offsets, sizes, strides) = _layout(source), (ints(op, key) for key in SLICE)
    moves = [0 if 0 in pair else product(pair) for pair in zip(offsets, steps)]
    kept = kept_dimensions(sizes, shape_of(result)) or []
    scaled = [product([strides[dimension], steps[dimension]]) for dimension in kept]
    _expect_layout(op, checks.total([base, *moves]), scaled, checked=False)


def _check_reinterpret(op: Operation) -> None:
    result = op.results[0]
    expect_elements(op, op.operands[0], result)
    checks.check_slice_lists(op, [1, rank_of(result), rank_of(result)])
    expect_shape(op, "a result", result, ints(op, "static_sizes"))
    _expect_layout(op, ints(op, "static_offsets")[0], ints(op, "static_strides"), checked=True)


def _check_transpose(op: Operation) -> None:
    source, permutation = op.operands[0], data(op, "permutation")
    order = [index.position for index in permutation.results if isinstance(index, AffineDimExpr)]
    if len(order) != len(permutation.results) or sorted(order) != list(range(rank_of(source))):
        raise invalid(op, f"needs a permutation of the dimensions of {source.type}")
    expect_elements(op, source, op.results[0])
    expect_shape(op, "a result", op.results[0], [shape_of(source)[d] for d in order])
    offset, strides = _layout(source)
    _expect_layout(op, offset, [strides[dimension] for dimension in order], checked=False)


def _check_collapsed_layout(op: Operation) -> None:
    source = op.operands[0]
    (offset, strides), shape = _layout(source), shape_of(source)
    groups = [[d for d in group if shape[d] != 1] or group[-1:] for group in reassociation(op)]
    for outer, inner in (pair for group in groups for pair in pairwise(group)):
        if not compatible([strides[outer]], [product([strides[inner], shape[inner]])]):
            raise invalid(op, f"cannot collapse dimensions {outer} and {inner}: they have a gap")
    _expect_layout(op, offset, [strides[group[-1]] for group in groups], checked=True)


def _check_expanded_layout(op: Operation) -> None:
    (offset, strides), shape = _layout(op.operands[0]), shape_of(op.results[0])
    expanded = [
        product([stride, step])
        for stride, group in zip(strides, reassociation(op))
        for step in _row_major([shape[dimension] for dimension in group])
    ]
    _expect_layout(op, offset, expanded, checked=True)


def _check_contiguous(op: Operation) -> None:
    for memref in filter(is_memref, (op.operands[0], op.results[0])):
        if _layout(memref) != (0, _row_major(shape_of(memref))):
            raise invalid(op, f"needs the default layout, not that of {memref.type}")


def _check_view(op: Operation) -> None:
    source = op.operands[0]
    if (rank_of(source), element_name(source)) != (1, "i8"):
        raise invalid(op, f"needs a one-dimensional memref of i8, not {source.type}")
    checks.expect_sizes(op, op.operands[2:])


def _check_metadata(op: Operation) -> None:
    source, (base, *numbers) = op.operands[0], op.results
    expect_elements(op, source, base)
    expect_shape(op, "a base", base, ())
    expect_types(op, "an offset, sizes and strides", numbers, [INDEX] * (1 + 2 * rank_of(source)))


def _passes_through(op: Operation) -> None:
    expect_types(op, "results", op.results, op.operands)


_ALIGNED = {"alignment": "alignment"}
ACCESS = {"nontemporal": "flag", **_ALIGNED}
PREFETCH = {"isWrite": "boolean", "localityHint": enumeration(4), "isDataCache": "boolean"}

define_op("memref.alloc memref.alloca", "index* index* -> memref", _check_alloc, optional=_ALIGNED)
define_op("memref.realloc", "memref index? -> memref", _check_realloc, optional=_ALIGNED)
define_op("memref.dealloc", "any_memref ->")
define_op(
    "memref.alloca_scope",
    "-> any*",
    lambda op: expect_block(op, body_of(op), (), op.results),
    regions="memref.alloca_scope.return",
)
define_op("memref.alloca_scope.return", "any* ->", traits=TERMINATOR)
define_op(
    "memref.global",
    "->",
    check_symbol,
    _check_global,
    required={"sym_name": "string", "type": "memref_type"},
    optional={"sym_visibility": "string", "constant": "flag", **_ALIGNED},
)
define_op("memref.get_global", "-> memref", required={"name": "symbol"}, traits=PURE)

define_op("memref.load", "memref index* -> scalar", checks.check_read, optional=ACCESS)
define_op("memref.store", "scalar memref index* ->", checks.check_write, optional=ACCESS)
define_op("memref.prefetch", "memref index* ->", checks.check_read, required=PREFETCH)
define_op("memref.copy", "any_memref any_memref ->", checks.check_same_contents)
define_op("memref.dma_start memref.dma_wait", "memref any* ->")
define_op(
    "memref.atomic_rmw",
    "scalar memref index* -> scalar",
    _check_atomic,
    required={"kind": enumeration(len(ATOMIC_KINDS))},
)
define_op(
    "memref.generic_atomic_rmw",
    "memref index* -> scalar",
    checks.check_read,
    lambda op: expect_block(op, body_of(op), op.results, op.results),
    regions="memref.atomic_yield",
)
define_op("memref.atomic_yield", "scalar ->", traits=TERMINATOR)

define_op("memref.dim", "any_memref index -> index", checks.check_dim, traits=PURE)
define_op("memref.rank memref.extract_aligned_pointer_as_index", "any_memref -> index", traits=PURE)
define_op(
    "memref.extract_strided_metadata", "memref -> memref index*", _check_metadata, traits=PURE
)
define_op("memref.assume_alignment", "memref -> memref", _passes_through, required=_ALIGNED)
define_op("memref.distinct_objects", "memref memref* -> memref*", _passes_through)

define_op("memref.cast", "any_memref -> any_memref", _check_cast, _check_same_space)
define_op("memref.memory_space_cast", "any_memref -> any_memref", _check_cast)
define_op(
    "memref.subview",
    "memref index* index* index* -> memref",
    _check_subview,
    _check_same_space,
    required=SLICE,
)
define_op(
    "memref.reinterpret_cast",
    "any_memref index* index* index* -> memref",
    _check_reinterpret,
    _check_same_space,
    required=SLICE,
)
define_op(
    "memref.transpose",
    "memref -> memref",
    _check_transpose,
    required={"permutation": "map"},
    traits=PURE,
)
define_op(
    "memref.collapse_shape",
    "memref -> memref",
    checks.check_collapse,
    _check_collapsed_layout,
    required={"reassociation": "[[integer]]"},
)
define_op(
    "memref.expand_shape",
    "memref index* -> memref",
    checks.check_expand,
    _check_expanded_layout,
    required={"reassociation": "[[integer]]", "static_output_shape": "ints"},
)
define_op(
    "memref.reshape", "any_memref memref -> any_memref", checks.check_reshape, _check_contiguous
)
define_op(
    "memref.view",
    "memref index index* -> memref",
    _check_view,
    _check_contiguous,
    _check_same_space,
)
