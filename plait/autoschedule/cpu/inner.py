"""Schedules the innermost loops of one stage, so that its vectors are loaded whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil, inf, prod

from plait.autoschedule.cpu.turning import STRIP, joined_runs, strip_of, transpose, turning_axis
from plait.autoschedule.cpu.windows import (
    WINDOW,
    has_few_uneven_steps,
    is_box_window,
    is_padded_along,
    is_window,
    jammed,
    sharing_axes,
    sharing_indices,
    unroll_terms,
)
from plait.autoschedule.cpu.writer import LONG_BODY, CpuWriter
from plait.autoschedule.survey import Survey, elements, rounded_up, sole_dimension
from plait.nest.affine import Affine
from plait.nest.reductions import combiners
from plait.nest.tree import Access
from plait.support.diagnostics import note
from plait.targets.cpu import PAGE_BYTES

_REREADS = 256
"""Reads of each element at which copying a table, one element at a time, costs next to nothing."""

_LONG_CHAIN = range(16, LONG_BODY + 1)
"""Operations for each element, from those of one math function."""

_LONG_SUM = 256
"""From this many terms, a float reduction that is kept in order is worth a remark."""


def _penalty(survey: Survey, accesses: Sequence[Access], axis: str, lanes: int) -> float:
    """Roughly the instructions that it takes to move one vector of each access along an axis."""
    steps = (_step(survey, access, axis, lanes) for access in accesses)
    gathered = min(lanes, 1 << ((survey.static[axis] or lanes) - 1).bit_length())
    return sum(step if step <= 1 else 2 * step if step <= 4 else gathered for step in steps)


def _step(survey: Survey, access: Access, axis: str, lanes: int) -> float:
    """The stride. Where one vector takes an axis that is divided, as in an adaptive pool, each
    lane's cell is a constant, and a shuffle picks them as it would for a whole stride."""
    stride, extent = survey.stride(access, axis), survey.static[axis]
    if stride < inf or None in access.indices or not extent or not 1 < extent <= lanes:
        return stride
    offset = survey.offset(access)
    span = (
        offset.substitute({axis: Affine(extent - 1)}) - offset.substitute({axis: Affine(0)})
    ).value
    return stride if span is None else max(ceil(abs(span) / (extent - 1)), 1)


def _filled(extent: int, lanes: int) -> float:
    """The share of lanes that are on."""
    return extent / rounded_up(extent, lanes)


def _open_axes(survey: Survey, loops: Mapping[str, str], extents: Mapping[str, int]) -> list[str]:
    """The spatial axes that the lanes could take, in the order of the result's storage."""
    return [axis for axis in survey.spatial if axis in loops and extents[axis] > 1]


def _contiguous(
    write: CpuWriter, survey: Survey, axis: str, axes: Sequence[str], extents: Mapping[str, int]
) -> list[str]:
    """The axis, after those that continue it in memory, if its rows alone leave lanes idle."""
    joined, length = [axis], extents[axis]
    accesses = survey.stage.accesses
    for outer in reversed(axes[: axes.index(axis)]):
        is_whole = survey.static[joined[0]] == extents[joined[0]]
        if (
            not is_whole
            or _filled(length, write.lanes) > 0.9
            or any(a.conditions for a in accesses)
        ):
            break
        if any(survey.stride(a, outer) != survey.stride(a, axis) * length for a in accesses):
            break
        if not all(survey.is_whole(a) and survey.stride(a, axis) <= 1 for a in accesses):
            break
        joined, length = [outer, *joined], length * extents[outer]
    return joined


def _repackable(survey: Survey, access: Access) -> bool:
    """Whether a load is of a small table that is read often enough to copy it first."""
    buffer = survey.program.buffers[access.buffer]
    is_input = buffer.role in ("argument", "constant") and None not in access.indices
    return (
        is_input
        and all(n.value for n in buffer.shape)
        and elements(buffer.shape) * _REREADS <= survey.points()
    )


def _repack(write: CpuWriter, survey: Survey, axis: str) -> None:
    """Copy the small tables that the lanes would stride through, with that dimension last."""
    strided = {
        a.buffer: a for a in survey.loads if survey.stride(a, axis) > 1 and _repackable(survey, a)
    }
    for name, access in strided.items():
        if (dimension := sole_dimension(access, axis)) is not None:
            write.put_last(write("cache_read", name, survey.stage.name), dimension)


def vectorize_map(
    write: CpuWriter, survey: Survey, loops: Mapping[str, str], extents: Mapping[str, int]
) -> None:
    """For a stage with no reduction. `loops` and `extents` give each axis as it now stands."""
    stage = survey.stage
    axes = _open_axes(survey, loops, extents)
    if not axes:
        return

    def turning_axes(axis: str) -> list[str]:
        single = turning_axis(survey, axis, axes, extents)
        return joined_runs(survey, axis, axes, extents) or ([single] if single else [])

    def price(axis: str) -> float:
        moving = _penalty(survey, survey.loads, axis, write.lanes)
        if turning_axes(axis):
            moving = min(moving, 4 * len(survey.loads))
        moving += 2 * _penalty(survey, survey.stores, axis, write.lanes)
        return (moving + survey.cost + 1) / _filled(extents[axis], write.lanes)

    axis = write.cheapest(stage, "lanes", axes, price)
    write.order(stage.name, [loops[each] for each in axes])
    others = [each for each in axes if each != axis]
    if turning := turning_axes(axis):
        transpose(write, survey, loops, extents, axis, turning)
        return
    sharing = sharing_axes(survey, others)
    if shared := write.axis_of_rows(stage.name, sharing) or sharing_indices(survey, axis, others):
        rows = jammed(write, stage, shared, sharing, loops, extents)
        write.order(stage.name, [loops[axis], *rows])
        write("vectorize", loops[axis])
        for loop in rows:
            write("unroll", loop)
    else:
        run = _contiguous(write, survey, axis, axes, extents)
        write.order(stage.name, [loops[each] for each in run])
        lanes = write.joined([loops[each] for each in run])
        if _waits_on_itself(write, survey, run, extents):
            widths = write.lanes, 2 * write.lanes
            width = write.choose(stage, "vector width", write.several_vectors, widths, True)
            lanes = write("split", lanes, width)[1]
        write("vectorize", lanes)
        if write.spills(lanes, survey.cost):
            write("split", lanes, write.several_vectors)


def _waits_on_itself(
    write: CpuWriter, survey: Survey, run: Sequence[str], extents: Mapping[str, int]
) -> bool:
    """Whether a map is a long chain of arithmetic on long, plain rows. A core looks too few
    instructions ahead to overlap one vector's chain with the next ones'."""
    return (
        write.target.has_fma
        and survey.cost in _LONG_CHAIN
        and all(map(survey.static.get, run))
        and prod(extents[axis] for axis in run) >= 4 * write.several_vectors
        and all(survey.stride(a, run[-1]) <= 1 and not a.conditions for a in survey.stage.accesses)
    )


def runs_down_columns(survey: Survey, axis: str) -> bool:
    """Whether a reduction's terms are far-apart rows of a large buffer, with this axis along them.
    Memory is fast only along a row, so such a stage should take a long piece of each."""
    terms = survey.long(survey.stage.reduction)
    return survey.points(terms) > WINDOW and any(
        survey.stride(access, axis) == 1
        and survey.stride(access, terms[-1]) * survey.bytes_each(access) >= PAGE_BYTES // 2
        for access in survey.loads
    )


def share_of_row(write: CpuWriter, extent: int, element_bytes: int) -> int:
    """A piece of about a page, such that each core gets as many."""
    cores = write.target.cores
    return -(-extent // (cores * max(extent * element_bytes // (PAGE_BYTES * cores), 1)))


def folding_axis(write: CpuWriter, survey: Survey) -> str | None:
    """The reduction axis whose terms the lanes should share, if that is allowed and best."""
    return _best_term_axis(write, survey) if survey.may_regroup else None


def _last_terms(write: CpuWriter, survey: Survey) -> list[str]:
    """The last axes of a reduction, which it takes as one: the plane of a global pool, say."""
    stage = survey.stage
    terms = survey.long(stage.reduction)
    is_box = all(len(c.variables) == 1 for c in stage.terms) and all(map(survey.static.get, terms))
    if terms[-1:] != [stage.reduction[-1]] or not is_box or is_window(survey):
        return [stage.reduction[-1]]
    return _contiguous(write, survey, terms[-1], stage.reduction, survey.extents)


def _best_term_axis(write: CpuWriter, survey: Survey) -> str | None:
    stage, lanes = survey.stage, write.lanes
    terms = survey.long(stage.reduction)
    if not terms:
        return None
    extents = survey.extents | {stage.reduction[-1]: survey.points(_last_terms(write, survey))}

    def price(axis: str) -> float:
        each = _penalty(survey, survey.loads, axis, lanes) + survey.cost + 1
        joining = 12 * lanes / extents[axis] if axis in terms else 0
        return each / _filled(extents[axis], lanes) + joining

    best = min([*survey.long(stage.spatial), *terms], key=price)
    return best if best in terms else None


def _remark_on_order(write: CpuWriter, survey: Survey) -> None:
    """For a reduction whose terms the lanes do not share, if too few results can fill them."""
    stage = survey.stage
    results = survey.points(stage.spatial)
    if results >= write.lanes or not (axis := _best_term_axis(write, survey)):
        return
    finding = f"not vectorized along {axis}"
    if not combiners(stage):
        write.remark([stage], f"{finding}: its result depends on the order of its terms")
    elif results == 1 or survey.points(stage.reduction) >= _LONG_SUM:
        reason = "strict numerics keep a float reduction in order, so each term waits for the last"
        advice = note('--numerics relaxed, or numerics="relaxed", lets the lanes share the terms')
        write.remark([stage], f"{finding}: {reason}", [advice])


def vectorize_reduction(
    write: CpuWriter, survey: Survey, loops: Mapping[str, str], extents: Mapping[str, int]
) -> None:
    stage = survey.stage
    terms, run = [loops[axis] for axis in stage.reduction], _last_terms(write, survey)
    if (axis := folding_axis(write, survey)) and write.whether(stage, "lanes on terms", True, True):
        joined = [loops[each] for each in (run if axis in run else [axis])]
        write.order(stage.name, joined)
        write("vectorize", write.joined(joined))
        return
    _remark_on_order(write, survey)
    axes = _open_axes(survey, loops, extents)
    if not axes:
        return

    def price(axis: str) -> float:
        storing = _penalty(survey, stage.accesses[:1], axis, write.lanes)
        total = _terms_price(write, survey, axis) + 2 * storing
        return total / _filled(extents[axis], write.lanes)

    axis = write.cheapest(stage, "lanes", axes, price)
    _repack(write, survey, axis)
    survey = write.survey(stage.name)
    write.order(stage.name, [*(loops[each] for each in axes), *terms])
    if runs_down_columns(survey, axis) and extents[axis] > 4 * write.lanes:
        terms[-1], rows = write("split", terms[-1], STRIP)
        write.order(stage.name, [*terms, loops[axis], rows])
        write("vectorize", loops[axis])
        write("unroll", rows)
        return
    turning = turning_axis(survey, axis, stage.reduction[-1:], survey.extents)
    unrolls = is_window(survey)
    # A long reduction takes several vectors at once, or each term would wait for the last.
    width = write.lanes if turning or unrolls else write.several_vectors
    widths = (n for n in (write.lanes // 2, write.lanes, 2 * write.lanes, 4 * write.lanes) if n > 1)
    width = write.choose(stage, "vector width", width, widths, True)
    strips, lanes = None, loops[axis]
    if extents[axis] > width or survey.static[axis] is None:
        strips, lanes = write("split", lanes, width)
    others = [each for each in axes if each != axis and is_box_window(survey) and not turning]
    sharing = sharing_axes(survey, others)
    rows = jammed(write, stage, write.axis_of_rows(stage.name, sharing), sharing, loops, extents)
    unrolled = [loops[term] for term in survey.long(stage.reduction)] if unrolls else []
    if turning and not unrolls:
        last = write.joined(terms[-len(run) :])
        terms[-len(run) :] = write("split", last, strip_of(write, survey.points(run)))
        unrolled = terms[-1:]
    write.order(stage.name, [lanes, *rows, *terms])
    write("cache_write", stage.name, [lanes, *rows][-1])
    write("vectorize", lanes)
    for loop in (*rows, *unrolled):
        write("unroll", loop)
    if strips and unrolls and _peels_edges(write, survey, axis, extents[axis]):
        write("peel", strips, 1, 1)


def _peels_edges(write: CpuWriter, window: Survey, axis: str, extent: int) -> bool:
    """Run apart, the first and last vectors of a padded row get constant masks."""
    return is_padded_along(window, axis, extent) and write.whether(
        window.stage, "peeling the edges", True, True
    )


def _terms_price(write: CpuWriter, survey: Survey, axis: str) -> float:
    """Roughly the instructions for all the terms of one vector of results along an axis."""
    stage = survey.stage
    ragged = any(axis in constraint.variables for constraint in stage.terms)
    large = [access for access in survey.loads if not _repackable(survey, access)]
    moving = _penalty(survey, large, axis, write.lanes) + len(survey.loads) - len(large)
    if turning_axis(survey, axis, stage.reduction[-1:], survey.extents):
        moving = min(moving, 4 * len(survey.loads))
    return (moving + survey.cost + 1) * (1 + ragged) * survey.points(stage.reduction)


def vectorize_with_window(
    write: CpuWriter,
    survey: Survey,
    loops: Mapping[str, str],
    extents: Mapping[str, int],
    window: Survey,
    moved_by: Mapping[str, str],
) -> None:
    """For a stage that takes each result of a small window once, straight from a register.
    `moved_by` has its axis for each of the window's."""
    stage, own = survey.stage, {outer: axis for axis, outer in moved_by.items()}
    axes = _open_axes(survey, loops, extents)
    accesses = [access for access in stage.accesses if access.buffer not in window.stage.writes]

    def price(axis: str) -> float:
        moving = _terms_price(write, window, own[axis])
        moving += _penalty(survey, accesses, axis, write.lanes)
        return (moving + survey.cost) / _filled(extents[axis], write.lanes)

    axis = write.cheapest(stage, "lanes", axes, price)
    others = [own[each] for each in axes if each != axis]
    sharing = [moved_by[each] for each in sharing_axes(window, others)]
    shared = write.axis_of_rows(stage.name, sharing)
    write.order(stage.name, [loops[each] for each in axes])
    rows = jammed(write, stage, shared, sharing, loops, extents)
    write.order(stage.name, [loops[axis], *rows])
    strips, lanes = None, loops[axis]
    if extents[axis] > write.lanes and _peels_edges(write, window, own[axis], extents[axis]):
        strips, lanes = write("split", lanes, write.lanes)
    write("compute_at", window.stage.name, [lanes, *rows][-1])
    _repack(write, window, own[axis])
    for loop in rows:
        write("unroll", loop)
    unroll_terms(write, window, shared and own[shared])
    write("vectorize", lanes)
    if strips:
        write("peel", strips, 1, 1)
    around = [each for each in axes if each != axis][-1:]
    if around and not (rows or strips) and has_few_uneven_steps(window, own[around[0]]):
        write("unroll", loops[around[0]])


def vectorize_stage(
    write: CpuWriter, survey: Survey, loops: Mapping[str, str], extents: Mapping[str, int]
) -> None:
    vectorize = vectorize_reduction if survey.stage.reduction else vectorize_map
    vectorize(write, survey, loops, extents)
