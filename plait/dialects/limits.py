"""The largest values that plait computes with. Larger ones can still be parsed and printed."""

from __future__ import annotations

from math import prod

from xdsl.ir import Operation

from plait.dialects.base import unsupported
from plait.dialects.shapes import shape_of

MOST_DIMENSIONS = 64
"""NumPy's limit."""
MOST_ELEMENTS = 2**56
"""More than any machine holds, and few enough that their bytes can be counted in 64 bits."""


def check_sizes(root: Operation) -> None:
    seen: set[int] = set()
    for op in root.walk():
        arguments = (a for region in op.regions for block in region.blocks for a in block.args)
        for value in (*op.results, *arguments):
            if id(value.type) not in seen:
                seen.add(id(value.type))
                _check_shape(op, shape_of(value))


def _check_shape(op: Operation, shape: tuple[int, ...]) -> None:
    if len(shape) > MOST_DIMENSIONS:
        raise unsupported(op, f"a value has rank {len(shape)}, and the limit is {MOST_DIMENSIONS}")
    if (count := prod(size for size in shape if size > 0)) > MOST_ELEMENTS:
        reason = f"a value's sizes multiply to 2^{count.bit_length() - 1} or more"
        raise unsupported(op, f"{reason}, and the limit is 2^{MOST_ELEMENTS.bit_length() - 1}")
