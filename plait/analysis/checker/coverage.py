"""Each statement runs the points that it should, and a reduction takes each term once, in order."""

from __future__ import annotations

from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.statements import (
    Statement,
    common_depth,
    earlier,
    element_text,
    equal,
    precedes,
    value_at,
)
from plait.analysis.isl import find
from plait.nest.affine import Affine, between, negation
from plait.nest.reductions import combiners, has_floats
from plait.nest.tree import variables_of


def check_points(context: Context, statement: Statement) -> None:
    stage, view = statement.stage, statement.view
    _check_variables(statement)
    domain = [constraint.substitute(view.axes) for constraint in stage.domain + stage.terms]
    if (point := find(view.constraints, domain)) is not None:
        example = f"it would run at {view.describe(point)}"
        raise Illegal(f"{stage.name} would leave its domain", stage, example)
    _check_storage(context, statement)
    if stage.role == "update":
        _check_terms(context, statement)
    elif not (stage.pure or stage.is_copy):
        _check_complete(statement)
        for other, order in earlier(statement, statement, 0, False):
            same = equal(view.axes.values(), other.axes.values())
            if (point := find([*view.constraints, *other.constraints, *order, *same])) is not None:
                example = f"it would run twice at {view.describe(point)}"
                raise Illegal(f"{stage.name} would repeat a point", stage, example)
    elif stage.pure and any(context.outlives(statement, buffer) for buffer in stage.writes):
        _check_complete(statement)


def _check_variables(statement: Statement) -> None:
    """The other rules would take the variable of a loop that is not around it for any number."""
    stage, around = statement.stage, {level.variable for level in statement.levels}
    used = variables_of((*stage.binding, *statement.view.constraints))
    if any(not variable.startswith("%") for variable in used - around):
        example = "that loop's trips pick its points"
        raise Illegal(f"{stage.name} would leave one of its own loops", stage, example)


def _check_complete(statement: Statement) -> None:
    stage, view = statement.stage, statement.view
    wanted = {name: Affine.of(f"@{name}") for name in stage.axes}
    domain = [constraint.substitute(wanted) for constraint in stage.domain]
    counters = [level for level in statement.levels if level.counts and level.loop is None]
    domain += [wanted[level.variable] for level in counters if level.variable in wanted]
    point = find(domain, [*view.constraints, *equal(wanted.values(), view.axes.values())])
    if point is not None:
        values = ", ".join(str(value_at(axis, point)) for axis in wanted.values())
        raise Illegal(f"{stage.name} would skip a point", stage, f"it would not run at ({values})")


def _check_storage(context: Context, statement: Statement) -> None:
    """Accesses are inside their buffers already. Those to part of one must be inside that part."""
    view = statement.view
    for access in statement.accesses(statement.allocations):
        alloc, element = statement.allocations[access.buffer][0], view.element(access)
        if alloc.folds and any(element[axis] is None for axis, _ in alloc.folds):
            example = "its index on that axis is not affine"
            raise Illegal(f"{access.buffer} cannot be folded", statement.stage, example)
        if not access.is_write:
            continue  # A read finds a written element, by the rule on dataflow.
        shape = context.program.buffers[access.buffer].shape
        for axis, (origin, extent) in enumerate(zip(alloc.origin or (), alloc.extents or ())):
            if axis in dict(alloc.folds) or (origin, extent) == (Affine(0), shape[axis]):
                continue
            index = element[axis] or Affine.of("@index")
            where = [*view.constraints, *between(0, index, shape[axis])]
            for inside in between(origin, index, origin + extent):
                if (point := find([*where, negation(inside)])) is not None:
                    example = f"it would write {element_text(access.buffer, element, point)}"
                    message = f"the storage of {access.buffer} would be too small"
                    raise Illegal(message, statement.stage, example)


def _check_terms(context: Context, update: Statement) -> None:
    """Between one initialisation of an element and the next, its updates are exactly its terms."""
    stage, view = update.stage, update.view
    if (init := context.initialisation(update)) is None:
        raise Illegal(f"{stage.name} would not be initialised", stage, "it is updated first")
    depth, kept = common_depth(init, update), len(init.stage.axes)
    element, term = list(view.axes.values())[:kept], list(view.axes.values())[kept:]

    start = init.other(depth)
    started = [*start.constraints, *equal(element, start.axes.values())]
    if (point := find(view.constraints, started)) is not None:
        example = f"it would be updated at {view.describe(point)}"
        raise Illegal(f"{stage.name} would not be initialised", stage, example)

    wanted = {**init.view.axes, **{name: Affine.of(f"@{name}") for name in stage.reduction}}
    terms = [*init.view.constraints, *(c.substitute(wanted) for c in stage.terms)]
    taken = update.other(depth)
    point = find(terms, [*taken.constraints, *equal(wanted.values(), taken.axes.values())])
    if point is not None:
        example = f"the element at {init.view.describe(point)} would lack one"
        raise Illegal(f"{stage.name} would skip a term", stage, example)

    for other, order in earlier(update, update, depth, False):
        axes = list(other.axes.values())
        pair = [*view.constraints, *other.constraints, *order, *equal(element, axes[:kept])]
        if find(pair) is None:
            continue
        if (point := find([*pair, *equal(term, axes[kept:])])) is not None:
            example = f"it would take the term at {view.describe(point)} twice"
            raise Illegal(f"{stage.name} would repeat a term", stage, example)
        for swapped in precedes(term, axes[kept:]):
            if (point := find([*pair, *swapped])) is not None:
                first, second = other.describe(point), view.describe(point)
                allow_regrouping(context, update, f"{first} would come before {second}")


def allow_regrouping(context: Context, update: Statement, example: str) -> None:
    """Accept that a reduction takes its terms in another order, or refuse."""
    stage = update.stage
    message = f"the terms of {stage.name} would change their order"
    if combiners(stage) is None:
        raise Illegal(message, stage, example, "its result depends on that order")
    if has_floats(stage):
        if context.program.numerics != "relaxed":
            advice = 'that changes float rounding, which numerics="relaxed" allows'
            raise Illegal(message, stage, example, advice)
        context.reordered.append(stage.name)
