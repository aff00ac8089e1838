"""Forgets where ops came from."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation

from plait.transforms.op_pass import OpPass


@dataclass(frozen=True)
class StripDebuginfo(OpPass):
    """Make every location unknown."""

    name = "strip-debuginfo"

    def run(self, op: Operation) -> None:
        for inner in op.walk():
            blocks = (block for region in inner.regions for block in region.blocks)
            for located in (inner, *(argument for block in blocks for argument in block.args)):
                located.location = UnknownLoc()
