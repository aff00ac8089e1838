"""Decides whether a stage's stores go past the caches, which saves reading each line first."""

from __future__ import annotations

from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.survey import Survey
from plait.targets.cpu import LINE_BYTES, WIDEST_TRANSPOSITION

_WORTH_TRYING = -0.02
"""What a search is to expect of streaming: a slight gain, so that it is tried early."""


def streams(write: CpuWriter, survey: Survey, in_doubt: bool) -> bool:
    """Where the gain is in doubt, only a search says yes."""
    stage, target = survey.stage, write.target
    is_large = all(survey.buffer_bytes(access) > 4 * target.l2_bytes for access in survey.stores)
    if write.block or stage.reads_its_stores or not is_large:
        return False
    if not in_doubt and target.streams_quickly and _fills_lines(write, survey):
        return write.whether(stage, "streaming", True)
    return write.choose(stage, "streaming", "no", {"yes": _WORTH_TRYING}) == "yes"


def lanes_of_line(write: CpuWriter, survey: Survey) -> int:
    """Part of a line is streamed slowly, so each vector is to fill one."""
    in_line = LINE_BYTES // survey.bytes_each(survey.stores[0])
    return min(max(write.lanes, in_line), WIDEST_TRANSPOSITION)


def _fills_lines(write: CpuWriter, survey: Survey) -> bool:
    """Whether it writes one buffer that no cache holds, in rows of whole lines."""
    [store, *others] = survey.stores
    last, target = (survey.long(survey.spatial) or survey.spatial)[-1], write.target
    width, size = lanes_of_line(write, survey), survey.bytes_each(store)
    return (
        not others
        and survey.is_static
        and survey.buffer_bytes(store) > target.l3_bytes
        and survey.stride(store, last) == 1
        and width * size % LINE_BYTES == 0
        and survey.extents[last] % width == 0
    )
