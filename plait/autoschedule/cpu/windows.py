"""Stencils and small windows, where neighbouring points load the same cells.

A few rows are unrolled inside the vector loop, so that they share loads and arithmetic:

for rows in fours:  vectorized for x:  unrolled for row:  out[row, x] = f(in[row - 1 … row + 1, x])
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from plait.autoschedule.survey import SHORT_LOOP, Survey, cost, rounded_up
from plait.autoschedule.writer import Writer
from plait.nest.affine import Affine
from plait.nest.tree import Stage
from plait.targets import CpuTarget
from plait.targets.cpu import LINE_BYTES

JAM = 4
"""How many neighbouring rows are computed together."""

WINDOW = 27
"""A reduction of up to this many terms is unrolled."""

_SMALL_WINDOW = 9
"""The terms of a 3 by 3 window."""

_LONG_PIXEL = 1024
"""The bytes from which a pixel's channels are read as fast as a row."""

_SHORT_PIXEL = 512
"""The fewest bytes of a pixel's channels that are worth a trip."""

_MANY_USES = 64
"""A panel's terms for each operation of a padded copy, from which the copy takes little time."""

_CHEAP_INDEX = 4
"""The operations of a look-up in a table, with a negative index counted from the end."""

_MOST_OPERATIONS = 120
"""Several copies of a larger body would not fit the registers."""


def is_window(survey: Survey) -> bool:
    """Whether it is a reduction that is short enough to unroll."""
    terms = survey.stage.reduction
    is_static = all(survey.static[axis] for axis in terms)
    return bool(terms) and is_static and survey.points(terms) <= WINDOW


def is_box_window(survey: Survey) -> bool:
    """Whether it is one with the same terms at every point."""
    stage = survey.stage
    return is_window(survey) and all(c.variables.isdisjoint(stage.spatial) for c in stage.terms)


def masks_often(padding: Survey, window: Survey, lanes: int) -> bool:
    """Whether the lanes have to run along an argument's padded rows, and many of the window's loads
    would then be masked. A large or strided window's masks cost more, even in longer rows."""
    if not padding.stage.spatial:
        return False
    buffers, last = padding.program.buffers, padding.stage.spatial[-1]
    has_padded_rows = any(
        buffers[access.buffer].role == "argument"
        and padding.stride(access, last) == 1
        and any(last in test.variables for test in access.conditions)
        for access in padding.loads
    )
    columns = (a.indices[-1] for a in window.loads if a.buffer in padding.stage.writes)
    steps = (c.coefficient(axis) for c in columns if c for axis in window.stage.spatial)
    is_plain = window.points(window.stage.reduction) <= _SMALL_WINDOW and max(steps, default=0) <= 1
    return has_padded_rows and padding.extents[last] <= lanes * (4 if is_plain else 32)


def is_padded_in_tasks(padding: Survey, window: Survey, panels: int, target: CpuTarget) -> bool:
    """Whether each task of a convolution makes its own padded copy of a small argument. A window's
    scattered reads are slow to fetch lines that another core has written, if the two share no
    cache. Without masks, the copies cost more than that."""
    program, store = padding.program, padding.stores[0]
    return (
        target.has_masks
        and window.is_static
        and len(window.long(window.stage.reduction)) > 1
        and [s.name for s in program.stages if store.buffer in s.reads] == [window.stage.name]
        and [program.buffers[access.buffer].role for access in padding.loads] == ["argument"]
        and bool(padding.loads[0].conditions)
        and padding.buffer_bytes(store) <= 2 * target.l2_bytes
        and window.points() >= _MANY_USES * panels * padding.work
    )


def sharing_axes(survey: Survey, candidates: Sequence[str]) -> list[str]:
    """Those of these axes along which a point loads some of what the one before it does."""
    if (survey.cost + 1) * survey.points(survey.stage.reduction) > _MOST_OPERATIONS:
        return []
    return [axis for axis in candidates if _overlaps(survey, axis)]


def has_far_rows(survey: Survey, outer: str, inner: str, cache_bytes: int) -> bool:
    """Whether an image with many channels is so wide that a window's rows leave the cache before
    the next row of results reads them again."""
    store = survey.stores[0]
    row, pixel = (survey.stride(store, axis) * survey.bytes_each(store) for axis in (outer, inner))
    return survey.is_static and 8 * row >= cache_bytes and pixel >= _LONG_PIXEL


def channels_at_once(window: Survey, axis: str, target: CpuTarget) -> int | None:
    """How many of its many channels a window with weights takes at once, so that the weights and
    the pixels that the next point reads again stay in L1. An image that comes from memory is
    faster in whole pixels."""
    terms, store = window.long(window.stage.reduction), window.stores[0]
    if not (len(terms) == 2 and is_box_window(window) and window.is_static):
        return None
    spatial = window.long(window.stage.spatial)
    moves = [{each for each in spatial if window.stride(a, each)} for a in window.loads]
    is_inside = any(window.stride(a, axis) == 1 for a, m in zip(window.loads, moves) if len(m) > 1)
    if not (is_inside and {axis} in moves) or window.buffer_bytes(store) > target.l3_bytes:
        return None
    rows, columns = (window.extents[term] for term in terms)
    size, channels = window.bytes_each(store), window.extents[axis]
    held = ((rows + JAM - 1) * columns + rows * columns + JAM) * size * channels
    pieces = min(-(-2 * held // target.l1_bytes), size * channels // _SHORT_PIXEL)
    if held <= target.l1_bytes or pieces < 2:
        return None
    return rounded_up(-(-channels // pieces), LINE_BYTES // size)


def unroll_terms(write: Writer, window: Survey, jammed_axis: str | None) -> None:
    """If several points of an axis are computed together, they share each row's partial result."""
    terms = write.loops(window.stage.name)
    for term in window.long(window.stage.reduction):
        write("unroll", terms[term])
    term = jammed_axis and _term_across_rows(window, jammed_axis)
    if term and write.whether(window.stage, "sharing rows' partial results", True, True):
        write("rfactor", terms[term])
        write("unroll", terms[term])


def _term_across_rows(window: Survey, axis: str) -> str | None:
    """The term that picks a row of the window, if a row's partial result is the same for each point
    of the axis that takes it in. That is so in a pool, and not where there are weights."""
    terms = window.long(window.stage.reduction)
    positions = [each for access in window.loads for each in (*access.indices, *access.conditions)]
    if len(terms) < 2 or None in positions or not window.may_regroup:
        return None

    def moved_by(variable: str) -> list[bool]:
        return [variable in position.variables for position in positions if position]

    return next((term for term in terms if moved_by(term) == moved_by(axis)), None)


def has_few_uneven_steps(window: Survey, axis: str) -> bool:
    """Whether it moves by a quotient of a short axis, as an adaptive pool does."""
    indices = (index for access in window.loads for index in access.indices if index)
    divided = (atom.numerator for index in indices for atom, _ in index.quotients())
    trips, terms = window.static[axis], window.points(window.stage.reduction)
    is_few = trips is not None and trips <= SHORT_LOOP and trips * terms <= _MOST_OPERATIONS
    return is_few and any(axis in each.variables for each in divided)


def is_padded_along(survey: Survey, axis: str, extent: int) -> bool:
    """Whether loads test the axis, of which each trip around has all of a constant extent."""
    tests = (test for access in survey.loads for test in access.conditions)
    return survey.static[axis] == extent and any(axis in test.variables for test in tests)


def sharing_indices(survey: Survey, lane_axis: str, others: Sequence[str]) -> str | None:
    """The last of the other axes, if all along it the lanes compute the same costly indices."""
    own = [index for index in survey.computed_indices if lane_axis in index.variables]
    if not others or any(others[-1] in index.variables for index in own):
        return None
    return others[-1] if cost(own) > _CHEAP_INDEX and survey.cost < _MOST_OPERATIONS else None


def _overlaps(survey: Survey, axis: str) -> bool:
    terms, facts = set(survey.stage.reduction), survey.facts
    offsets: dict[tuple[str, int, int], list[Affine]] = defaultdict(list)
    for access in survey.loads:
        for dimension, index in enumerate(access.indices):
            if index and index.coefficient(axis) > 0 and index.without(axis).variables <= terms:
                key = access.buffer, dimension, index.coefficient(axis)
                offsets[key].append(index.without(axis))
    return any(
        step <= max(map(facts.maximum, own)) - min(map(facts.minimum, own)) < WINDOW
        for (_, _, step), own in offsets.items()
    )


def jammed(
    write: Writer,
    stage: Stage,
    axis: str | None,
    sharing: Sequence[str],
    loops: Mapping[str, str],
    extents: Mapping[str, int],
) -> list[str]:
    """The loop over a few points of the axis, if there is one, which is to be unrolled. A search
    may add one for another of the sharing axes, which saves more loads but multiplies the code."""
    if axis is None:
        return []
    others = (n for n in (1, 2, 3, 4, 6, 8) if n <= extents[axis])
    usual = min(write.rows_streamed if stage.nontemporal else JAM, extents[axis])
    counts = {axis: write.choose(stage, "rows together", usual, others, True)}
    for second in [each for each in sharing if each != axis][-1:]:
        others = (n for n in (2, 3, 4) if n <= extents[second])
        if (count := write.choose(stage, "columns together", 1, others, True)) > 1:
            counts[second] = count
    return [write("split", loops[each], count)[1] for each, count in counts.items()]
