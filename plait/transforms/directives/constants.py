"""fold_constants: makes one multiply-add of a chain of arithmetic with constants.

((x[i, c] - mean[c]) * r[c]) * gamma[c] + beta[c]     becomes     fma(x[i, c], scale[c], shift[c])

A new stage computes the scale and the shift, once, at load. Moving the scale on into the weights of
a product would save nothing: the shift's addition costs what the multiply-add does.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from plait.nest.affine import Affine, between
from plait.nest.constants import constant_buffers
from plait.nest.expr import Expr, constant, index, load, node, postorder
from plait.nest.facts import Facts
from plait.nest.folding import rewrite
from plait.nest.rounding import roundable
from plait.nest.tree import Alloc, Buffer, Program, Stage, Store, perfect_nest, swapped
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_stage, fresh_name, replaced, with_buffers

_SHORTEST = 3
"""A multiply-add is two operations already."""


class Chain(NamedTuple):
    end: Expr
    start: Expr
    """The value that varies from call to call."""
    scale: Expr
    shift: Expr
    length: int
    axes: tuple[str, ...] = ()


def fold_constants(program: Program, name: str) -> tuple[Program, list[str]]:
    placed = find_stage(program, name)
    stage, chains = placed.stage, foldable(program, placed.stage, constant_buffers(program))
    if not chains:
        wanted = f"{_SHORTEST} or more f32 or f64 operations with constant tensors"
        raise ScheduleError(f"{name} has no chain of {wanted}")
    program.require_relaxed(f"it changes how {name} is rounded")
    names, changes, before = [], dict[Expr, tuple[Expr, Expr]](), []
    inexact = roundable(stage)
    for chain in chains:
        names.append(own := fresh_name(program, f"{name}_folded"))
        table, buffers = _table(stage, chain, own)
        program = with_buffers(program, buffers)
        labels = [axis.rpartition(".")[2] for axis in table.axes]
        before += [*(Alloc(buffer.name) for buffer in buffers), perfect_nest(table, labels)]
        scale, shift = (load(b.name, map(index, chain.axes), b.element) for b in buffers)
        if chain.end in inexact:
            changes[chain.end] = scale, shift

    def folded(roots: Sequence[Expr]) -> list[Expr]:
        new, starts = dict[Expr, Expr](), {chain.end: chain.start for chain in chains}
        for expr in postorder(roots):
            if expr in changes:
                new[expr] = node("math.fma", (new[starts[expr]], *changes[expr]), expr.type)
            else:
                new[expr] = node(
                    expr.op, map(new.__getitem__, expr.args), expr.type, expr.attribute
                )
        return [new[root] for root in roots]

    nest = swapped((placed.root,), {stage: [stage.rewritten(folded)]})
    return replaced(program, placed.root, {placed.root: (*before, *nest)}), names


def foldable(program: Program, stage: Stage, constants: Collection[str]) -> list[Chain]:
    """The stage's longest chains, where their constants are fewer than its results."""
    ready = stage.reads.intersection(constants) - program.nests[stage.name].writes
    if not (ready and stage.pure) or stage.context or stage.role != "compute":
        return []
    found = []
    for chain in _chains(stage, ready):
        variables = chain.scale.variables | chain.shift.variables
        axes = tuple(axis for axis in stage.spatial if axis in variables)
        is_shared = len(axes) == len(variables) < len(stage.spatial)
        if is_shared and axes and _is_defined_on_a_box(program, stage, chain, axes):
            found.append(chain._replace(axes=axes))
    return found


def _chains(stage: Stage, constants: Collection[str]) -> Iterator[Chain]:
    exprs = list(postorder(stage.expressions))
    uses = Counter([*stage.expressions, *(arg for expr in exprs for arg in expr.args)])
    ends: dict[Expr, Chain] = {}
    for expr in exprs:
        varying = [arg for arg in expr.args if not arg.reads.issubset(constants)]
        if expr.type in ("f32", "f64") and len(expr.args) == 2 and len(varying) == 1:
            [x], one, zero = varying, constant(1, expr.type), constant(0, expr.type)
            so_far = ends[x] if x in ends and uses[x] == 1 else Chain(x, x, one, zero, 0)
            if longer := _extended(so_far, expr):
                ends[expr] = longer
                if so_far.length:
                    del ends[x]
    return (chain for chain in ends.values() if chain.length >= _SHORTEST)


def _extended(chain: Chain, expr: Expr) -> Chain | None:
    is_first = expr.args[0] is chain.end
    other, scale, shift = expr.args[is_first], chain.scale, chain.shift

    def with_other(value: Expr) -> Expr:
        return node(expr.op, (value, other) if is_first else (other, value), expr.type)

    if expr.op == "arith.mulf" or (expr.op == "arith.divf" and is_first):
        scale = with_other(scale)
    elif expr.op == "arith.subf" and not is_first:
        scale = node("arith.negf", (scale,), expr.type)
    elif expr.op not in ("arith.addf", "arith.subf"):
        return None
    return Chain(expr, chain.start, scale, with_other(shift), chain.length + 1)


def _is_defined_on_a_box(program: Program, stage: Stage, chain: Chain, axes: Sequence[str]) -> bool:
    """The new stage evaluates the constants at every point, under none of this one's conditions."""
    facts = stage.facts
    exprs = list(postorder([chain.scale, chain.shift]))
    box = Facts.of(axes, (c for a in axes for c in between(0, Affine.of(a), _extent(stage, a))))
    return all(
        facts.minimum(Affine.of(axis)) == 0 and _extent(stage, axis) for axis in axes
    ) and all(
        position.affine and box.proves(position.affine) and box.proves(size - 1 - position.affine)
        for expr in exprs
        if expr.op == "load"
        for position, size in zip(expr.args, program.buffers[expr.attribute].shape)
    )


def _extent(stage: Stage, axis: str) -> int:
    """0 unless it is a constant."""
    last = stage.facts.maximum(Affine.of(axis))
    return last + 1 if isinstance(last, int) else 0


def _table(stage: Stage, chain: Chain, name: str) -> tuple[Stage, list[Buffer]]:
    axes = tuple(f"{name}.d{n}" for n in range(len(chain.axes)))
    binding, indices = tuple(map(Affine.of, axes)), tuple(map(index, axes))
    shape = tuple(Affine(_extent(stage, axis)) for axis in chain.axes)
    buffers = [Buffer(each, chain.end.type, shape) for each in (name, f"{name}#1")]
    values = rewrite([chain.scale, chain.shift], values=dict(zip(chain.axes, binding)))
    stores = tuple(Store(b.name, indices, value) for b, value in zip(buffers, values))
    domain = tuple(c for axis, size in zip(binding, shape) for c in between(0, axis, size))
    made = Stage(name, stage.serial - 1, axes, domain, binding, stores, pure=True)
    return replace(made, location=stage.location), buffers
