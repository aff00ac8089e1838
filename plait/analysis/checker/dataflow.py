"""Every read of a computed tensor or a cache finds its element there, finished and current."""

from __future__ import annotations

from collections.abc import Sequence

from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.statements import (
    Statement,
    View,
    common_depth,
    earlier,
    element_text,
    equal,
    precedes,
)
from plait.analysis.isl import find
from plait.nest.affine import Affine, between
from plait.nest.tree import Access


def check_scopes(context: Context, statement: Statement) -> None:
    stage = statement.stage
    for buffer in sorted((stage.reads | stage.writes) - statement.allocations.keys()):
        if context.program.buffers[buffer].role == "temporary":
            example = f"{stage.name} uses it outside the loop that holds it"
            raise Illegal(f"{buffer} would not exist for all its users", stage, example)


def check_lifetime(context: Context, writer: Statement) -> None:
    """A tensor that is computed inside the source's loops has new values in each trip, so neither
    it nor a cache of it may outlive one. The other rules take each element for one value."""
    stage, moving = writer.stage, writer.stage.context_variables
    depth = max((n + 1 for n, own in enumerate(writer.levels) if own.variable in moving), default=0)
    roots = set(map(context.root, stage.writes))
    for buffer in (name for name in context.buffers if depth and context.root(name) in roots):
        if any(user.scope(buffer) < depth for user in context.users([buffer])):
            loop = writer.levels[depth - 1].loop
            example = (
                f"{stage.name} has new values in each trip of {loop.name if loop else 'a loop'}"
            )
            raise Illegal(f"{buffer} would outlive its values", stage, example)


def check_tensor(context: Context, buffer: str) -> None:
    """For a buffer that one pure stage defines, with the write caches that stand in for it."""
    aliases = [name for name in context.buffers if context.logical(name) == buffer]
    for users in context.by_allocation(buffer, aliases):
        writers = [s for s in users if s.stage.pure and s.accesses(aliases, is_write=True)]
        updates = [writer for writer in writers if writer.stage.role == "update"]
        starts = [writer for writer in writers if writer not in updates]
        for reader in users if writers else ():
            if reader in updates or (reader.stage.is_copy and not reader.stage.pure):
                continue
            if context.place(writers[-1])[0] < context.place(reader)[0]:
                continue  # What outlives its nest is complete, by the rule on points.
            for access in reader.accesses(aliases, is_write=False):
                check_written(context, reader, access, starts, aliases, reader.scope(buffer))
                for update in updates:
                    _check_finished(context, reader, access, update, aliases)


def wanted(
    context: Context, reader: Statement, access: Access
) -> tuple[list[Affine], list[Affine]]:
    """The element that an access touches, and the constraints on it. A gather may touch any."""
    shape = context.program.buffers[access.buffer].shape
    element = [i or Affine.of(f"@{n}") for n, i in enumerate(reader.view.element(access))]
    inside = [c for index, size in zip(element, shape) for c in between(0, index, size)]
    return element, [*reader.view.where(access), *inside]


def check_written(
    context: Context,
    reader: Statement,
    access: Access,
    writers: Sequence[Statement],
    buffers: Sequence[str],
    scope: int,
) -> None:
    element, where = wanted(context, reader, access)
    ways = []
    for writer in writers:
        if (shared := writer.vouches_from(reader, scope)) is not None:
            write = writer.accesses(buffers, is_write=True)[0]
            in_text = context.place(writer) < context.place(reader)
            for view, order in earlier(reader, writer, shared, in_text):
                ways.append([*view.constraints, *order, *equal(element, view.element(write))])
    # The first way nearly always settles it, and is far cheaper to ask about alone.
    if find(where, *ways[:1]) is not None and (point := find(where, *ways)) is not None:
        missing = element_text(access.buffer, element, point)
        raise Illegal(
            f"{reader.stage.name} would read {access.buffer} before it is computed",
            reader.stage,
            f"at {reader.view.describe(point)} this reads {missing}, which is not there yet",
        )


def _check_finished(
    context: Context, reader: Statement, access: Access, update: Statement, buffers: Sequence[str]
) -> None:
    init = context.initialisation(update)
    assert init is not None
    element, where = wanted(context, reader, access)
    depth, shared = common_depth(init, update), common_depth(reader, update)
    if shared < depth or context.place(reader) < context.place(init):
        return
    write = update.accesses(buffers, is_write=True)[0]
    later = [(update.other(shared), [])] if context.place(reader) < context.place(update) else []
    for level in range(depth, shared):
        view = update.other(level)
        later.append((view, [view.variables[level] - reader.view.variables[level] - 1]))
    for view, order in later:
        point = find([*where, *view.constraints, *order, *equal(element, view.element(write))])
        if point is not None:
            raise Illegal(
                f"{reader.stage.name} would read {update.stage.name} before its last term",
                reader.stage,
                f"at {reader.view.describe(point)} this reads "
                f"{element_text(access.buffer, element, point)}, "
                f"which is still to be updated at {view.describe(point)}",
            )


def check_folds(context: Context, buffer: str) -> None:
    """The last write to the cell that a read looks in is a write of the element that it wants."""
    for users in context.by_allocation(buffer):
        if buffer not in users[0].allocations or not users[0].allocations[buffer][0].folds:
            continue
        writes = [(user, a) for user in users for a in user.accesses([buffer], is_write=True)]
        for reader in users:
            for access in reader.accesses([buffer], is_write=False):
                for intruder, write in writes:
                    _check_kept(context, reader, access, intruder, write, writes)


def _check_kept(
    context: Context,
    reader: Statement,
    access: Access,
    intruder: Statement,
    write: Access,
    writes: Sequence[tuple[Statement, Access]],
) -> None:
    buffer, scope = access.buffer, reader.scope(access.buffer)
    element, where = wanted(context, reader, access)
    in_text = context.place(intruder) < context.place(reader)
    for view, order in earlier(reader, intruder, scope, in_text):
        other = [i or Affine.of(f"@'{n}") for n, i in enumerate(view.element(write))]
        clash = [*where, *view.constraints, *order, *reader.same_cell(buffer, element, other)]
        repairs = [
            [*again.constraints, *equal(element, again.element(store)), *after, *before]
            for writer, store in writes
            if (shared := writer.vouches_from(reader, scope)) is not None
            and None not in store.indices
            for again in [writer.other(shared, "''")]
            for after in _orders(context, intruder, view, writer, again, scope)
            for before in _orders(context, writer, again, reader, reader.view, scope)
        ]
        for different in (*precedes(element, other), *precedes(other, element)):
            if find([*clash, *different]) is None:
                continue
            if (point := find([*clash, *different], *repairs)) is not None:
                raise Illegal(
                    f"the fold of {buffer} would be too small",
                    reader.stage,
                    f"at {reader.view.describe(point)} this reads "
                    f"{element_text(buffer, element, point)}, whose cell has been taken by "
                    f"{element_text(buffer, other, point)}, written at {view.describe(point)}",
                )


def _orders(
    context: Context, a: Statement, first: View, b: Statement, second: View, scope: int
) -> list[list[Affine]]:
    """Each way in which a point of `a` can run before a point of `b`."""
    counting = [n for n in range(scope, common_depth(a, b)) if a.levels[n].counts]
    times = [[view.variables[n] for n in counting] for view in (first, second)]
    in_text = context.place(a) < context.place(b)
    return [*precedes(*times), *[equal(*times)] * in_text]
