"""Writes a derived loop tree as a function of the loop dialect. `from_ir` reads it back."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects import loop
from plait.dialects.arith import keyword_properties
from plait.dialects.attributes import Elements, ElementsAttr
from plait.dialects.base import create, int_array, segment_sizes, set_name
from plait.dialects.builder import Builder
from plait.dialects.scalars import scalar_type
from plait.dialects.shapes import DYNAMIC, INDEX
from plait.nest.affine import Affine
from plait.nest.affine_maps import to_map
from plait.nest.expr import Expr
from plait.nest.storage import coordinates, storage_shape
from plait.nest.tree import Alloc, Body, Buffer, Case, If, Let, Loop, Program, Stage, While
from plait.support.names import Names

_WRITTEN_OUT = 16
"""Data with more elements than this is a blob."""

Properties = dict[str, Attribute]


def to_ir(program: Program) -> Operation:
    assert program.derived
    return _Writer(program).function()


def _type(kind: str, element: str, shape: Iterable[Affine]) -> Any:
    if kind == "scalar":
        return scalar_type(element)
    sizes = [DYNAMIC if size.value is None else max(size.value, 0) for size in shape]
    shaped = builtin.TensorType if kind == "tensor" else builtin.MemRefType
    return shaped(cast(Any, scalar_type(element)), sizes)


def _attribute(value: str | int | tuple[Any, ...]) -> Attribute:
    if isinstance(value, tuple):
        return builtin.ArrayAttr(map(_attribute, value))
    if value is True:
        return builtin.UnitAttr()
    return builtin.StringAttr(value) if isinstance(value, str) else builtin.IntegerAttr(value, 64)


def _options(node: Alloc | Loop | Stage, keys: Iterable[str]) -> Properties:
    """Those of these fields that do not have their default values."""
    changed = (key for key in keys if getattr(node, key) != getattr(type(node), key))
    return {key: _attribute(getattr(node, key)) for key in changed}


def _sides(constraint: Affine) -> tuple[Affine, Affine]:
    """The two sides of `small <= large`, with no negative term."""
    negative = tuple((atom, -factor) for atom, factor in constraint.terms if factor < 0)
    small = Affine(max(-constraint.constant, 0), negative)
    return small, constraint + small


def _eager(root: Expr) -> Iterator[Expr]:
    """The nodes that are evaluated whenever the root is."""
    seen, pending = {root}, [root]
    while pending:
        yield (expr := pending.pop())
        fresh = [
            a for a in dict.fromkeys(expr.args[: 1 if expr.op == "if" else None]) if a not in seen
        ]
        seen.update(fresh)
        pending += fresh


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.block = Block(
            arg_types=[self._port_type(port.kind, port.buffer) for port in program.arguments]
        )
        self.build = Builder(InsertPoint.at_end(self.block), program.location)
        self.buffers: dict[str, SSAValue] = {}
        self.variables: ChainMap[str, SSAValue] = ChainMap()
        self.values: ChainMap[Expr, SSAValue] = ChainMap()
        self.hints = Names()

    def _port_type(self, kind: str, name: str) -> Attribute:
        buffer = self.program.buffers[name]
        return _type(kind, buffer.element, buffer.shape)

    def _hint(self, name: str) -> str:
        """An SSA name that the printer will leave as it is."""
        return self.hints.claim(re.sub(r"[^\w$.-]|^(?=\d)|^$", "_", name, flags=re.ASCII))

    def _define(
        self, op: str, name: str, operands: Sequence[SSAValue], type: Attribute, known: Properties
    ) -> SSAValue:
        hint = self._hint(name)
        own = {} if hint == name else {"name": builtin.StringAttr(name)}
        [result] = self.build.op(op, operands, [type], known | own).results
        set_name(result, hint)
        return result

    def function(self) -> Operation:
        program = self.program
        for port, argument in zip(program.arguments, self.block.args):
            self.buffers[port.buffer] = argument
            set_name(argument, self._hint(port.buffer))
        for port, argument in zip(program.arguments, self.block.args):
            for dimension, size in enumerate(program.buffers[port.buffer].shape):
                for symbol in size.variables:
                    known: Properties = {"dimension": builtin.IntegerAttr(dimension, 64)}
                    self.variables[symbol] = self._define(
                        "loop.dim", symbol[1:], [argument], INDEX, known
                    )
        for buffer in program.buffers.values():
            if buffer.data is not None:
                self._data(buffer)
        for node in program.body:
            self._results()
            self._body((node,))
        self._results()
        results = [self.buffers[port.buffer] for port in program.results]
        self.build.op("func.return", results)
        signature = builtin.FunctionType.from_lists(self.block.arg_types, [r.type for r in results])
        properties = {"sym_name": builtin.StringAttr(program.name), "function_type": signature}
        function = create("func.func", (), (), properties, [Region(self.block)], program.location)
        function.attributes[loop.NUMERICS] = builtin.StringAttr(program.numerics)
        if program.reordered:
            function.attributes[loop.REORDERED] = _attribute(program.reordered)
        if any(fixed := tuple(port.fixed for port in (*program.arguments, *program.results))):
            function.attributes[loop.FIXED] = _attribute(fixed)
        return function

    def _results(self) -> None:
        """Declare each result as soon as its sizes are known."""
        for port in self.program.results:
            buffer = self.program.buffers[port.buffer]
            symbols = (symbol for size in buffer.shape for symbol in size.variables)
            if port.buffer not in self.buffers and all(s in self.variables for s in symbols):
                shape, operands = self._map(buffer.shape)
                type = self._port_type(port.kind, port.buffer)
                result = self._define("loop.result", port.buffer, operands, type, {"shape": shape})
                self.buffers[port.buffer] = result

    def _storage(self, buffer: Buffer) -> Properties:
        known: Properties = {}
        if buffer.layout is not None:
            layout = to_map(buffer.layout, coordinates(len(buffer.shape)))
            known["layout"] = builtin.AffineMapAttr(layout)
        if buffer.caches is not None:
            known["caches"] = builtin.StringAttr(buffer.caches)
        if buffer.shared:
            known["shared"] = builtin.UnitAttr()
        return known

    def _data(self, buffer: Buffer) -> None:
        assert buffer.data is not None
        type = _type("tensor", buffer.element, buffer.shape)
        is_blob = buffer.data.size > _WRITTEN_OUT and any(buffer.data.strides)
        value = ElementsAttr(Elements(type, buffer.data, buffer.name if is_blob else None))
        known = self._storage(buffer) | {"value": value}
        self.buffers[buffer.name] = self._define(
            f"loop.{buffer.role}", buffer.name, (), type, known
        )

    def _map(
        self, results: Sequence[Affine], others: Mapping[str, SSAValue] | None = None
    ) -> tuple[Attribute, list[SSAValue]]:
        names = list(dict.fromkeys(name for result in results for name in sorted(result.variables)))
        operands = [(others or {}).get(name) or self.variables[name] for name in names]
        return builtin.AffineMapAttr(to_map(results, names)), operands

    @contextmanager
    def _block(self, variables: Sequence[str] = (), hints: Iterable[str] = ()) -> Iterator[Block]:
        block = Block(arg_types=[INDEX] * len(variables))
        for argument, hint in zip(block.args, hints):
            set_name(argument, hint)
        outer = self.variables, self.values
        self.variables = self.variables.new_child(dict(zip(variables, block.args)))
        self.values = self.values.new_child()
        with self.build.at(block):
            yield block
        self.variables, self.values = outer

    def _region(
        self, body: Body, variables: Sequence[str] = (), hints: Iterable[str] = ()
    ) -> Block:
        with self._block(variables, hints) as block:
            self._body(body)
            self.build.op("loop.yield")
        return block

    def _body(self, body: Body) -> None:
        for node in body:
            match node:
                case Stage():
                    self._stage(node)
                case Alloc():
                    self._alloc(node)
                case Let():
                    source = [self.buffers[node.source]]
                    self.variables[node.symbol] = self._define(
                        "loop.let", node.symbol[1:], source, INDEX, {}
                    )
                case Loop():
                    self._loop(node)
                case If():
                    blocks = [
                        self._region(side) for side in node.bodies[: 1 + bool(node.otherwise)]
                    ]
                    branch = self.build.op("loop.branch", [self.buffers[node.flag]], blocks=blocks)
                    if not node.otherwise:
                        branch.add_region(Region())
                case Case():
                    pairs, operands = self._constraints(node.conditions)
                    blocks = list(map(self._region, node.bodies))
                    self.build.op("loop.case", operands, (), {"constraints": pairs}, blocks)
                case While():
                    hints = [self._hint(node.variable)]
                    blocks = [self._region(side, [node.variable], hints) for side in node.bodies]
                    known = {"variable": builtin.StringAttr(node.variable)}
                    self.build.op("loop.while", [self.buffers[node.flag]], (), known, blocks)

    def _alloc(self, alloc: Alloc) -> None:
        buffer = self.program.buffers[alloc.buffer]
        lists = {"shape": buffer.shape}
        if alloc.extents != buffer.shape or any(at != Affine() for at in alloc.origin or ()):
            lists |= {"origin": alloc.origin or (), "extents": alloc.extents or ()}
        known, groups = self._storage(buffer), [list[SSAValue]() for _ in range(3)]
        for number, (key, results) in enumerate(lists.items()):
            known[key], groups[number] = self._map(results)
        known |= _options(alloc, loop.ALLOC_OPTIONS)
        type = _type("memref", buffer.element, storage_shape(buffer, alloc))
        known |= segment_sizes(*groups)
        operands = [value for group in groups for value in group]
        self.buffers[buffer.name] = self._define("loop.alloc", buffer.name, operands, type, known)

    def _loop(self, node: Loop) -> None:
        groups = [group for range in node.ranges for group in (range.starts, range.ends)]
        bounds, operands = self._map([bound for group in groups for bound in group])
        known = {
            "label": builtin.StringAttr(node.label),
            "variables": _attribute(node.variables),
            "bounds": bounds,
            "groups": int_array(map(len, groups)),
        }
        known |= _options(node, loop.LOOP_OPTIONS)
        block = self._region(node.body, node.variables, list(map(self._hint, node.variables)))
        self.build.op("loop.for", operands, (), known, [block])

    def _stage(self, stage: Stage) -> None:
        self.build.location = stage.location
        binding, operands = self._map(stage.binding)
        guards = self._constraints(stage.guards)
        known = {
            "name": builtin.StringAttr(stage.name),
            "serial": builtin.IntegerAttr(stage.serial, 64),
            "axes": _attribute(stage.axes),
            "binding": binding,
        }
        known |= _options(stage, ("role", "context", *loop.FLAGS))
        if stage.reduction:
            known["reduction"] = _attribute(len(stage.reduction))
        hints = (axis.removeprefix(f"{stage.name}.") for axis in stage.axes)
        with self._block(stage.axes, hints) as block:
            lists = self._constraints(stage.domain), self._constraints(stage.terms), guards
            for name, (pairs, values) in zip(loop.CONSTRAINTS, lists):
                if cast(Any, pairs).data.results:
                    self.build.op(name, values, (), {"constraints": pairs})
            self._statement(stage)
            self.build.op("loop.yield")
        self.build.op("loop.stage", operands, (), known, [block])
        self.build.location = self.program.location

    def _constraints(self, constraints: Iterable[Affine]) -> tuple[Attribute, list[SSAValue]]:
        return self._map([side for constraint in constraints for side in _sides(constraint)])

    def _statement(self, stage: Stage) -> None:
        for check in stage.checks:
            condition, self.build.location = self._value(check.condition), check.location
            self.build.op(
                "loop.check", [condition], (), {"message": builtin.StringAttr(check.message)}
            )
            self.build.location = stage.location
        stores = [(s, self._value(s.value), *self._subscripts(s.indices)) for s in stage.stores]
        for store, value, indices, operands in stores:
            target = self.buffers[store.buffer]
            self.build.op("loop.store", [value, target, *operands], (), {"indices": indices})

    def _subscripts(self, indices: Sequence[Expr]) -> tuple[Attribute, list[SSAValue]]:
        others = {f"@{n}": self._value(i) for n, i in enumerate(indices) if i.affine is None}
        return self._map([i.affine or Affine.of(f"@{n}") for n, i in enumerate(indices)], others)

    def _value(self, root: Expr) -> SSAValue:
        pending = [root]
        while pending:
            if pending[-1] in self.values:
                pending.pop()
            elif missing := [e for e in self._inputs(pending[-1]) if e not in self.values]:
                pending += reversed(missing)
            else:
                self.values[pending[-1]] = self._operation(pending[-1])
        return self.values[root]

    def _inputs(self, expr: Expr) -> Sequence[Expr]:
        """What stands before the expression's own op."""
        if expr.op == "load":
            return [position for position in expr.args if position.affine is None]
        if expr.op != "if":
            return expr.args
        test, then, otherwise = expr.args
        shared = set(_eager(then))
        return [test, *(e for e in _eager(otherwise) if e in shared and e.args)]

    def _operation(self, expr: Expr) -> SSAValue:
        type = scalar_type(expr.type)
        if expr.number is not None:
            return self.build.constant(expr.number, type)
        if expr.op == "affine":
            value, operands = self._map([expr.attribute])
            if expr.type == "index" and Affine.of(min(expr.variables)) == expr.attribute:
                return operands[0]
            return self.build.value("loop.index", *operands, type=type, value=value)
        if expr.op == "holds":
            pair, operands = self._constraints([expr.attribute])
            return self.build.value("loop.holds", *operands, type=type, constraints=pair)
        if expr.op == "load":
            indices, operands = self._subscripts(expr.args)
            buffer = self.buffers[expr.attribute]
            return self.build.value("loop.load", buffer, *operands, type=type, indices=indices)
        if expr.op == "if":
            blocks = list(map(self._side, expr.args[1:]))
            return self.build.op(
                "loop.if", [self.values[expr.args[0]]], [type], None, blocks
            ).results[0]
        known = keyword_properties(expr.op, expr.attribute)
        return self.build.op(expr.op, [self.values[a] for a in expr.args], [type], known).results[0]

    def _side(self, expr: Expr) -> Block:
        with self._block() as block:
            self.build.op("loop.yield", [self._value(expr)])
        return block
