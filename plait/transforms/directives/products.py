"""Directives that give a contraction plain operands.

as_product restates it as a product of two matrices, which need never be stored:

out[n, f, y] = sum over (c, r) of x[n, c, y + r] * w[f, c, r]      with the rows (f), the columns
                                                                   (n, y) and the terms (r, c) gives
out_left[i, k] = w[i, k % C, k // C]
out_right[j, k] = x[j // Y, k % C, j % Y + k // C]
out_product[i, j] = sum over k of out_left[i, k] * out_right[j, k]
out[n, f, y] = out_product[f, n * Y + y]
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from plait.nest.affine import Affine
from plait.nest.expr import Expr, index, load, node, substituted
from plait.nest.reductions import combiners, factors, has_floats, sums_float_products
from plait.nest.tree import Node, Program, Stage, perfect_nest
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import (
    find_loop,
    find_stage,
    fresh_name,
    replaced,
    with_buffers,
)
from plait.transforms.directives.making import Group, Maker, view_of
from plait.transforms.directives.plain import extents_of, require_plain

_WIDENING = ("arith.extf", "arith.extsi", "arith.extui")


def narrowest(factor: Expr) -> Expr:
    """A factor before it is widened."""
    return narrowest(factor.args[0]) if factor.op in _WIDENING else factor


def as_product(
    program: Program, name: str, rows: Sequence[str], columns: Sequence[str], terms: Sequence[str]
) -> tuple[Program, tuple[str, str, str]]:
    placed = find_stage(program, name)
    stage, sizes = require_plain(placed), extents_of(placed.stage)
    if (sides := factors(stage)) is None or combiners(stage) is None:
        raise ScheduleError(f"{name} does not fold the products of two factors")
    i, j, k = _groups(program, stage, sizes, {"i": rows, "j": columns, "k": terms})
    grouped = {*i.sizes, *j.sizes}
    batch = [Group(f"b{n}", {a: sizes[a]}) for n, a in enumerate(stage.spatial) if a not in grouped]
    first, second = sides if sides[0].variables.isdisjoint(j.sizes) else sides[::-1]
    if not (first.variables.isdisjoint(j.sizes) and second.variables.isdisjoint(i.sizes)):
        raise ScheduleError(
            "one factor must not move along the rows, nor the other along the columns"
        )
    reorders = has_floats(stage) and tuple(k.sizes) != stage.reduction
    if reorders:
        program.require_relaxed(f"it changes the order of the float terms of {name}")

    names = [fresh_name(program, f"{name}_{part}") for part in ("product", "left", "right")]
    product = Maker(stage, names[0], [*batch, i, j], [k], stage.stores[0].value.type)
    nodes, operands = list[Node](), dict[Expr, Expr]()
    makers = [product]
    for own, factor, side in zip(names[1:], map(narrowest, (first, second)), (i, j)):
        used = [group for group in batch if not factor.variables.isdisjoint(group.sizes)]
        makers.append(operand := Maker(stage, own, [*used, side, k], [], factor.type))
        nodes += operand.nodes(operand.moved(factor), stage.serial - 2)
        operands[factor] = load(own, product.indices([*used, side, k]), factor.type)
    [store] = stage.stores
    operands[load(store.buffer, store.indices, store.value.type)] = product.running
    update = substituted(store.value, operands)
    if program.numerics == "relaxed" and sums_float_products(stage):
        wide = (substituted(side, operands) for side in (first, second))
        update = node("math.fma", (*wide, product.running), update.type)
    nodes += product.nodes(update, stage.serial - 1, tuple(map(product.moved, stage.init or ())))

    value = load(names[0], (index(g.joined()) for g in (*batch, i, j)), store.value.type)
    nodes.append(view_of(placed, value))
    program = with_buffers(
        replaced(program, placed.root, {placed.root: nodes}), (m.buffer for m in makers)
    )
    is_changed = reorders or update.op != store.value.op
    reordered = (*program.reordered, name) if is_changed else program.reordered
    return replace(program, reordered=reordered), (names[0], names[1], names[2])


def extract_factor(program: Program, name: str, loops: Sequence[str]) -> tuple[Program, str]:
    """The factor that moves along just these loops becomes a stage, with a dimension for each."""
    placed = find_stage(program, name)
    stage, sizes = require_plain(placed), extents_of(placed.stage)
    axes = [find_loop(program, loop).loop.variables[0] for loop in loops]
    sides = (
        side for side in factors(stage) or () if sorted(side.variables & {*sizes}) == sorted(axes)
    )
    if not axes or (factor := next(sides, None)) is None:
        raise ScheduleError("it does not fold a product with a factor that moves along just those")
    kept = [sizes[axis] for axis in axes]
    if any((size.value or 0) < 1 and size not in kept for size in sizes.values()):
        raise ScheduleError("another of its loops may be empty, and the factor then goes unused")
    groups = [Group(f"d{n}", {axis: sizes[axis]}) for n, axis in enumerate(axes)]
    maker = Maker(stage, fresh_name(program, f"{name}_factor"), groups, [], factor.type)
    stored = {factor: load(maker.buffer.name, map(index, axes), factor.type)}
    stores = tuple(replace(each, value=substituted(each.value, stored)) for each in stage.stores)
    nest = perfect_nest(replace(stage, stores=stores), [loop.label for loop in placed.loops])
    nodes = [*maker.nodes(maker.moved(factor), stage.serial - 1), nest]
    program = replaced(program, placed.root, {placed.root: nodes})
    return with_buffers(program, [maker.buffer]), maker.buffer.name


def _groups(
    program: Program, stage: Stage, sizes: Mapping[str, Affine], named: Mapping[str, Sequence[str]]
) -> list[Group]:
    axes = {
        label: [find_loop(program, name).loop.variables[0] for name in names]
        for label, names in named.items()
    }
    spatial = [*axes["i"], *axes["j"]]
    if not (axes["i"] and axes["j"]) or len({*spatial} & {*stage.spatial}) < len(spatial):
        raise ScheduleError(f"the rows and the columns must be different loops over {stage.name}")
    if sorted(axes["k"]) != sorted(stage.reduction):
        raise ScheduleError(f"the terms must be each of the reduction loops of {stage.name}, once")
    for names, group in zip(named.values(), axes.values()):
        for name, axis in zip(names[1:], group[1:]):
            if (sizes[axis].value or 0) < 1:
                raise ScheduleError(
                    f"{name} is not first in its list, so its extent must be constant"
                )
    return [Group(label, {axis: sizes[axis] for axis in group}) for label, group in axes.items()]
