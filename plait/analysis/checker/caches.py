"""While a cache lives it is the only home of its elements, and all that is written goes back."""

from __future__ import annotations

from collections.abc import Sequence

from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.dataflow import check_written, wanted
from plait.analysis.checker.statements import Statement, common_depth, element_text, equal
from plait.analysis.isl import find


def check_cache(context: Context, cache: str) -> None:
    for users in context.by_allocation(cache):
        fills = [user for user in users if cache in user.stage.writes]
        if cache in context.write_caches:
            fills = fills[:1]
            _check_written_back(context, cache, users)
        for fill in fills:
            _check_left_alone(context, cache, fill, users)


def _check_written_back(context: Context, cache: str, users: Sequence[Statement]) -> None:
    fill, out, scope = users[0], users[-1], users[0].scope(cache)
    if cache not in fill.stage.writes:
        message = f"{fill.stage.name} would read {cache} before it is computed"
        raise Illegal(message, fill.stage, "it is the first to use that cache")
    for user in users[1:]:
        for access in user.accesses([cache]):
            check_written(context, user, access, [fill], [cache], scope)
    back = out.other(scope)
    for user in users[:-1]:
        for access in user.accesses([cache], is_write=True):
            element, where = wanted(context, user, access)
            saved = equal(element, back.element(out.accesses([cache])[0]))
            if (point := find(where, [*back.constraints, *saved])) is not None:
                source = context.program.buffers[cache].caches or ""
                example = f"{element_text(source, element, point)} would stay in {cache}"
                raise Illegal(f"a write to {source} would be lost", user.stage, example)


def _check_left_alone(
    context: Context, cache: str, fill: Statement, users: Sequence[Statement]
) -> None:
    """Nothing else writes the elements meanwhile, or reads those that the cache has changed."""
    source, scope = context.program.buffers[cache].caches or "", fill.scope(cache)
    writes_back = cache in context.write_caches
    if not writes_back and not context.is_updated(context.root(cache)):
        return  # An element of a tensor has one value, however often it is computed.
    family = [name for name in context.buffers if context.root(name) == context.root(cache)]
    outer = [name for name in family if not _descends(context, name, cache)]
    held, own = fill.accesses([cache], is_write=True)[0], users[-1] if writes_back else fill
    for other in context.users(outer):
        if other.stage.name == own.stage.name or not _meanwhile(context, other, users, scope):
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


def _meanwhile(context: Context, other: Statement, users: Sequence[Statement], scope: int) -> bool:
    """Whether `other` can run between two of the users, in one iteration of `scope` levels."""
    first, last = users[0], users[-1]
    between_them = context.place(first) < context.place(other) <= context.place(last)
    return between_them or max(common_depth(other, first), common_depth(other, last)) > scope
