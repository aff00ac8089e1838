"""Describes some nests without their names, so that equal kernels have equal descriptions."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields

from plait.nest.affine import Affine
from plait.nest.expr import Expr, postorder
from plait.nest.tree import Body, Buffer, Stage, walk

_NAMES = {"name", "buffer", "stage", "source", "flag", "follows", "caches"}
_VARIABLES = {"axes", "reduction", "variable", "symbol"}
_SPELLING = {"location", "message", "counters", "label", "aliases", "data"}
"""The fields that a schedule's speed and legality do not depend on."""


class Structure:
    def __init__(self, body: Body, buffers: Mapping[str, Buffer], chosen: Collection[str]) -> None:
        """`chosen` has the stages that the user has scheduled."""
        self._names: dict[str, int] = {}
        self._variables: dict[str, Affine] = {}
        self._expressions: dict[Expr, int] = {}
        stages = [node for node, _ in walk(body) if isinstance(node, Stage)]
        self._serials = sorted({stage.serial for stage in stages})
        words = list(self._words(body))
        for name in [name for name in self._names if name in buffers]:
            words += self._words(buffers[name])
        words += (stage.name in chosen for stage in stages)
        self.key = hashlib.sha256(repr(words).encode()).hexdigest()
        self.names = tuple(self._names)
        """Of its stages and buffers. Those of an equal kernel come in the same order."""

    def _words(self, value: object, field: str = "") -> Iterator[object]:
        match value:
            case tuple() if field == "prefetches":
                yield [(self._name(buffer), distance) for buffer, distance in value]
            case tuple():
                yield len(value)
                for item in value:
                    yield from self._words(item, field)
            case Expr():
                yield from self._new_expressions([value])
                yield self._expressions[value]
            case Affine():
                yield self._affine(value)
            case str() if field in _NAMES:
                yield self._name(value)
            case str() if field in _VARIABLES:
                yield self._affine(Affine.of(value))
            case int() if field == "serial":
                yield self._serials.index(value)
            case str() | int() | None:
                yield value
            case _:
                yield type(value).__name__
                # A field that a later release adds changes no key while it has its default.
                for each in fields(value):  # type: ignore
                    part = getattr(value, each.name)
                    if each.name not in _SPELLING and part != each.default:
                        yield each.name
                        yield from self._words(part, each.name)

    def _new_expressions(self, roots: Iterable[Expr]) -> Iterator[object]:
        for expr in postorder(roots, lambda expr: expr not in self._expressions):
            attribute = self._name(expr.attribute) if expr.op == "load" else expr.attribute
            attribute = self._affine(attribute) if isinstance(attribute, Affine) else attribute
            yield expr.op, expr.type, attribute, [self._expressions[arg] for arg in expr.args]
            self._expressions[expr] = len(self._expressions)

    def _name(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def _affine(self, value: Affine) -> str:
        for name in sorted(value.variables):
            self._variables.setdefault(name, Affine.of(f"v{len(self._variables)}"))
        return repr(value.substitute(self._variables))
