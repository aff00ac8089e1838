"""Reads a verified function of the loop dialect as a derived loop tree.

A name is free again after the body that defines it: a sliding window's nest is there twice.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue

from plait.dialects import loop
from plait.dialects.arith import APPROXIMATE, has_flag, predicate_of
from plait.dialects.base import ints, invalid, location_of, require, segments
from plait.dialects.scalars import scalar_name
from plait.dialects.sched import is_directive
from plait.dialects.shapes import DYNAMIC, element_name, is_memref, is_tensor, shape_of
from plait.dialects.structure import body_of, data, inner_ops, integer, terminator
from plait.nest.affine import Affine
from plait.nest.affine_maps import from_map
from plait.nest.expr import Expr, constant, holds, index, load, node
from plait.nest.folding import rewrite
from plait.nest.storage import coordinates
from plait.nest.tree import (
    Alloc,
    Body,
    Buffer,
    Case,
    Check,
    If,
    Let,
    Loop,
    Node,
    Port,
    Program,
    Range,
    Stage,
    Store,
    While,
)
from plait.support.names import Names


def from_ir(function: Operation) -> Program:
    return _Reader(function).program()


def _optional(op: Operation, key: str) -> Any:
    return data(op, key) if key in op.properties else None


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, builtin.ArrayAttr):
        return tuple(map(_plain, attribute))
    if isinstance(attribute, builtin.UnitAttr):
        return True
    return attribute.data if isinstance(attribute, builtin.StringAttr) else attribute.value.data


def _options(op: Operation, keys: Iterable[str]) -> dict[str, Any]:
    return {key: _plain(op.properties[key]) for key in keys if key in op.properties}


def _strings(array: Iterable[Any]) -> tuple[str, ...]:
    return tuple(text.data for text in array)


class _Reader:
    def __init__(self, function: Operation) -> None:
        self.function = function
        self.buffers: dict[str, Buffer] = {}
        self.names: dict[SSAValue, str] = {}
        """Those of the buffers."""
        self.values: dict[SSAValue, Expr] = {}
        self.buffer_names, self.variable_names = Names(), Names()
        self.in_scope: set[tuple[Names, str]] = set()

    def program(self) -> Program:
        function, block = self.function, body_of(self.function)
        numerics: Any = function.attributes.get(loop.NUMERICS)
        known = isinstance(numerics, builtin.StringAttr) and numerics.data in ("strict", "relaxed")
        require(known, function, f'needs \'{loop.NUMERICS}\' to be "strict" or "relaxed"')
        arguments = tuple(self._argument(n, argument) for n, argument in enumerate(block.args))
        body, end = self._body(block), terminator(block)
        declared = [op.results[0] for op in block.ops if op.name == "loop.result"]
        each_once = len(end.operands) == len(declared) and set(end.operands) == set(declared)
        require(each_once, end, "must return each 'loop.result' once, and nothing else")
        for op in function.walk():
            if op.name in loop.BUFFERS and (cached := _optional(op, "caches")) is not None:
                require(cached in self.buffers, op, f"caches '{cached}', which is not a buffer")
                self._check_cache(op)
        ports = [*arguments, *map(self._port, end.operands)]
        for number, fixed in enumerate(self._listed(loop.FIXED)[: len(ports)]):
            ports[number] = replace(ports[number], fixed=fixed)
        return Program(
            data(function, "sym_name"),
            tuple(ports[: len(arguments)]),
            tuple(ports[len(arguments) :]),
            self.buffers,
            body,
            cast(Any, numerics.data),
            self._listed(loop.REORDERED),
            derived=True,
            location=location_of(function),
        )

    def _check_cache(self, op: Operation) -> None:
        cache = source = self.buffers[self.names[op.results[0]]]
        for _ in self.buffers:
            if (source := self.buffers.get(source.caches or "")) is None:
                return
            alike = (source.element, source.shape) == (cache.element, cache.shape)
            require(alike, op, f"needs the shape and element type of '{source.name}'")
        raise invalid(op, "is a cache of itself")

    def _listed(self, key: str) -> tuple[str, ...]:
        array = self.function.attributes.get(key, builtin.ArrayAttr([]))
        fitting = isinstance(array, builtin.ArrayAttr) and all(
            isinstance(entry, builtin.StringAttr) for entry in array
        )
        require(fitting, self.function, f"needs '{key}' to be an array of strings")
        return _plain(array)

    def _port(self, value: SSAValue) -> Port:
        kind = "tensor" if is_tensor(value) else "memref" if is_memref(value) else "scalar"
        return Port(self.names[value], kind)

    def _claim(self, names: Names, op: Operation, name: str) -> str:
        require((names, name) not in self.in_scope, op, f"defines '{name}', which is in scope")
        self.in_scope.add((names, name))
        names.reserve([name])
        return name

    def _name(self, names: Names, op: Operation, prefix: str = "") -> str:
        if "name" in op.properties:
            return self._claim(names, op, prefix + data(op, "name"))
        hint = op.results[0].name_hint or op.name.removeprefix("loop.")
        return self._claim(names, op, names.claim(prefix + hint))

    def _argument(self, number: int, value: SSAValue) -> Port:
        plain = is_tensor(value) or is_memref(value) or scalar_name(value.type)
        require(plain, self.function, f"cannot take a {value.type} at the loop level")
        name = self.buffer_names.claim(value.name_hint or f"arg{number}")
        self._claim(self.buffer_names, self.function, name)
        shape = list(map(Affine, shape_of(value)))
        users = [use.operation for use in value.uses if use.operation.name == "loop.dim"]
        for dimension in (n for n, size in enumerate(shape_of(value)) if size == DYNAMIC):
            own = [op for op in users if integer(op, "dimension") == dimension]
            if own:
                symbol = self._name(self.variable_names, own[0], "%")
            else:
                symbol = self.variable_names.claim(f"%{name}.{dimension}")
                self._claim(self.variable_names, self.function, symbol)
            shape[dimension] = Affine.of(symbol)
            self.values.update((op.results[0], index(symbol)) for op in own)
        self.names[value] = name
        self.buffers[name] = Buffer(name, element_name(value), tuple(shape), "argument")
        return self._port(value)

    def _affine(
        self, op: Operation, key: str, operands: Sequence[SSAValue] | None = None
    ) -> tuple[Affine, ...]:
        dims = [self.values[v].attribute for v in (op.operands if operands is None else operands)]
        return self._applied(op, key, dims)

    def _applied(self, op: Operation, key: str, dims: Sequence[Affine]) -> tuple[Affine, ...]:
        if (results := from_map(data(op, key), dims)) is None:
            raise invalid(op, f"needs '{key}' to be affine")
        return results

    def _declare(self, op: Operation, shape: Iterable[Affine], **fields: Any) -> Buffer:
        name, shape, layout = self._name(self.buffer_names, op), tuple(shape), None
        if "layout" in op.properties:
            layout = self._applied(op, "layout", list(map(Affine.of, coordinates(len(shape)))))
        element, caches = element_name(op.results[0]), _optional(op, "caches")
        self.names[op.results[0]] = name
        shared = "shared" in op.properties
        buffer = Buffer(name, element, shape, caches=caches, layout=layout, shared=shared, **fields)
        first = self.buffers.setdefault(name, buffer)
        same = first is buffer or (first.role == buffer.role and vars(first) == vars(buffer))
        require(same, op, f"differs from the earlier allocation of '{name}'")
        return first

    def _body(self, block: Block, variables: Sequence[str] = ()) -> Body:
        outer, owner = set(self.in_scope), cast(Operation, block.parent_op())
        for argument, name in zip(block.args, variables):
            require(not name.startswith(("%", "@")), owner, f"cannot name a variable '{name}'")
            self.values[argument] = index(self._claim(self.variable_names, owner, name))
        body = tuple(node for op in block.ops for node in self._nodes(op))
        self.in_scope = outer
        return body

    def _nodes(self, op: Operation) -> Iterator[Node]:
        match op.name:
            case "loop.stage":
                yield self._stage(op)
            case "loop.for":
                yield self._loop(op)
            case "loop.branch":
                sides = (self._body(block) for region in op.regions for block in region.blocks)
                yield If(self.names[op.operands[0]], *sides)
            case "loop.case":
                sides = (self._body(region.block) for region in op.regions)
                yield Case(tuple(self._constraints(op)), *sides)
            case "loop.while":
                variable = data(op, "variable")
                head, body = (self._body(region.block, [variable]) for region in op.regions)
                yield While(variable, head, self.names[op.operands[0]], body)
            case "loop.let":
                symbol = self._name(self.variable_names, op, "%")
                self.values[op.results[0]] = index(symbol)
                yield Let(symbol, self.names[op.operands[0]])
            case "loop.alloc":
                yield self._alloc(op)
            case "loop.result":
                self._declare(op, self._affine(op, "shape"), role="result")
            case "loop.constant" | "loop.global":
                array, role = data(op, "value").array, op.name.removeprefix("loop.")
                self._declare(op, map(Affine, array.shape), role=role, data=array)
            case "loop.dim" | "loop.yield" | "func.return":
                pass
            case _:
                require(is_directive(op), op, "cannot stand in a function at the loop level")

    def _alloc(self, op: Operation) -> Alloc:
        groups = segments(op)
        buffer = self._declare(op, self._affine(op, "shape", groups[0]))
        origin, extents = (Affine(),) * len(buffer.shape), buffer.shape
        if "origin" in op.properties:
            origin = self._affine(op, "origin", groups[1])
            extents = self._affine(op, "extents", groups[2])
        return Alloc(buffer.name, origin, extents, **_options(op, loop.ALLOC_OPTIONS))

    def _loop(self, op: Operation) -> Loop:
        variables = _strings(data(op, "variables"))
        bounds = iter(self._affine(op, "bounds"))
        groups = [tuple(islice(bounds, size)) for size in ints(op, "groups")]
        ranges = tuple(map(Range, variables, groups[::2], groups[1::2]))
        body = self._body(body_of(op), variables)
        return Loop(data(op, "label"), ranges, body, **_options(op, loop.LOOP_OPTIONS))

    def _constraints(self, op: Operation) -> list[Affine]:
        sides = self._affine(op, "constraints")
        return [large - small for small, large in zip(sides[::2], sides[1::2])]

    def _stage(self, op: Operation) -> Stage:
        block, axes = body_of(op), _strings(data(op, "axes"))
        require(
            not any(a.startswith(("%", "@")) for a in axes), op, "has an axis named as a symbol"
        )
        self.values.update(zip(block.args, map(index, axes)))
        constraints: dict[str, list[Affine]] = {name: [] for name in loop.CONSTRAINTS}
        checks: list[Check] = []
        stores: list[Store] = []
        for inner in block.ops:
            if inner.name in constraints:
                constraints[inner.name] += self._constraints(inner)
            elif inner.name == "loop.check":
                [condition] = self._operands(inner)
                checks.append(Check(condition, data(inner, "message"), location_of(inner)))
            elif inner.name == "loop.store":
                value, buffer = self._operand(inner, inner.operands[0]), inner.operands[1]
                stores.append(Store(self.names[buffer], self._subscripts(inner, 2), value))
            else:
                self._evaluate(inner)
        domain, terms, guards = map(tuple, constraints.values())
        return Stage(
            data(op, "name"),
            integer(op, "serial"),
            axes,
            domain,
            self._affine(op, "binding"),
            tuple(stores),
            tuple(checks),
            guards,
            location_of(op),
            reduction=axes[len(axes) - _options(op, ["reduction"]).get("reduction", 0) :],
            terms=terms,
            **_options(op, ("role", "context", *loop.FLAGS)),
        )

    def _operand(self, op: Operation, value: SSAValue) -> Expr:
        require(value in self.values, op, "uses a buffer as a value: it needs a 'loop.load'")
        return self.values[value]

    def _operands(self, op: Operation) -> list[Expr]:
        return [self._operand(op, value) for value in op.operands]

    def _subscripts(self, op: Operation, first: int) -> tuple[Expr, ...]:
        operands = [self._operand(op, value) for value in op.operands[first:]]
        computed = {f"@{n}": value for n, value in enumerate(operands) if value.affine is None}
        dims = [value.affine or Affine.of(f"@{n}") for n, value in enumerate(operands)]
        positions = self._applied(op, "indices", dims)
        alone = {Affine.of(name): value for name, value in computed.items()}
        return tuple(alone.get(p) or rewrite([index(p)], computed=computed)[0] for p in positions)

    def _evaluate(self, op: Operation) -> None:
        if op.results:
            self.values[op.results[0]] = self._expression(op, element_name(op.results[0]))

    def _expression(self, op: Operation, type: str) -> Expr:
        match op.name:
            case "arith.constant":
                return constant(cast(Any, op.properties["value"]).value.data, type)
            case "loop.index":
                return index(self._affine(op, "value")[0], type)
            case "loop.holds":
                return holds(self._constraints(op)[0])
            case "loop.load":
                return load(self.names[op.operands[0]], self._subscripts(op, 1), type)
            case "loop.if":
                for inner in inner_ops(op):
                    self._evaluate(inner)
                ends = (terminator(region.block) for region in op.regions)
                return node("if", [e for end in (op, *ends) for e in self._operands(end)], type)
        require("roundingmode" not in op.properties, op, "cannot have a rounding mode in a stage")
        flag = APPROXIMATE if has_flag(op, "fastmath", APPROXIMATE) else None
        return node(op.name, self._operands(op), type, predicate_of(op) or flag)
