"""The loop dialect: the text of a scheduled loop tree.

    %t = loop.alloc [64, 66] at [%y, 0] holding [3, 66] : memref<3x66xf32>
    loop.for vector "x" (%blur.x = 0 to 64) {
      loop.stage pure "blur" serial 2048 (%i = %y, %j = %blur.x) {
        loop.domain (0 <= %i, %i <= 61, 0 <= %j, %j <= 63)
        %0 = loop.load %t[%i + 2, %j] : f32
        loop.store %0, %blur[%i, %j]
      }
    }

A buffer is a function's argument, or the result of `alloc`, `result`, `constant` or `global`; it is
accessed in logical coordinates, whatever its type says of its storage. Buffers and symbols go by
their SSA names, unless a `name` property says otherwise. Each affine map takes its group of
operands as dimensions, and a list of constraints is a map of pairs, each `first <= second`.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue

from plait.dialects.affine import check_expressions
from plait.dialects.arith import ELEMENTWISE_OPS
from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import Verifier, ints, invalid, require, segments
from plait.dialects.shapes import INDEX, element_name, element_of, is_ranked, rank_of, shape_of
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    Kind,
    array_of,
    define_op,
    enumeration,
    expect_block,
    expect_count,
    expect_types,
)
from plait.dialects.structure import body_of, data, inner_ops, integer, producer

NUMERICS, REORDERED, SCHEDULED = "loop.numerics", "loop.reordered", "loop.scheduled"
"""A function's attributes. Every function at this level has the first."""
FIXED = "loop.fixed"
"""A function's attribute: for each argument and then each result, its fixed-point type or ""."""

BINDINGS = ("block.x", "block.y", "block.z", "thread.x", "thread.y", "thread.z", "threads")
KINDS = ("serial", "unroll", "vector", "parallel", *BINDINGS)
DEEPEST_PIPELINE = 64
ROLES = ("compute", "init", "update", "copy_in", "copy_out")
FLAGS = ("pure", "internal", "nontemporal")
CONSTRAINTS = ("loop.domain", "loop.terms", "loop.guards")
BUFFERS = ("loop.alloc", "loop.result", "loop.constant", "loop.global")

_HOLD_STATEMENTS = ("func.func", "loop.for", "loop.branch", "loop.while", "loop.case")


def is_loop_level(function: Operation) -> bool:
    return NUMERICS in function.attributes


def _standing_in(*parents: str) -> Verifier:
    def check(op: Operation) -> None:
        parent = op.parent_op()
        wanted = " or ".join(f"'{name}'" for name in parents)
        require(parent and parent.name in parents, op, f"must stand directly in {wanted}")

    return check


_STATEMENT, _TOP = _standing_in(*_HOLD_STATEMENTS), _standing_in("func.func")
_IN_STAGE, _EXPRESSION = _standing_in("loop.stage"), _standing_in("loop.stage", "loop.if")


def _one_of(words: Sequence[str]) -> Kind:
    return (
        f"one of {', '.join(words)}",
        lambda word: isinstance(word, builtin.StringAttr) and word.data in words,
    )


def _pair(first: type, second: type) -> Kind:
    words = {builtin.StringAttr: "a string", builtin.IntegerAttr: "an integer"}
    return (
        f"a pair of {words[first]} and {words[second]}",
        lambda pair: isinstance(pair, builtin.ArrayAttr) and [*map(type, pair)] == [first, second],
    )


def _is_argument(value: SSAValue) -> bool:
    owner = value.owner.parent_op() if isinstance(value.owner, Block) else None
    return owner is not None and owner.name == "func.func"


def _is_variable(value: SSAValue) -> bool:
    if isinstance(value.owner, Block):
        return not _is_argument(value)
    return producer(value, "loop.let", "loop.dim") is not None


def _check_map(op: Operation, key: str, operands: Sequence[SSAValue], free: bool = False) -> int:
    """Check a map and its operands, which are `free` to be any index. Returns its length."""
    applied = data(op, key)
    require(not applied.num_symbols, op, f"needs '{key}' to have dimensions only")
    check_expressions(op, applied.results, applied.num_dims, 0)
    expect_count(op, f"'{key}' operand", len(operands), applied.num_dims)
    wanted = "loop variables, axes and symbols"
    require(free or all(map(_is_variable, operands)), op, f"needs '{key}' to use only {wanted}")
    return len(applied.results)


def _logical_rank(op: Operation, buffer: SSAValue) -> int:
    definition = producer(buffer, *BUFFERS)
    require(definition or _is_argument(buffer), op, "needs a buffer, or a function's argument")
    if definition and definition.name == "loop.alloc":
        return len(data(definition, "shape").results)
    return rank_of(buffer)


def _check_layout(op: Operation) -> None:
    if "layout" in op.properties:
        layout = data(op, "layout")
        check_expressions(op, layout.results, layout.num_dims, 0)
        expect_count(op, "layout dimension", layout.num_dims, _logical_rank(op, op.results[0]))


def _check_alloc(op: Operation) -> None:
    shape, origin, extents = segments(op)
    rank = _check_map(op, "shape", shape)
    if "origin" in op.properties or "extents" in op.properties or origin or extents:
        for key, operands in (("origin", origin), ("extents", extents)):
            require(key in op.properties, op, "needs both an origin and extents, or neither")
            expect_count(op, f"'{key}' result", _check_map(op, key, operands), rank)
    for axis, size in data(op, "folds") if "folds" in op.properties else ():
        sound = 0 <= axis.value.data < rank and size.value.data > 0
        require(sound, op, "needs each fold to be one of its axes and a positive size")
    stored = len(data(op, "layout").results) if "layout" in op.properties else rank
    expect_count(op, "dimension of storage", rank_of(op.results[0]), stored)


def _check_result(op: Operation) -> None:
    expect_count(op, "size", _check_map(op, "shape", op.operands), rank_of(op.results[0]))


def _check_data(op: Operation) -> None:
    expect_types(op, "a result", op.results, [data(op, "value").type])


def _check_dim(op: Operation) -> None:
    shape, dimension = shape_of(op.operands[0]), integer(op, "dimension")
    require(_is_argument(op.operands[0]), op, "needs a function's argument")
    dynamic = 0 <= dimension < len(shape) and shape[dimension] == builtin.DYNAMIC_INDEX
    require(dynamic, op, "needs one of its operand's dynamic dimensions")


def _cell_of(element: str) -> Verifier:
    def check(op: Operation) -> None:
        [cell] = op.operands
        fits = producer(cell, "loop.alloc") and not _logical_rank(op, cell)
        wanted = f"a 'loop.alloc' of one {element}"
        require(fits and element_name(cell) == element, op, f"needs {wanted} as its operand")

    return check


def _check_statements(op: Operation) -> None:
    for inner in inner_ops(op):
        if not inner.name.startswith("loop."):
            raise invalid(inner, f"cannot stand in '{op.name}', outside a stage")


def _variables(count: int | None) -> Verifier:
    def check(op: Operation) -> None:
        wanted = len(data(op, "variables")) if count is None else count
        for block in (block for region in op.regions for block in region.blocks):
            expect_block(op, block, [INDEX] * wanted, [])

    return check


def _check_for(op: Operation) -> None:
    groups, count = ints(op, "groups"), len(data(op, "variables"))
    require(count, op, "needs a variable")
    require(len(groups) == 2 * count and min(groups) > 0, op, "needs bounds for each variable")
    expect_count(op, "bound", _check_map(op, "bounds", op.operands), sum(groups))


def _check_expressions(op: Operation) -> None:
    for inner in inner_ops(op):
        scalar = inner.name in ELEMENTWISE_OPS and len(inner.results) == 1
        listed = scalar or inner.name == "arith.constant" or inner.name.startswith("loop.")
        if not listed or any(map(is_ranked, inner.results)):
            raise invalid(inner, "cannot stand in a stage, whose ops each compute one scalar")


def _check_stage(op: Operation) -> None:
    axes = [axis.data for axis in data(op, "axes")]
    require(len(set(axes)) == len(axes), op, "has two axes of one name")
    expect_block(op, body_of(op), [INDEX] * len(axes), [])
    expect_count(op, "binding", _check_map(op, "binding", op.operands), len(axes))
    counts = [integer(op, key) for key in ("context", "reduction") if key in op.properties]
    fitting = min(counts, default=0) >= 0 and sum(counts) <= len(axes)
    require(fitting, op, "has more context and reduction axes than axes")
    names = [inner.name for inner in inner_ops(op)][:-1]
    stores = names.count("loop.store")
    require("loop.store" not in names[: len(names) - stores], op, "needs its stores to come last")


def _check_coordinates(stage: Operation) -> None:
    """What a stage computes is said in its axes, and so stays the same when its loops change."""
    for op in list(stage.walk())[1:]:
        blocks = (value.owner for value in op.operands if not _is_argument(value))
        axes = [block is body_of(stage) for block in blocks if isinstance(block, Block)]
        if op.name == "loop.guards":
            require(not any(axes), op, "must use loop variables, and not the stage's axes")
        else:
            require(all(axes), op, "must use the stage's axes, and not loop variables")


def _check_role(stage: Operation) -> None:
    role = data(stage, "role") if "role" in stage.properties else "compute"
    for op in (op for op in stage.walk() if op.name in ("loop.load", "loop.store")):
        stores = op.name == "loop.store"
        definition = producer(op.operands[stores], "loop.alloc", "loop.result")
        if stores and "pure" in stage.properties:
            require(definition, op, "must fill a 'loop.alloc' or 'loop.result' in a pure stage")
        if role == ("copy_in" if stores else "copy_out"):
            is_cache = definition and "caches" in definition.properties
            require(is_cache, op, f"needs a buffer that caches another, in a {role} stage")


def _check_constraints(op: Operation) -> None:
    count = _check_map(op, "constraints", op.operands)
    require(count and count % 2 == 0, op, "needs pairs of expressions")


def _check_holds(op: Operation) -> None:
    expect_count(op, "expression", _check_map(op, "constraints", op.operands), 2)


def _check_index(op: Operation) -> None:
    expect_count(op, "expression", _check_map(op, "value", op.operands), 1)
    require(element_name(op.results[0]) in ("index", "i64"), op, "needs an index or i64 result")


def _check_access(op: Operation) -> None:
    stores = op.name == "loop.store"
    buffer, *indices = op.operands[stores:]
    count = _check_map(op, "indices", indices, free=True)
    expect_count(op, "index", count, _logical_rank(op, buffer))
    expect_types(op, "a value", op.operands[:1] if stores else op.results, [element_of(buffer)])
    fixed = producer(buffer, "loop.constant") or (
        _is_argument(buffer) and not isinstance(buffer.type, builtin.MemRefType)
    )
    require(not (stores and fixed), op, "cannot write a constant, or an argument but a memref")


def _check_if(op: Operation) -> None:
    for region in op.regions:
        expect_block(op, region.block, [], op.results)


_NAMED = {"name": "string"}
_STORED = {"layout": "map", "caches": "string", "shared": "flag", **_NAMED}
_DATA: Kind = ("constant elements", lambda value: isinstance(value, ElementsAttr))
_INTEGERS = _pair(builtin.IntegerAttr, builtin.IntegerAttr)
ALLOC_OPTIONS: dict[str, str | Kind] = {"folds": array_of(_INTEGERS), "pinned": "flag"}
LOOP_OPTIONS: dict[str, str | Kind] = {
    "kind": _one_of(KINDS),
    "peeled": _INTEGERS,
    "prefetches": array_of(_pair(builtin.StringAttr, builtin.IntegerAttr)),
    "aliases": array_of(_pair(builtin.StringAttr, builtin.StringAttr)),
    "intrinsic": "string",
    "depth": enumeration(DEEPEST_PIPELINE + 1),
}
"""Like `ALLOC_OPTIONS`, the properties that are fields of the tree's node under the same names."""

define_op(
    "loop.alloc",
    "index* index* index* -> memref",
    *(_STATEMENT, _check_alloc, _check_layout),
    required={"shape": "map"},
    optional={"origin": "map", "extents": "map", **_STORED, **ALLOC_OPTIONS},
)
define_op(
    "loop.result",
    "index* -> input",
    _TOP,
    _check_result,
    required={"shape": "map"},
    optional=_NAMED,
)
define_op(
    "loop.constant loop.global",
    "-> tensor",
    *(_TOP, _check_data, _check_layout),
    required={"value": _DATA},
    optional=_STORED,
)
define_op(
    "loop.dim",
    "buffer -> index",
    *(_TOP, _check_dim),
    required={"dimension": "integer"},
    optional=_NAMED,
)
define_op("loop.let", "memref -> index", _STATEMENT, _cell_of("index"), optional=_NAMED)
define_op(
    "loop.for",
    "index* ->",
    *(_STATEMENT, _check_for, _variables(None), _check_statements),
    required={"label": "string", "variables": "[string]", "bounds": "map", "groups": "ints"},
    optional=LOOP_OPTIONS,
    regions="loop.yield",
)
define_op(
    "loop.branch",
    "memref ->",
    *(_STATEMENT, _cell_of("i1"), _variables(0), _check_statements),
    regions="loop.yield loop.yield?",
)
define_op(
    "loop.case",
    "index* ->",
    *(_standing_in("func.func", "loop.case"), _check_constraints, _variables(0), _check_statements),
    required={"constraints": "map"},
    regions="loop.yield loop.yield",
)
define_op(
    "loop.while",
    "memref ->",
    *(_STATEMENT, _cell_of("i1"), _variables(1), _check_statements),
    required={"variable": "string"},
    regions="loop.yield loop.yield",
)
define_op(
    "loop.stage",
    "index* ->",
    *(_STATEMENT, _check_stage, _check_expressions, _check_coordinates, _check_role),
    required={"name": "string", "serial": "integer", "axes": "[string]", "binding": "map"},
    optional={"role": _one_of(ROLES), "context": "integer", "reduction": "integer"}
    | dict.fromkeys(FLAGS, "flag"),
    regions="loop.yield",
)
define_op(
    " ".join(CONSTRAINTS),
    "index* ->",
    _IN_STAGE,
    _check_constraints,
    required={"constraints": "map"},
)
define_op("loop.check", "bool ->", _IN_STAGE, required={"message": "string"})
define_op(
    "loop.store", "scalar input index* ->", _IN_STAGE, _check_access, required={"indices": "map"}
)
define_op(
    "loop.load", "input index* -> scalar", _EXPRESSION, _check_access, required={"indices": "map"}
)
define_op(
    "loop.index",
    "index* -> integer",
    _EXPRESSION,
    _check_index,
    required={"value": "map"},
    traits=PURE,
)
define_op(
    "loop.holds",
    "index* -> bool",
    *(_EXPRESSION, _check_holds),
    required={"constraints": "map"},
    traits=PURE,
)
define_op(
    "loop.if",
    "bool -> scalar",
    *(_EXPRESSION, _check_if, _check_expressions),
    regions="loop.yield loop.yield",
)
define_op("loop.yield", "scalar? ->", traits=TERMINATOR)
