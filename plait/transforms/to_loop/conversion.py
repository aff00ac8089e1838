"""The state of one function's conversion, and the table of rules that convert ops.

A scalar stays an expression, loads included, until a statement uses it. Before a buffer is
written, the expressions that read it and are still needed are saved in temporaries.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue

from plait.dialects.base import location_of, unsupported
from plait.dialects.shapes import Mixed, element_name, mixed, shape_of
from plait.dialects.structure import producer, symbol, terminator, used_from_above
from plait.nest.affine import Affine
from plait.nest.expr import TRUE, Expr, index, postorder
from plait.nest.facts import Facts
from plait.nest.tree import Buffer
from plait.support.names import Names
from plait.transforms.to_loop.arrays import Array, Shape, Value, View, buffers_of
from plait.transforms.to_loop.builder import NestBuilder, Scope
from plait.transforms.to_loop.checks import Checks
from plait.transforms.to_loop.liveness import Liveness, written

Rule = Callable[["Conversion", Operation], Value | Sequence[Value] | None]
RULES: dict[str, Rule] = {}
R = TypeVar("R", bound=Rule)

CHEAP = 16
"""A loop recomputes a value from outside that takes at most this many operations."""
SHARED = 64
"""A value with several uses is computed once if it takes more, so that code does not blow up."""


def rule(names: str) -> Callable[[R], R]:
    """Register the function that converts these ops, and returns what their results stand for."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


class Conversion:
    def __init__(self, definitions: Mapping[str, Operation]) -> None:
        self.nest = NestBuilder()
        self.checks = Checks(self.nest)
        self.liveness = Liveness()
        self.definitions = definitions
        """The module's symbols."""
        self.globals: dict[str, View] = {}
        self.constants: dict[int, View] = {}
        """By the identity of their data."""
        self.stage_names: dict[Operation, str] = {}
        """The names that te ops ask for, claimed before any other."""
        self.owned: set[str] = set()
        """The buffers that hold tensors and may be updated in place."""
        self._values: ChainMap[SSAValue, Value] = ChainMap()
        self._readers: defaultdict[str, dict[SSAValue, None]] = defaultdict(dict)
        """For each mutable buffer, the values that have been bound to something that reads it."""
        self._stems: dict[SSAValue, str] = {}
        self._numbered = Names()

    @property
    def facts(self) -> Facts:
        return self.nest.facts

    def run(self, block: Block, arguments: Iterable[Value] = ()) -> Operation:
        """Convert a block's ops up to its terminator, which is returned."""
        self.bind_all(block.args, arguments)
        end = terminator(block)
        for op in block.ops:
            if op is not end:
                self.convert(op)
        self.nest.location = location_of(end)
        return end

    def convert(self, op: Operation) -> None:
        if op.name.startswith("sched."):
            return
        if op.name not in RULES:
            raise unsupported(op)
        for result in op.results:
            if not element_name(result) or result.type.name == "vector":
                raise unsupported(op, f"plait does not compute with {result.type} here")
        self.nest.location = location_of(op)
        values = RULES[op.name](self, op)
        if values is not None:
            self.bind_all(op.results, values if isinstance(values, Sequence) else [values])

    def bind_all(self, names: Iterable[SSAValue], values: Iterable[Value]) -> None:
        for name, value in zip(names, values):
            self.bind(name, value)

    def bind(self, name: SSAValue, value: Value) -> None:
        if isinstance(value, Expr) and self._deserves_symbol(value):
            value = index(self.nest.affine(value, self.stem(name)))
        elif isinstance(value, Expr) and self._deserves_temporary(name, value):
            value = self.nest.hold(self.stem(name), value)
        self._values[name] = value
        for buffer in buffers_of(value) & self.nest.mutable:
            self._readers[buffer][name] = None

    def _deserves_symbol(self, value: Expr) -> bool:
        """Outside all loops a symbol costs nothing, and keeps the accesses that use it affine."""
        if value.type != "index" or value.affine is not None:
            return False
        return self.nest.at_top or self.nest.is_early(value)

    def _deserves_temporary(self, name: SSAValue, value: Expr) -> bool:
        in_statements = self.nest.scope.kind in ("block", "while")
        return in_statements and name.has_more_than_one_use() and _exceeds(value, SHARED)

    @contextmanager
    def region(self) -> Iterator[None]:
        """Values that are bound in here are forgotten afterwards."""
        self._values = self._values.new_child()
        yield
        self._values = self._values.parents

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        with self.region(), self.nest.inside(scope):
            yield scope

    def value(self, name: SSAValue) -> Value:
        return self._values[name]

    def values(self, names: Iterable[SSAValue]) -> list[Value]:
        return [self._values[name] for name in names]

    def scalar(self, name: Mixed) -> Expr:
        value = index(name) if isinstance(name, int) else self._values[name]
        assert isinstance(value, Expr)
        return value

    def scalars(self, names: Iterable[Mixed]) -> list[Expr]:
        return [self.scalar(name) for name in names]

    def array(self, name: SSAValue) -> Array:
        value = self._values[name]
        assert not isinstance(value, Expr)
        return value

    def affine(self, name: Mixed) -> Affine:
        """An index value as an affine expression, which its later uses in this scope share."""
        if isinstance(name, int):
            return Affine(name)
        if (value := self.scalar(name).affine) is None:
            value = self.nest.affine(self.scalar(name), self.stem(name))
            self._values[name] = index(value)
        return value

    def sizes(self, names: Iterable[Mixed]) -> Shape:
        shape = tuple(map(self.affine, names))
        self.checks.require_sizes(shape)
        return shape

    def result_shape(self, op: Operation, dynamic: Iterable[SSAValue]) -> Shape:
        return self.sizes(mixed(shape_of(op.results[0]), dynamic))

    def stem(self, value: SSAValue) -> str:
        """The value's name. A numbered value is named for its op, or for the global that it is."""
        if value.name_hint:
            return value.name_hint
        if reference := producer(value, "memref.get_global"):
            return symbol(reference, "name")
        if value not in self._stems:
            owner = value.owner
            if isinstance(owner, Operation) and owner.name == "te.compute":
                self._stems[value] = self.stage_names[owner]
            elif isinstance(owner, Operation):
                self._stems[value] = self._numbered.numbered(owner.name.partition(".")[2])
            else:
                self._stems[value] = self._numbered.numbered("arg")
        return self._stems[value]

    def name(self, value: SSAValue, stem: str) -> None:
        self._stems[value] = stem

    def readers(self, buffer: str, op: Operation, inside: bool = False) -> list[SSAValue]:
        """The values that stand for a mutable buffer's present contents and outlive the op."""
        names = self._readers[buffer]
        for name in [name for name in names if name not in self._values]:
            del names[name]
        reading = (name for name in names if buffer in buffers_of(self._values[name]))
        return [name for name in reading if self.liveness.is_needed(name, op, inside)]

    def prepare_write(
        self, buffers: Collection[str], op: Operation, inside: bool = False
    ) -> dict[Expr, Expr]:
        """Save the scalars that the op's writes would change under their later uses.
        Returns the loads that now stand for them."""
        saved: dict[Expr, Expr] = {}
        for buffer in sorted(buffers):
            for name in self.readers(buffer, op, inside):
                if isinstance(value := self._values[name], Expr):
                    if value not in saved:
                        saved[value] = self.nest.hold(self.stem(name), value)
                    self._values[name] = saved[value]
        self.nest.forget(buffers)
        return saved

    def prepare_regions(self, op: Operation, repeated: bool) -> None:
        """Save the scalars that the op's regions would change, or would recompute at a cost."""
        targets = {buffer for name in written(op) for buffer in self._buffers_behind(name)}
        if targets := targets & self.nest.mutable:
            self.prepare_write(targets, op, inside=True)
        for name in used_from_above(op) if repeated else ():
            if not isinstance(value := self._values[name], Expr):
                continue
            if value.type == "index" and value.reads:
                self.affine(name)  # The accesses inside are then affine, and are checked once.
            elif _exceeds(value, CHEAP):
                self._values[name] = self.nest.hold(self.stem(name), value)

    def _buffers_behind(self, name: SSAValue) -> frozenset[str]:
        if reference := producer(name, "memref.get_global"):
            view = self.globals.get(symbol(reference, "name"))
            return buffers_of(view) if view else frozenset()
        return buffers_of(self._values[name]) if name in self._values else frozenset()

    def require_inside(self, array: SSAValue, indices: Sequence[Expr]) -> None:
        for dimension, (position, size) in enumerate(zip(indices, self.array(array).shape)):
            message = f"an index is out of range in dimension {dimension} of '{self.stem(array)}'"
            self.checks.require_index(position, size, message)

    def write(
        self, stem: str, target: Array, indices: Sequence[Expr], value: Expr, internal: bool = False
    ) -> None:
        """Add the stage that stores one element. The caller has called `prepare_write`."""
        for test, view in target.options:
            stores = view.write(indices, value, self.facts)
            if test is TRUE:
                self.nest.emit(stem, stores, internal)
            else:
                with self.nest.inside(self.nest.branch_scope(test)) as scope:
                    self.nest.emit(stem, stores, internal)
                self.nest.branch(scope)

    def copy(self, stem: str, source: Array, target: Array, internal: bool = False) -> None:
        """Add the nest that copies an array over another, which it may overlap."""
        if not buffers_of(source).isdisjoint(buffers_of(target)):
            source = self.duplicate(f"{stem}.source", source)
        with self.nest.box(stem, target.shape) as indices:
            self.write(stem, target, indices, source.read(indices, self.facts), internal)

    def duplicate(self, stem: str, source: Array) -> View:
        """A copy that may be updated in place."""
        view = View.of(self.scratch(stem, source.element, source.shape))
        self.copy(f"{view.buffer.name}#copy", source, view, internal=True)
        return view

    def scratch(self, stem: str, element: str, shape: Shape) -> Buffer:
        buffer = self.nest.allocate(stem, element, shape)
        self.owned.add(buffer.name)
        return buffer

    def updatable(self, tensor: SSAValue, op: Operation, stem: str) -> View:
        """The tensor in a buffer that the op may overwrite: its own if nothing else needs it."""
        array = self.array(tensor)
        if isinstance(array, View) and (buffer := array.buffer.name) in self.owned:
            others = [*self.readers(buffer, op, inside=True), *op.operands]
            arrays = [v for v in self.values(others) if isinstance(v, View)]
            if sum(view.buffer.name == buffer for view in arrays) == 1:
                self.prepare_write([buffer], op, inside=True)
                return array
        return self.duplicate(stem, array)


def _exceeds(value: Expr, limit: int) -> bool:
    """Whether the expression has more operations than this. It looks at no more."""
    visits = count()
    for _ in postorder([value], lambda expr: expr.args and next(visits) <= limit):
        pass
    return next(visits) > limit
