"""Turns blocks into lists of Python steps, and runs them.

A scalar is a NumPy scalar, a tensor an array that nothing writes, and a memref a `MemRef`. The
body of a linalg or te op runs for many iterations, its *lanes*, at once: there a scalar is an
array that broadcasts to the lanes' shape. So does a block of a GPU kernel: see `lockstep`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue

from plait.dialects.attributes import TOKEN
from plait.dialects.base import location_of, unsupported
from plait.dialects.scalars import scalar_name
from plait.dialects.sched import is_directive
from plait.dialects.shapes import element_name
from plait.support.errors import CallError

Step = Callable[..., Any]
"""Takes the frame and an op's operands. Gives its result, a list of its results, or None."""
Planner = Callable[[Operation], Step]
F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[str, Planner] = {}
LANEWISE: set[str] = set()
"""The ops whose steps also work on lanes."""


def planner(names: str, lanewise: bool = False) -> Callable[[F], F]:
    """Register a function that reads an op once, and returns its step."""

    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names.split(), function))
        LANEWISE.update(names.split() if lanewise else ())
        return function

    return register


def rule(names: str, lanewise: bool = False) -> Callable[[F], F]:
    """Register a step that is handed the op each time: `function(op, frame, *operands)`."""

    def register(function: F) -> F:
        planner(names, lanewise)(lambda op: partial(function, op))
        return function

    return register


class Fault(Exception):
    """A failed run-time check. It becomes a `CallError` at the op that was running."""


@dataclass(slots=True)
class Frame:
    """One activation of a function."""

    symbols: dict[str, Any]
    """The program's functions, as plans, and its globals."""
    values: dict[int, Any] = field(default_factory=dict)
    """By the `id` of the SSA value, which hashes several times faster than the value."""
    place: Any = None
    """In a GPU kernel, the `gpu.Place` of the threads that are running."""
    adapt: Callable[[Operation, Step], Step] | None = None
    """Where the lanes are a block's threads, makes an op's step take them all."""
    lanes: tuple[int, ...] = ()
    mask: Any = None
    """The lanes that are active, of which there is at least one. None means all."""
    position: Callable[[int], Any] | None = None
    """Gives the enclosing linalg op's iteration along an axis."""

    def only(self, condition: Any) -> Frame | None:
        """This frame with just the lanes where the condition holds, or None if there are none."""
        if np.all(condition):
            return self
        mask = self.active(condition)
        return replace(self, mask=mask) if mask.any() else None

    def active(self, condition: Any) -> Any:
        return condition if self.mask is None else condition & self.mask

    def merged(self, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
        """The new values in the active lanes, and the old ones in the others."""
        if self.mask is None:
            return list(new)
        return [np.where(self.mask, *pair) for pair in zip(new, old)]

    def forbid(self, condition: Any, message: str) -> None:
        if self.active(condition).any():
            raise Fault(message)


class Plan:
    """Ops in order, as a function from some values to others. Other values come from the frame."""

    def __init__(
        self, arguments: Sequence[SSAValue], ops: Iterable[Operation], results: Sequence[SSAValue]
    ) -> None:
        ops = [op for op in ops if not is_directive(op)]
        self.arguments, self.results = _keys(arguments), _keys(results)
        self.lanewise = all(_is_lanewise(inner) for op in ops for inner in _statements(op))

        # Each value is dropped after its last use, or a model would keep all its activations.
        local = {*self.arguments, *(id(result) for op in ops for result in op.results)}
        self.leftovers = local.intersection(self.results) if ops else local
        local = local - self.leftovers
        self.steps = []
        for op in reversed(ops):
            used = {id(operand) for inner in op.walk() for operand in inner.operands}
            dead = local & used.union(_keys(op.results))
            local -= dead
            self.steps.append((op, plan_op(op), _keys(op.operands), _keys(op.results), dead))
        self.steps.reverse()
        self.leftovers |= local
        self._adapted: Any = None

    @staticmethod
    def of(region: Region) -> Plan:
        """The plan that gives the operands of the region's terminator."""
        if not region.blocks:
            return Plan((), (), ())
        block, ops, terminator = parts(region)
        return Plan(block.args, ops, terminator.operands)

    def __call__(self, frame: Frame, arguments: Iterable[Any] = ()) -> list[Any]:
        values = frame.values
        values.update(zip(self.arguments, arguments))
        if frame.adapt and self._adapted is None:
            self._adapted = [(op, frame.adapt(op, step), *rest) for op, step, *rest in self.steps]
        for op, step, operands, results, dead in self._adapted if frame.adapt else self.steps:
            try:
                outcome = step(frame, *[values[key] for key in operands])
            except Fault as fault:
                raise CallError(str(fault), location_of(op)) from None
            except MemoryError:
                raise CallError("out of memory", location_of(op)) from None
            if type(outcome) is list:
                values.update(zip(results, outcome))
            elif results:
                values[results[0]] = outcome
            for key in dead:
                del values[key]
        yielded = [values[key] for key in self.results]
        for key in self.leftovers:
            del values[key]
        return yielded


def parts(region: Region) -> tuple[Block, list[Operation], Operation]:
    """A region's block, its ops before the terminator, and the terminator."""
    *ops, terminator = region.block.ops
    return region.block, ops, terminator


def plan_op(op: Operation) -> Step:
    if op.name not in RULES:
        raise unsupported(op, "the interpreter does not run it")
    for value in (*op.operands, *op.results):
        if not (element_name(value) or value.type.name in ("fun", TOKEN.name)):
            raise unsupported(op, f"plait does not compute with {value.type}")
    return RULES[op.name](op)


def is_scalar(value: SSAValue) -> bool:
    return scalar_name(value.type) is not None


def attribute(op: Operation, key: str) -> Any:
    """A property, of the kind that the op's verifier requires, or None."""
    return op.properties.get(key)


def integer(op: Operation, key: str, default: int = 0) -> int:
    return attribute(op, key).value.data if key in op.properties else default


def _keys(values: Iterable[SSAValue]) -> tuple[int, ...]:
    return tuple(map(id, values))


def _statements(op: Operation) -> Iterable[Operation]:
    return (inner for inner in op.walk() if inner is op or inner.next_op is not None)


def _is_lanewise(op: Operation) -> bool:
    scalar = op.name == "arith.constant" or all(map(is_scalar, op.results))
    return scalar and op.name in LANEWISE
