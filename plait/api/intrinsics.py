"""Declares an instruction for `tensorize`, from its meaning in `te` and its operands' layouts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from plait.api.sources import Source, read, scheduling_of
from plait.nest.affine import Affine
from plait.nest.folding import rewrite
from plait.nest.tensor_cores.intrinsics import Layout, axis_variable, declare
from plait.nest.tensor_cores.table import register
from plait.support.errors import ScheduleError
from plait.targets.gpu import describe_card
from plait.transforms.directives.plain import extents_of


def declare_intrinsic(
    name: str,
    meaning: Source,
    *,
    layouts: Mapping[str, Layout | Literal["shared"]],
    ptx: str,
    scope: Literal["warp", "warpgroup"] = "warp",
    architecture: str = "sm_80",
    completion: Literal["immediate", "wgmma"] = "immediate",
) -> None:
    """`meaning` is a function of one reduction, whose tensors' names are those of the operands.

    A layout takes a lane, and a value's position among that lane's, to the element's indices. `ptx`
    is the instruction, with `{name}` for each operand's registers. plait proves that a nest has the
    meaning, and takes it on trust that the instruction has.
    """
    try:
        stages = scheduling_of(read(meaning), "main", None).program.stages
        if len(stages) != 1 or not stages[0].reduction or len(stages[0].stores) != 1:
            raise ScheduleError("its meaning must be one reduction, with one result")
        [stage], [store] = stages, stages[0].stores
        extents = [size.value or 0 for size in extents_of(stage).values()]
        if not 0 < min(extents) <= max(extents) <= 256:
            raise ScheduleError("each axis of its meaning must have a constant size, up to 256")
        axes = {axis: Affine.of(axis_variable(n)) for n, axis in enumerate(stage.axes)}
        intrinsic = declare(
            *(name, extents, rewrite([store.value], values=axes)[0], store.buffer),
            layouts=layouts,
            scope=scope,
            architecture=describe_card(f"cuda:{architecture}").architecture,
            ptx=ptx,
            completion=completion,
        )
        register(intrinsic)
    except ScheduleError as error:
        message = f"cannot declare {name}: {error.diagnostic.message}"
        error.diagnostic = replace(error.diagnostic, message=message)
        raise
