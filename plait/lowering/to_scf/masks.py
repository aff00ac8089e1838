"""Loads and stores some lanes of a vector, with plain instructions where masked ones are slow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from plait.dialects.shapes import DYNAMIC
from plait.lowering.to_scf.code import Code, type_of, width_of
from plait.lowering.to_scf.scope import LANE, Lanes, at_lane


def load_some(
    code: Code, memory: SSAValue, at: SSAValue, mask: SSAValue, off: SSAValue
) -> SSAValue:
    """Wherever the whole vector is inside the buffer, the lanes that are off may be loaded too."""

    def masked() -> SSAValue:
        return code.value("vector.maskedload", memory, at, mask, off)

    def whole() -> SSAValue:
        loaded = code.value("vector.load", memory, at, type=off.type)
        return code.value("arith.select", mask, loaded, off, type=off.type)

    memref: Any = memory.type
    size, width = memref.get_shape()[0], width_of(off) or 1
    if not code.cpu or code.cpu.has_masked_loads or size == DYNAMIC or size < width:
        return masked()
    is_inside = code.apply("arith.cmpi", (at, code.number(size - width)), "i1", "ule")
    return code.branch(is_inside, whole, masked).results[0]


def load_picks(
    code: Code, memory: SSAValue, at: SSAValue, picks: Sequence[int], element: str
) -> SSAValue:
    """The cell at each of these distances, from plain vectors that span the first to the last. A
    stream of masked loads from beyond the caches can be less than half as fast."""
    end = max(picks) + 1
    width = min(len(picks), 1 << end.bit_length() - 1)
    starts = [min(start, end - width) for start in range(0, end, width)]
    places = (code.apply("arith.addi", (at, code.number(start)), "index") for start in starts)
    rows = [code.value("vector.load", memory, p, type=type_of(element, width)) for p in places]
    rows += rows[-1:] * (len(rows) % 2)
    if len(rows) > 2:
        rows = [code.shuffle(a, b, range(2 * width)) for a, b in zip(rows[::2], rows[1::2])]
    last = width * (len(starts) - 1)
    return code.shuffle(rows[0], rows[1], [n if n < last else n + last - starts[-1] for n in picks])


def store_some(code: Code, memory: SSAValue, at: SSAValue, lanes: Lanes, value: SSAValue) -> None:
    """A known run of lanes is stored as two short vectors, which may overlap."""
    assert lanes.mask
    if not code.cpu or code.cpu.has_masks or not (run := known_run(lanes)):
        code.op("vector.maskedstore", [memory, at, lanes.mask, value])
        return
    length = 1 << len(run).bit_length() - 1
    for first in dict.fromkeys((run.start, run.stop - length)):
        piece = code.piece(value, range(first, first + length))
        there = code.apply("arith.addi", (at, code.number(first)), "index")
        code.op("vector.store" if length > 1 else "memref.store", [piece, memory, there])


def known_run(lanes: Lanes) -> range | None:
    """The lanes that are on, if they are neighbours and the same in every trip."""
    if not (tests := lanes.constraints) or any(test.variables != {LANE} for test in tests):
        return None
    on = [n for n in range(lanes.width) if all(test.constant >= 0 for test in at_lane(tests, n))]
    return range(on[0], on[-1] + 1) if on and on[-1] - on[0] < len(on) else None
