"""Builds the ops of stages and expressions.

The methods are generators: one yields another to call it, and `run` keeps their stack in a list,
so that an expression may be far deeper than Python's own stack.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from plait.dialects.builder import Builder
from plait.dialects.fixed import mode_properties
from plait.dialects.scalars import scalar_type
from plait.dialects.shapes import DYNAMIC, INDEX, element_name
from plait.support.errors import VerifyError
from plait.support.names import Names
from plait.te import functions
from plait.te.choices import Choice, if_then_else
from plait.te.expr import Affine, Constant, Expr, Fitted, Variable
from plait.te.graph import Node
from plait.te.names import distinct, hint
from plait.te.nesting import Span
from plait.te.reductions import Reduced, Reduction
from plait.te.tensors import Axis, Stage, Tensor

Task = Generator[Any, Any, Any]

DEEPEST = 12
"""Below this many `scf.if`s, further choices are predicated, since xDSL recurses into regions."""
_FALLIBLE = (
    *("tensor.extract", "arith.floordivsi", "arith.divsi", "arith.remsi"),
    *("math.ipowi", "fixed.div"),
)


def run(task: Task) -> Any:
    stack, result = [task], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result


def tensor_type(extents: Sequence[Expr], dtype: str) -> Attribute:
    shape = [int(size.value) if isinstance(size, Constant) else DYNAMIC for size in extents]
    return builtin.TensorType(scalar_type(dtype), shape)


@dataclass(frozen=True, eq=False)
class Scope:
    """Where ops are being built, and what is known there."""

    block: Block
    stage: str
    values: dict[Node, Any] = field(default_factory=dict)
    axes: tuple[Axis, ...] = ()
    guards: tuple[Expr, ...] = ()
    """The conditions under which this place is reached, outermost first."""
    predicate: SSAValue | None = None
    """The value of those guards that no `scf.if` around the block stands for."""

    def builder(self, node: Node) -> Builder:
        return Builder(InsertPoint.at_end(self.block), node.location)

    @contextmanager
    def temporary(self) -> Iterator[None]:
        """Forget afterwards the values that are built meanwhile."""
        known = len(self.values)
        yield
        while len(self.values) > known:
            self.values.popitem()


class Emitter:
    """Builds into one function. Each stage is added once its body, and so what it reads, is."""

    def __init__(self, block: Block, names: Names) -> None:
        self.top, self.names = Scope(block, "size"), names
        self.results: dict[Stage, Sequence[SSAValue]] = {}
        self.outlined: dict[tuple[int, ...], tuple[Sequence[SSAValue], list[Expr]]] = {}

    def value(self, node: Any, scope: Scope) -> Task:
        if isinstance(node, Tensor) and node.stage:
            return self.results[node.stage][node.position]
        if isinstance(node, Tensor | Variable):
            return self.top.values[node]
        if node not in scope.values:
            if isinstance(node, Choice):
                built = yield self._choice(node, scope)
            elif isinstance(node, Reduced):
                built = yield self._nested(node, scope)
            else:
                built = self._op(node, (yield self.values(node.operands, scope)), scope)
            scope.values[node] = built
        return scope.values[node]

    def values(self, nodes: Iterable[Node], scope: Scope) -> Task:
        built = []
        for node in nodes:
            built.append((yield self.value(node, scope)))
        return built

    def _op(self, expr: Expr, operands: Sequence[SSAValue], scope: Scope) -> SSAValue:
        builder, result = scope.builder(expr), scalar_type(expr.dtype)
        if isinstance(expr, Constant):
            return builder.constant(expr.value, result)
        if isinstance(expr, Affine):
            return _affine(expr, operands, builder)
        properties = mode_properties(expr.mode) if isinstance(expr, Fitted) else {}
        if expr.predicate is not None:
            properties["predicate"] = builtin.IntegerAttr(expr.predicate, builtin.i64)
        build = partial(builder.value, expr.op, *operands, type=result, **properties)
        if expr.op in _FALLIBLE and scope.predicate is not None:
            return _predicated(build, result, builder, scope.predicate)
        return build()

    def _choice(self, expr: Choice, scope: Scope) -> Task:
        condition: Any = expr.operands[0]
        test, *_ = yield self.values(expr.eager, scope)
        sides, guards, builder = expr.operands[1:], (condition, ~condition), scope.builder(expr)
        if all(side in scope.values or not side.may_fail for side in sides):
            return builder.value("arith.select", test, *(yield self.values(sides, scope)))
        flat, built, blocks = len(scope.guards) >= DEEPEST, [], [Block(), Block()]
        for side, guard, block in zip(sides, guards, blocks):
            inner = replace(scope, block=block, guards=(*scope.guards, guard))
            if flat:
                holds = yield self.value(guard, scope)
                if scope.predicate is not None:
                    holds = builder.value("arith.andi", scope.predicate, holds)
                inner = replace(inner, block=scope.block, predicate=holds)
            with scope.temporary():
                built.append([(yield self.value(side, inner))])
        if flat:
            return builder.value("arith.select", test, *built[0], *built[1])
        return _if(test, blocks, built, builder)[0]

    def stage(self, stage: Stage, name: str) -> Task:
        scope = _stage_scope(name, stage.axes)
        if reduction := _sole_reduction(stage.values):
            yielded = yield self._reduce(reduction, scope)
        else:
            yielded = yield self.values(stage.values, scope)
        self.results[stage] = yield self._compute(stage, stage.axes, scope, yielded)

    def _compute(
        self, origin: Node, axes: Sequence[Axis], body: Scope, yielded: Sequence[SSAValue]
    ) -> Task:
        body.builder(origin).op("te.yield", yielded)
        extents = [axis.end for axis in axes]
        sizes = yield self.values([n for n in extents if not isinstance(n, Constant)], self.top)
        types = [tensor_type(extents, element_name(value)) for value in yielded]
        properties = {"name": builtin.StringAttr(body.stage), "axes": _labels(axes, body.block)}
        op = self.top.builder(origin).op("te.compute", sizes, types, properties, [body.block])
        if len(op.results) == 1:
            hint(op.results[0], body.stage)
        return op.results

    def _reduce(self, reduction: Reduction, scope: Scope, guard: Expr | None = None) -> Task:
        """The `te.reduce` of a stage. Where the guard fails, it reads nothing."""
        before, tests = reduction.before, []
        if guard is not None:
            before = [if_then_else(guard, x, False) if x.may_fail else x for x in before]
            tests.append((yield self.value(guard, scope)))
        operands = yield self.values(before, scope)
        bound = [*reduction.axes, *reduction.accumulators]
        block = Block(arg_types=[scalar_type(node.dtype) for node in bound])
        own, accumulators = frozenset(bound), block.args[len(reduction.axes) :]
        values = {node: value for node, value in scope.values.items() if not node.free & own}
        values.update(zip(bound, block.args))
        axes = (*(axis for axis in scope.axes if axis not in own), *reduction.axes)
        inner = replace(scope, block=block, values=values, axes=axes)

        opened = []
        for condition in (guard, reduction.where):
            if condition is not None:
                test = tests.pop() if tests else (yield self.value(condition, inner))
                opened.append((test, inner))
                inner = replace(inner, block=Block(), guards=(*inner.guards, condition))
        yield self.values(reduction.terms, inner)
        updated = yield self.values(reduction.updated, inner)
        for test, outer in reversed(opened):
            builder = outer.builder(reduction)
            updated = _if(test, [inner.block, Block()], [updated, accumulators], builder)
            inner = outer
        inner.builder(reduction).op("te.yield", updated)

        labels = {"axes": _labels(reduction.axes, block, scope.axes)}
        types = [value.type for value in accumulators]
        return scope.builder(reduction).op("te.reduce", operands, types, labels, [block]).results

    def _nested(self, expr: Reduced, scope: Scope) -> Task:
        """An element of the stage that a reduction inside an expression is given."""
        key = tuple(node.serial for node in (expr.reduction, *scope.guards))
        if key not in self.outlined:
            self.outlined[key] = yield self._outline(expr.reduction, scope)
        tensors, offsets = self.outlined[key]
        operands = [tensors[expr.position], *(yield self.values(offsets, scope))]
        return scope.builder(expr).value("tensor.extract", *operands, type=scalar_type(expr.dtype))

    def _outline(self, reduction: Reduction, scope: Scope) -> Task:
        free = reduction.free.union(*(guard.free for guard in scope.guards))
        spans = [Span.of(axis) for axis in scope.axes if axis in free]
        if len(spans) < len(free):
            raise VerifyError("a reducer's combiner cannot reduce", reduction.location)
        offsets = [span.offset for span in spans]
        body = _stage_scope(self.names.claim(f"{scope.stage}_{reduction.name}"), offsets)
        for span in spans:
            body.values[span.axis] = yield self.value(span.axis.start + span.offset, body)
        body = replace(body, axes=tuple(span.axis for span in spans))
        tests = [*(span.axis < span.axis.end for span in spans if span.ragged), *scope.guards]
        yielded = yield self._reduce(reduction, body, functions.all(*tests) if tests else None)
        tensors = yield self._compute(reduction, offsets, body, yielded)
        return tensors, [span.axis - span.axis.start for span in spans]


def _sole_reduction(values: Sequence[Expr]) -> Reduction | None:
    """The reduction whose results are exactly these values, if there is one."""
    if not isinstance(first := values[0], Reduced):
        return None
    picked = [(v.reduction, v.position) if isinstance(v, Reduced) else None for v in values]
    whole = [(first.reduction, n) for n in range(len(first.reduction.accumulators))]
    return first.reduction if picked == whole else None


def _stage_scope(name: str, axes: Sequence[Axis]) -> Scope:
    block = Block(arg_types=[INDEX] * len(axes))
    return Scope(block, name, dict(zip(axes, block.args)), tuple(axes))


def _labels(axes: Sequence[Axis], block: Block, around: Sequence[Axis] = ()) -> Attribute:
    """The names of an op's axes, which differ from each other and from those around it."""
    labels = distinct([axis.name for axis in (*around, *axes)])[len(around) :]
    for argument, label in zip(block.args, labels):
        hint(argument, label)
    return builtin.ArrayAttr(map(builtin.StringAttr, labels))


def _affine(expr: Affine, operands: Sequence[SSAValue], builder: Builder) -> SSAValue:
    dims, symbols, variables = [], [], {}
    for node, operand in zip(expr.operands, operands):
        symbolic = isinstance(node, Variable)
        group, make = (symbols, AffineExpr.symbol) if symbolic else (dims, AffineExpr.dimension)
        variables[node.serial] = make(len(group))
        group.append(operand)
    results = (form.evaluate(variables.__getitem__, AffineExpr.constant(0)) for form in expr.forms)
    affine_map = builtin.AffineMapAttr(AffineMap(len(dims), len(symbols), tuple(results)))
    return builder.value(expr.op, *dims, *symbols, type=INDEX, map=affine_map)


def _if(
    test: SSAValue, blocks: Sequence[Block], yielded: Sequence[Sequence[SSAValue]], builder: Builder
) -> Sequence[SSAValue]:
    for block, values in zip(blocks, yielded):
        with builder.at(block):
            builder.op("scf.yield", values)
    return builder.op("scf.if", [test], [value.type for value in yielded[0]], {}, blocks).results


def _predicated(
    build: Callable[[], SSAValue], result: Attribute, builder: Builder, predicate: SSAValue
) -> SSAValue:
    """An op that runs only where the predicate holds. Elsewhere its value is 0."""
    zero, block = builder.constant(0, result), Block()
    with builder.at(block):
        value = build()
    return _if(predicate, [block, Block()], [[value], [zero]], builder)[0]
