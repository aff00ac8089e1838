"""Chooses the innermost dimension of each temporary, from the first stage to the last.

A convolution whose lanes run across channels stores them last, and the stages that read such a
tensor store theirs likewise. So a chain of layers turns its data only where it meets a result.
"""

from __future__ import annotations

from collections.abc import Collection

from plait.autoschedule.cpu.products import best_tile
from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.survey import Survey, elements, rounded_up

_LEAST_FILL = 0.7
"""The share of lanes that an axis must keep busy, for other stages to be made to follow it."""


def choose_layout(write: CpuWriter, survey: Survey, constants: Collection[str]) -> None:
    stage, buffers = survey.stage, write.program.buffers
    is_free = (buffers[b].role == "temporary" and b not in constants for b in stage.writes)
    if not (stage.pure and all(is_free) and (axis := _innermost(write, survey, constants))):
        return
    extent = survey.static[axis] or 0
    fills_lanes = extent > _LEAST_FILL * rounded_up(extent, write.lanes)
    if axis != survey.long(stage.spatial)[-1] and fills_lanes:
        write.put_axis_last(stage, axis)


def _innermost(write: CpuWriter, survey: Survey, constants: Collection[str]) -> str | None:
    buffers, axes = write.program.buffers, survey.long(survey.stage.spatial)
    if tile := best_tile(survey, write.target, constants, may_turn=True):
        # The readers of a plain product work along its rows.
        return tile.lane_axis if len(tile.row_axes) > 1 else None
    turned = [access for access in survey.loads if buffers[access.buffer].layout]
    largest = max(turned, key=lambda access: elements(buffers[access.buffer].shape), default=None)
    return largest and next((axis for axis in axes if survey.stride(largest, axis) == 1), None)
