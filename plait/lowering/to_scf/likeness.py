"""Describes a nest apart from its names, so that a model's repeated layers are lowered once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from xdsl.ir import SSAValue

from plait.lowering.to_scf.scope import Scope
from plait.nest.affine import Affine
from plait.nest.expr import Expr, postorder
from plait.nest.tree import Loop, Node, Program, Stage

_UNSEEN = {Stage: ("name", "serial", "counters"), Loop: ("label", "aliases")}
"""Fields that change no code."""
_NAME_BUFFERS = ("buffer", "source", "flag", "prefetches")
_NAME_VARIABLES = ("axes", "reduction", "variable")
"""A string in any other field has to be the same in both nests."""


class Likeness:
    """Top-level nests with equal keys compute the same, each from its own `inputs`."""

    def __init__(self, nest: Node, program: Program, scope: Scope) -> None:
        self._buffers: dict[str, int] = {}
        self._variables: dict[str, int] = {}
        self._affines: dict[Affine, Hashable] = {}
        self._numbers: dict[Expr, int] = {}
        self._expressions: list[Hashable] = []
        self.is_located = any(stage.checks for stage in nest.stages)
        """Whether the key tells where the stages were written, as a failed check does."""
        tree = self._described(nest)
        self.inputs: dict[object, SSAValue] = scope.variables()
        """What its code may use of the scope, under keys that alike nests share."""
        held: list[Hashable] = []
        for name, number in self._buffers.items():
            buffer = program.buffers[name]
            held.append((buffer.element, buffer.shape, buffer.role, buffer.layout))
            if outer := scope.storage.get(name):
                is_whole = not outer.folds and all(each.value == 0 for each in outer.origin or ())
                origin = None if is_whole else outer.origin
                held.append((outer.memory.type, outer.shape, origin, outer.folds))
                self.inputs[number] = outer.memory
        self.key: Hashable = (scope.facts.key, tree, tuple(self._expressions), tuple(held))

    def _described(self, value: Any, field: str = "") -> Hashable:
        if field == "location":
            return value if self.is_located else None
        if isinstance(value, Affine):
            return self._affine(value)
        if isinstance(value, tuple):
            return tuple([self._described(item, field) for item in value])
        if isinstance(value, Expr):
            return self._expression(value)
        if isinstance(value, str) and field in _NAME_BUFFERS:
            return self._buffer(value)
        if isinstance(value, str) and field in _NAME_VARIABLES:
            return self._variable(value)
        if (names := _fields(kind := type(value))) is None:
            return value
        return kind, *[self._described(getattr(value, name), name) for name in names]

    def _buffer(self, name: str) -> int:
        return self._buffers.setdefault(name, len(self._buffers))

    def _variable(self, name: str) -> Hashable:
        """A symbol keeps its name, which buffers' shapes and the scope know it by."""
        return name if name[0] == "%" else self._variables.setdefault(name, len(self._variables))

    def _affine(self, affine: Affine) -> Hashable:
        if affine not in self._affines:
            terms = [
                (self._variable(atom), factor)
                if isinstance(atom, str)
                else (self._affine(atom.numerator), atom.divisor, factor)
                for atom, factor in affine.terms
            ]
            self._affines[affine] = affine.constant, *terms
        return self._affines[affine]

    def _expression(self, root: Expr) -> int:
        """Its position in `_expressions`. As a tree, a graph could be exponentially large."""
        numbers = self._numbers
        for expr in postorder([root], lambda expr: expr not in numbers):
            if expr.op == "load":
                own = self._buffer(expr.attribute)
            elif isinstance(expr.attribute, Affine):
                own = self._affine(expr.attribute)
            else:  # The repr tells -0.0 from 0.0.
                own = repr(expr.attribute)
            numbers[expr] = len(numbers)
            self._expressions.append((expr.op, expr.type, own, *map(numbers.get, expr.args)))
        return numbers[root]


@cache
def _fields(kind: type) -> list[str] | None:
    if not is_dataclass(kind):
        return None
    return [each.name for each in fields(kind) if each.name not in _UNSEEN.get(kind, ())]
