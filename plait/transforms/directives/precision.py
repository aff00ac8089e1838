"""accumulate_in: keeps a reduction's running value in a wider type, and narrows it once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from plait.dialects.scalars import bit_width, is_float
from plait.nest.affine import Affine
from plait.nest.expr import Expr, index, load
from plait.nest.folding import apply, rewrite
from plait.nest.reductions import combiners
from plait.nest.tree import Alloc, Buffer, Case, Node, Program, Stage, Store, perfect_nest, swapped
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_stage, fresh_name, replaced, with_buffers

_TYPES = {
    f"{long}{n}": f"{long[0]}{n}"
    for long, widths in (("float", (32, 64)), ("int", range(2, 65)))
    for n in widths
}


def accumulate_in(program: Program, name: str, dtype: str) -> tuple[Program, None]:
    placed, wide = find_stage(program, name), _TYPES.get(dtype, dtype)
    stage = placed.stage
    if len(stage.stores) != 1 or combiners(stage) is None:
        raise ScheduleError(f"{name} is not a plain sum, product, minimum or maximum")
    [store] = stage.stores
    buffer = program.buffers[store.buffer]
    narrow = buffer.element
    if (
        wide not in _TYPES.values()
        or is_float(wide) != is_float(narrow)
        or bit_width(wide) <= bit_width(narrow)
    ):
        raise ScheduleError(f"it must be a wider type of the same kind as {narrow}")
    if is_float(narrow):
        program.require_relaxed(f"it changes how the terms of {name} are rounded")
    if (
        isinstance(placed.root, Case)
        or buffer.caches
        or any(b.caches == buffer.name for b in program.buffers.values())
    ):
        raise ScheduleError(f"{name} is cached or specialized; choose its type before that")

    unsigned = store.value.op in ("arith.maxui", "arith.minui")
    extend = "arith.extf" if is_float(narrow) else "arith.extui" if unsigned else "arith.extsi"
    truncate = "arith.truncf" if is_float(narrow) else "arith.trunci"
    # A result keeps its type, so its running values get a buffer of their own.
    is_result = buffer.role == "result"
    total = (
        Buffer(fresh_name(program, f"{name}_wide"), wide, buffer.shape)
        if is_result
        else replace(buffer, element=wide)
    )

    def narrowed(indices: Sequence[Expr]) -> Expr:
        return apply(truncate, [load(total.name, indices, wide)], narrow)

    running = load(buffer.name, store.indices, narrow)
    operands = [
        load(total.name, store.indices, wide) if arg is running else apply(extend, [arg], wide)
        for arg in store.value.args
    ]
    update = Store(total.name, store.indices, apply(store.value.op, operands, wide))
    init = tuple(apply(extend, [value], wide) for value in stage.init or ())
    changes: dict[Node, list[Node]] = {stage: [replace(stage, stores=(update,), init=init)]}
    if is_result:
        [nest] = swapped((placed.root,), changes)
        if any(buffer.name in other.reads for other in nest.stages):
            raise ScheduleError(f"{name} is a result that is read inside its own nest")
        cast = _cast_stage(fresh_name(program, f"{name}_narrow"), stage, buffer, narrowed)
        program = replaced(program, placed.root, {placed.root: (Alloc(total.name), nest, cast)})
    else:
        for reader in program.stages:
            if buffer.name in reader.reads and reader is not stage:
                loads = {buffer.name: narrowed}
                changes[reader] = [reader.rewritten(partial(rewrite, loads=loads))]
        program = replace(program, body=swapped(program.body, changes))
    reordered = (*program.reordered, name) if is_float(narrow) else program.reordered
    return replace(with_buffers(program, [total]), reordered=reordered), None


def _cast_stage(
    name: str, after: Stage, result: Buffer, value: Callable[[Sequence[Expr]], Expr]
) -> Node:
    labels = [axis.removeprefix(f"{after.name}.") for axis in after.spatial]
    axes = tuple(f"{name}.{label}" for label in labels)
    indices, binding = tuple(map(index, axes)), tuple(map(Affine.of, axes))
    domain = tuple(c.substitute(dict(zip(after.spatial, binding))) for c in after.domain)
    stores = (Store(result.name, indices, value(indices)),)
    stage = Stage(
        name, after.serial + 1, axes, domain, binding, stores, location=after.location, pure=True
    )
    return perfect_nest(stage, labels)
