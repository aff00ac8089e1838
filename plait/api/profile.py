"""Times each top-level nest of a program, and counts its arithmetic and its traffic."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from plait.api.kernel import loaded
from plait.api.pipeline import built
from plait.api.programs import Plan, Scheduled
from plait.dialects.scalars import is_float, numpy_type
from plait.lowering.load_time import phases
from plait.nest.affine import Affine
from plait.nest.expr import postorder
from plait.nest.projection import bounds_of
from plait.nest.tree import Alloc, Node, Parent, Program, Stage, walk
from plait.runtime import Executable
from plait.support.arguments import accept
from plait.support.errors import TargetError
from plait.targets import CpuTarget

_NOT_ARITHMETIC = ("constant", "load", "if", "arith.select", "arith.extf", "arith.truncf")


@dataclass(frozen=True)
class Timing:
    stages: tuple[str, ...]
    seconds: float
    flops: int | None
    """Float operations, less any that the schedule repeats. A math function counts as one. None if
    that depends on data."""
    bytes: int | None
    """The size of the buffers from outside the nest that it reads, plus those that it writes."""


def profile(plan: Plan, args: Sequence[Any], repeat: int) -> list[Timing]:
    if not (isinstance(plan, Scheduled) and isinstance(plan.target, CpuTarget)):
        raise TargetError("only a kernel for a CPU can be profiled")
    program, made, arrays = plan.program, built(plan, timed=True), accept(plan.parameters, args)
    timed = loaded(made)
    assert isinstance(timed, Executable)

    def nanoseconds() -> np.ndarray:
        timed(*(array.copy() if n in made.written else array for n, array in enumerate(arrays)))
        return timed.nest_times()

    times = np.median([nanoseconds() for _ in range(1 + max(repeat, 1))][1:], axis=0)
    shapes = [program.buffers[port.buffer].shape for port in program.arguments]
    sizes = {
        name: Affine(size)
        for shape, array in zip(shapes, arrays)
        for symbol, size in zip(shape, array.shape)
        for name in symbol.variables
    }
    nests = [node for node in phases(program).each_call if isinstance(node, Parent)]
    return [
        Timing(_names(nest), time / 1e9, _flops(nest, sizes), _bytes(nest, program, sizes))
        for nest, time in zip(nests, times.tolist(), strict=True)
    ]


def _names(nest: Node) -> tuple[str, ...]:
    shown = [s for s in nest.stages if not s.internal and not s.is_copy]
    return tuple(dict.fromkeys(stage.name for stage in shown or nest.stages))


def _flops(nest: Node, sizes: Mapping[str, Affine]) -> int | None:
    total = 0.0
    for stage in {s.name: s for s in nest.stages if s.role in ("compute", "update")}.values():
        varying = postorder(stage.expressions, lambda expr: expr.reads)
        working = (e for e in varying if is_float(e.type) and e.op not in _NOT_ARITHMETIC)
        if each := sum(1 + (expr.op == "math.fma") for expr in working):
            if (points := _points(stage, sizes)) is None:
                return None
            total += each * points
    return round(total)


def _points(stage: Stage, sizes: Mapping[str, Affine]) -> int | None:
    """Exact for a box. An extent that depends on an outer axis is taken at that axis's middle."""
    values, count = dict(sizes), 1
    for depth, axis in enumerate(stage.axes):
        inner = stage.axes[depth + 1 :]
        own = (c.substitute(values) for c in stage.domain + stage.terms)
        starts, ends = bounds_of((c for c in own if c.variables.isdisjoint(inner)), axis)
        if not (starts and ends) or any(bound.terms for bound in (*starts, *ends)):
            return None
        start, end = max(b.constant for b in starts), min(b.constant for b in ends)
        values[axis], count = Affine((start + end) // 2), count * max(end - start, 0)
    return count


def _bytes(nest: Node, program: Program, sizes: Mapping[str, Affine]) -> int | None:
    inner = {node.buffer for node, _ in walk([nest]) if isinstance(node, Alloc)}
    filled = {name for stage in nest.stages if stage.pure for name in stage.writes}
    total = 0
    for name in [*(nest.reads - filled - inner), *(nest.writes - inner)]:
        buffer = program.buffers[name]
        shape = [size.substitute(sizes) for size in buffer.shape]
        if any(size.terms for size in shape):
            return None
        total += prod(max(s.constant, 0) for s in shape) * numpy_type(buffer.element).itemsize
    return total
