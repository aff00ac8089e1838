"""Decides whether a stage's stores go past the caches, which saves reading each line first."""

from __future__ import annotations

from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.survey import Survey
from plait.targets.cpu import LINE_BYTES, PAGE_BYTES, WIDEST_TRANSPOSITION

_WORTH_TRYING = -0.02
"""What a search is to expect of streaming: a slight gain, so that it is tried early."""

_CROWDED = 0.75
"""The share of the last cache from which a nest's lines start to push each other out."""


def streams(
    write: CpuWriter, survey: Survey, bytes_read: int, is_turned: bool, has_members: bool
) -> bool:
    """Where the gain is in doubt, only a search says yes. `bytes_read` is the whole nest's."""
    stage, target = survey.stage, write.target
    is_large = all(survey.buffer_bytes(access) > 4 * target.l2_bytes for access in survey.stores)
    if write.block or stage.role != "compute" or stage.reads_its_stores or not is_large:
        return False
    size = survey.buffer_bytes(survey.stores[0])
    # It is enough that both sides together fill the last cache, where colliding rows use it badly,
    # or where streaming is cheap and no later stage reads what is stored.
    share = 2 * min(size, bytes_read) / target.l3_bytes
    is_crowded = (share >= 1 and is_turned and _rows_collide(survey)) or (
        share >= _CROWDED and _stores_lines(write) and _is_last(survey)
    )
    may_pay = (size > target.l3_bytes or is_crowded) and not (is_turned and has_members)
    if may_pay and target.streams_quickly and _fills_lines(write, survey):
        return write.whether(stage, "streaming", True)
    return write.choose(stage, "streaming", "no", {"yes": _WORTH_TRYING}) == "yes"


def needs_staging(write: CpuWriter, survey: Survey) -> bool:
    """For a transposition. Where one store streams a whole line, its rows may lie anywhere."""
    return _rows_collide(survey) and not _stores_lines(write)


def scatters_freely(write: CpuWriter, survey: Survey) -> bool:
    """Whether a transposition streams its lines as fast far apart as side by side."""
    return survey.stage.nontemporal and not _rows_collide(survey)


def _stores_lines(write: CpuWriter) -> bool:
    return write.target.vector_bytes >= LINE_BYTES


def _is_last(survey: Survey) -> bool:
    return all(survey.stage.writes.isdisjoint(stage.reads) for stage in survey.program.stages)


def _rows_collide(survey: Survey) -> bool:
    """Whether a result's rows are whole pages apart. Memory is slow to take a line of each."""
    store, axis = survey.stores[0], survey.long(survey.spatial)[-2]
    return (
        survey.is_static and survey.stride(store, axis) * survey.bytes_each(store) % PAGE_BYTES == 0
    )


def stream_from_cache(write: CpuWriter, survey: Survey, tile: str) -> None:
    back = write("cache_write", survey.stage.name, tile)
    last = survey.stage.spatial.index(survey.long(survey.spatial)[-1])
    write("stream_stores", back)
    write("vectorize", list(write.loops(back).values())[last])


def lanes_of_line(write: CpuWriter, survey: Survey) -> int:
    """Part of a line is streamed slowly, so each vector is to fill one."""
    in_line = LINE_BYTES // survey.bytes_each(survey.stores[0])
    return min(max(write.lanes, in_line), WIDEST_TRANSPOSITION)


def _fills_lines(write: CpuWriter, survey: Survey) -> bool:
    """Whether it writes one buffer, in rows of whole lines."""
    [store, *others] = survey.stores
    last = (survey.long(survey.spatial) or survey.spatial)[-1]
    width, size = lanes_of_line(write, survey), survey.bytes_each(store)
    return (
        not others
        and survey.is_static
        and survey.stride(store, last) == 1
        and width * size % LINE_BYTES == 0
        and survey.extents[last] % width == 0
    )
