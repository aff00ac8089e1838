"""The text of the schedule and of the generated code, less the weights."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr

from plait.api.kernel import Kernel, lowered, schedule_text
from plait.dialects.attributes import ElementsAttr
from plait.dialects.module import print_module
from plait.explain import Explanation
from plait.transforms.derive import derive

_MOST_ELEMENTS = 16
"""A constant with more is a weight."""


def generated(explanation: Explanation) -> dict[str, str]:
    """Each text, by its heading. This is the one part of an explanation that runs LLVM."""
    scheduling, target = explanation.scheduling, explanation.target
    module = lowered(derive(scheduling.program), target)
    for op in module.ops:
        value = op.properties.get("initial_value")
        if isinstance(value, ElementsAttr) and value.data.array.size > _MOST_ELEMENTS:
            del op.properties["initial_value"]
            op.attributes["plait.data_left_out"] = UnitAttr()
    return {
        "Schedule": schedule_text(scheduling),
        "MLIR": print_module(module),
        "Assembly": Kernel(scheduling, target).source("asm"),
    }
