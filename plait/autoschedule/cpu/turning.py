"""Loads that are strided in the lanes, and run through memory along another axis.

A strip of that axis is unrolled inside the vector loop. Lowering then loads whole rows, and
transposes them in registers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf, prod

from plait.autoschedule.cpu.streaming import lanes_of_line, scatters_freely
from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.survey import Survey
from plait.targets.cpu import PAGE_BYTES

STRIP = 8
"""How many neighbouring cells of each row one transposition in registers takes."""


def turning_axis(
    survey: Survey, lane_axis: str, candidates: Sequence[str], extents: Mapping[str, int]
) -> str | None:
    """An axis along which the loads that are strided in the lanes run through memory."""
    strided = [access for access in survey.loads if survey.stride(access, lane_axis) > 4]
    fitting = (a for a in reversed(candidates) if a != lane_axis and extents[a] >= 4)
    return next((a for a in fitting if any(survey.stride(s, a) == 1 for s in strided)), None)


def strip_of(write: CpuWriter, extent: int, most: int = STRIP) -> int:
    return min(most, write.lanes, 1 << extent.bit_length() - 1)


def joined_runs(
    survey: Survey, lane_axis: str, axes: Sequence[str], extents: Mapping[str, int]
) -> list[str]:
    """The last axes, if the loads that are strided in the lanes run through them as through one,
    and the last alone is too short to be transposed."""
    others = [axis for axis in axes if axis != lane_axis]
    joined, length = list[str](), 1
    for axis in reversed(others):
        steps = [
            (survey.stride(a, axis), survey.stride(a, others[-1])) for a in survey.stage.accesses
        ]
        if any(step != unit * length for step, unit in steps) or length >= 4 * STRIP:
            break
        if joined and survey.static[joined[0]] != extents[joined[0]]:
            break
        joined, length = [axis, *joined], length * extents[axis]
    is_turned = any(
        survey.stride(a, lane_axis) > 4 and survey.stride(a, others[-1]) == 1
        for a in survey.loads
        if others
    )
    return joined if is_turned and extents[others[-1]] < STRIP <= length else []


def transpose(
    write: CpuWriter,
    survey: Survey,
    loops: Mapping[str, str],
    extents: Mapping[str, int],
    axis: str,
    turning: Sequence[str],
) -> None:
    """Lanes along one axis, and strips along the others, which the loads run through."""
    stage, length = survey.stage, prod(extents[each] for each in turning)
    # Rows that lie a multiple of this apart evict each other, so each line is used up at once.
    apart = (survey.stride(a, axis) * survey.bytes_each(a) for a in survey.loads)
    whole_lines = any(0 < step < inf and step % (PAGE_BYTES // 4) == 0 for step in apart)
    write.order(stage.name, [loops[each] for each in turning])
    run = write.joined([loops[each] for each in turning])
    width = lanes_of_line(write, survey) if stage.nontemporal else write.lanes
    across, lanes = write("split", loops[axis], width)
    usual, others = STRIP * (1 + whole_lines), (STRIP // 2, STRIP, 2 * STRIP)
    most = write.choose(stage, "strip", usual, others, True)
    along, strip = write("split", run, strip_of(write, length, most))
    # The side that is in a cache already, or goes past it, takes the scattered accesses.
    is_cached = all(write.program.buffers[name].caches for name in stage.writes)
    may_scatter = is_cached or scatters_freely(write, survey)
    reads_in_order = write.whether(stage, "reading in order", may_scatter, True)
    blocks = [across, along] if reads_in_order else [along, across]
    write.order(stage.name, [*blocks, lanes, strip])
    write("vectorize", lanes)
    write("unroll", strip)
