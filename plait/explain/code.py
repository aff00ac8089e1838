"""The text of the schedule and of the generated code, less the weights."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr

from plait.api.kernel import Kernel
from plait.api.pipeline import built
from plait.api.programs import Scheduled
from plait.dialects.attributes import ElementsAttr
from plait.dialects.module import print_module
from plait.explain import Explanation

_MOST_ELEMENTS = 16
"""A constant with more is a weight."""


def generated(explanation: Explanation) -> dict[str, str]:
    """Each text, by its heading. This is the one part of an explanation that runs LLVM."""
    plan = Scheduled(explanation.scheduling, explanation.target)
    module = plan.lowered()
    for op in module.ops:
        value = op.properties.get("initial_value")
        if isinstance(value, ElementsAttr) and value.data.array.size > _MOST_ELEMENTS:
            del op.properties["initial_value"]
            op.attributes["plait.data_left_out"] = UnitAttr()
    return {
        "Schedule": plan.schedule(),
        "MLIR": print_module(module),
        "Assembly": Kernel(built(plan), plan).source("asm"),
    }
