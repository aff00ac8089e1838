"""Every read of a computed tensor or a cache finds its element there, finished and current."""

from __future__ import annotations

from collections.abc import Sequence

from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.statements import (
    Statement,
    common_depth,
    earlier,
    element_text,
    equal,
)
from plait.analysis.isl import find
from plait.nest.affine import Affine, between
from plait.nest.tree import Access


def check_scopes(context: Context, statement: Statement) -> None:
    stage = statement.stage
    for buffer in sorted(stage.reads | stage.writes):
        held = buffer in statement.allocations or buffer in context.top_allocations
        if context.program.buffers[buffer].role == "temporary" and not held:
            example = f"{stage.name} uses it outside the loop that holds it"
            raise Illegal(f"{buffer} would not exist for all its users", stage, example)


def check_tensor(context: Context, buffer: str) -> None:
    """For a buffer that one pure stage defines, with the write caches that stand in for it."""
    aliases = [name for name in context.buffers if context.logical(name) == buffer]
    users = context.users(aliases)
    writers = [s for s in users if s.stage.pure and s.accesses(aliases, is_write=True)]
    if not writers:
        return
    first, last = writers[0], writers[-1]
    for reader in users:
        if reader is last or (reader.stage.role.startswith("copy") and not reader.stage.pure):
            continue
        if context.place(last)[0] < context.place(reader)[0]:
            continue  # What outlives its nest is complete, by the rule on points.
        for access in reader.accesses(aliases, is_write=False):
            _check_written(context, reader, access, first, aliases, reader.scope(buffer))
            if last is not first:
                _check_finished(context, reader, access, first, last, aliases)


def _wanted(
    context: Context, reader: Statement, access: Access
) -> tuple[list[Affine], list[Affine]]:
    """The element that an access touches, and the constraints on it. A gather may touch any."""
    shape = context.program.buffers[access.buffer].shape
    element = [i or Affine.of(f"@{n}") for n, i in enumerate(reader.view.element(access))]
    inside = [c for index, size in zip(element, shape) for c in between(0, index, size)]
    return element, [*reader.view.where(access), *inside]


def _check_written(
    context: Context,
    reader: Statement,
    access: Access,
    writer: Statement,
    buffers: Sequence[str],
    scope: int,
) -> None:
    element, where = _wanted(context, reader, access)
    write = writer.accesses(buffers, is_write=True)[0]
    in_text = context.place(writer) < context.place(reader)
    ways = [
        [*view.constraints, *order, *equal(element, view.element(write))]
        for view, order in earlier(reader, writer, scope, in_text)
    ]
    # The first way nearly always settles it, and is far cheaper to ask about alone.
    if find(where, *ways[:1]) is not None and (point := find(where, *ways)) is not None:
        wanted = element_text(access.buffer, element, point)
        raise Illegal(
            f"{reader.stage.name} would read {access.buffer} before it is computed",
            reader.stage,
            f"at {reader.view.describe(point)} this reads {wanted}, which is not there yet",
        )


def _check_finished(
    context: Context,
    reader: Statement,
    access: Access,
    init: Statement,
    update: Statement,
    buffers: Sequence[str],
) -> None:
    element, where = _wanted(context, reader, access)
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


def check_cache(context: Context, cache: str) -> None:
    """While a cache lives it is the only home of its elements, and all of it goes back."""
    source, users = context.program.buffers[cache].caches or "", context.users([cache])
    fill, scope = users[0], users[0].scope(cache)
    writes_back = cache in context.write_caches
    if writes_back:
        out = users[-1]
        for user in users[1:]:
            for access in user.accesses([cache]):
                _check_written(context, user, access, fill, [cache], scope)
        back = out.other(scope)
        for user in users[:-1]:
            for access in user.accesses([cache], is_write=True):
                element, where = _wanted(context, user, access)
                saved = equal(element, back.element(out.accesses([cache])[0]))
                if (point := find(where, [*back.constraints, *saved])) is not None:
                    example = f"{element_text(source, element, point)} would stay in {cache}"
                    raise Illegal(f"a write to {source} would be lost", user.stage, example)
    held = fill.accesses([cache], is_write=True)[0]
    family = [name for name in context.buffers if context.root(name) == context.root(cache)]
    outer = [name for name in family if not _descends(context, name, cache)]
    for other in context.users(outer):
        if other.stage.name == (users[-1] if writes_back else fill).stage.name:
            continue
        if not _meanwhile(context, other, fill, users[-1], scope):
            continue
        view = other.other(scope)
        for access in other.accesses(outer, None if writes_back else True):
            if access.is_write and other.stage.role == "copy_in":
                continue
            same = equal(fill.view.element(held), view.element(access))
            if (point := find([*fill.view.constraints, *view.where(access), *same])) is not None:
                raise Illegal(
                    f"{cache} and {source} would disagree",
                    other.stage,
                    f"at {view.describe(point)} this {'writes' if access.is_write else 'reads'} "
                    f"{element_text(source, view.element(access), point)} while {cache} holds it",
                )


def _descends(context: Context, buffer: str | None, ancestor: str) -> bool:
    while buffer and buffer != ancestor:
        buffer = context.program.buffers[buffer].caches
    return buffer == ancestor


def _meanwhile(
    context: Context, other: Statement, first: Statement, last: Statement, scope: int
) -> bool:
    """Whether `other` can run between two statements, in one iteration of `scope` levels."""
    between_them = context.place(first) < context.place(other) <= context.place(last)
    return between_them or max(common_depth(other, first), common_depth(other, last)) > scope
