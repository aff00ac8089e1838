"""Builds te stages, the loops that stand in where no stage fits, and their run-time checks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from plait.dialects.base import clone, segment_sizes, set_name
from plait.dialects.builder import Builder
from plait.dialects.shapes import DYNAMIC, INDEX, element_of, is_tensor, shape_of
from plait.dialects.structure import data, terminator
from plait.support.names import Names
from plait.transforms.to_te.indices import ZERO, Index, IndexBuilder, known
from plait.transforms.to_te.unused import is_scalar_body

Values = Sequence[SSAValue]
Element = Callable[[list[Index]], Values]
"""Builds the elements at a position, one for each result."""
Step = Callable[[list[Index], Values], Values]
"""Builds one trip of some loops, from their indices and the values that they carry."""


def axis_names(loops: Iterable[int]) -> list[str]:
    return [f"d{loop}" for loop in loops]


def tensor_like(shaped: SSAValue) -> Attribute:
    """The type of the stage that computes the contents of a tensor or memref."""
    if is_tensor(shaped):
        return shaped.type
    return builtin.TensorType(element_of(shaped), shape_of(shaped))


class StageBuilder(IndexBuilder):
    """Converts the ops of one function, one at a time."""

    def __init__(self, function: Operation, names: Names, called: Collection[str]) -> None:
        super().__init__(function)
        self.names = names
        self.arguments_are_distinct = data(function, "sym_name") not in called
        """Memrefs from outside never overlap, but a call may pass one twice."""
        self._source = function
        self._checked: set[tuple[Block, Index, Index]] = set()

    def start(self, source: Operation, build: Builder) -> None:
        """Begin on the op that is to be replaced."""
        self._source, self.point, self.location = source, build.point, build.location

    @property
    def name(self) -> str:
        """The name that was chosen for the source op's stage."""
        return self._source.results[0].name_hint or ""

    def describe(self, operand: SSAValue, dimension: int | None = None) -> str:
        position = list(self._source.operands).index(operand)
        name = f"%{operand.name_hint}" if operand.name_hint else f"operand {position}"
        return name if dimension is None else f"dimension {dimension} of {name}"

    def check(self, condition: SSAValue, requirement: str) -> None:
        message = builtin.StringAttr(f"{self._source.name}: {requirement}")
        self.op("cf.assert", [condition], properties={"msg": message})

    def check_equal(self, left: Index, right: Index, requirement: str) -> None:
        if left != right and (key := (self.point.block, left, right)) not in self._checked:
            self._checked.add(key)
            self.check(self.compare("eq", left, right), requirement)

    def common_size(self, dimensions: Sequence[tuple[SSAValue, int]]) -> Index:
        """The size that some operands' dimensions share, after checking that they do."""
        sizes = [(self.size(*dimension), dimension) for dimension in dimensions]
        size, source = min(sizes, key=lambda entry: known(entry[0]) is None)
        for other, dimension in sizes:
            if other != size:
                requirement = f"{self.describe(*dimension)} must equal {self.describe(*source)}"
                self.check_equal(other, size, requirement)
        return size

    def common_sizes(self, operands: Values) -> list[Index]:
        dimensions = range(len(shape_of(operands[0])))
        return [self.common_size([(operand, d) for operand in operands]) for d in dimensions]

    def read(self, shaped: SSAValue, position: Iterable[Index]) -> SSAValue:
        name = "tensor.extract" if is_tensor(shaped) else "memref.load"
        return self.value(name, shaped, *map(self.materialize, position), type=element_of(shaped))

    def insert_element(
        self, element: SSAValue, tensor: SSAValue, position: Iterable[Index]
    ) -> SSAValue:
        indices = map(self.materialize, position)
        result = self.value("tensor.insert", element, tensor, *indices, type=tensor.type)
        set_name(result, tensor.name_hint)
        return result

    def copy_body(self, body: Block, position: Sequence[Index]) -> Values:
        """Copy a body that takes a position, and return what it yields."""
        return self.apply_body(body, [self.materialize(index) for index in position])

    def apply_body(self, body: Block, arguments: Values) -> Values:
        values = dict[SSAValue, SSAValue](zip(body.args, arguments))
        for op in list(body.ops)[:-1]:
            self.insert(clone(op, values))
        return [values.get(value, value) for value in terminator(body).operands]

    def choose(
        self, conditions: Values, then: Callable[[], SSAValue], otherwise: Callable[[], SSAValue]
    ) -> SSAValue:
        """`then()` where all the conditions hold. The side that is not taken reads nothing."""
        if not conditions:
            return then()
        condition, blocks = self.all_of(conditions), [Block(), Block()]
        for block, side in zip(blocks, (then, otherwise)):
            with self.at(block):
                self.op("scf.yield", [side()])
        types = terminator(blocks[0]).operand_types
        return self.op("scf.if", [condition], types, blocks=blocks).results[0]

    def declared_sizes(self, result: Attribute, sizes: Sequence[Index]) -> list[Index]:
        """The sizes, with each that the type fixes checked and replaced by its constant."""
        declared = list(sizes)
        for dimension, static in enumerate(shape_of(result)):
            if static != DYNAMIC:
                declared[dimension] = self.index(static)
                requirement = f"dimension {dimension} of the result must be {static}"
                self.check_equal(sizes[dimension], declared[dimension], requirement)
        return declared

    def _dynamic_sizes(self, result: Attribute, sizes: Sequence[Index]) -> list[SSAValue]:
        declared = zip(shape_of(result), self.declared_sizes(result, sizes))
        return [self.materialize(size) for static, size in declared if static == DYNAMIC]

    def compute(
        self,
        name: str,
        axes: Sequence[str],
        types: Sequence[Attribute],
        sizes: Sequence[Index],
        element: Element,
    ) -> Values:
        operands, block = self._dynamic_sizes(types[0], sizes), self._block(axes, ())
        with self.at(block):
            self.op("te.yield", element(self.indices(block.args)))
        properties = {"name": builtin.StringAttr(name), "axes": _strings(axes)}
        results = self.op("te.compute", operands, types, properties, [block]).results
        set_name(results[0], name)
        return results

    def stage(self, sizes: Sequence[Index], element: Element) -> Values:
        """The stage that computes all the source op's results."""
        axes = axis_names(range(len(sizes)))
        return self.compute(self.name, axes, self._source.result_types, sizes, element)

    def like(self, name: str, shaped: SSAValue, element: Element) -> SSAValue:
        """A stage with the shape and the element type of a tensor or memref."""
        sizes = self.sizes(shaped)
        axes = axis_names(range(len(sizes)))
        return self.compute(name, axes, [tensor_like(shaped)], sizes, element)[0]

    def as_tensor(self, shaped: SSAValue, stem: str) -> SSAValue:
        """A tensor itself, or what a memref holds now."""
        if is_tensor(shaped):
            return shaped
        return self.like(self.names.claim(stem), shaped, lambda at: [self.read(shaped, at)])

    def tabulate(self, sizes: Sequence[Index], element: Element) -> Values:
        """Like `stage`, for an op with a body: one that no stage can hold runs in loops."""
        if is_scalar_body(self._source):
            return self.stage(sizes, element)

        def step(position: list[Index], carried: Values) -> Values:
            return [self.insert_element(element(position)[0], carried[0], position)]

        (result,) = self._source.result_types
        empty = self.value("tensor.empty", *self._dynamic_sizes(result, sizes), type=result)
        return self.loops(sizes, [empty], step)

    def store(self, name: str, tensor: SSAValue, memref: SSAValue) -> None:
        self.op("te.store", [tensor, memref], properties={"name": builtin.StringAttr(name)})

    def reduce(
        self, axes: Sequence[str], extents: Sequence[Index], initial: Values, step: Step
    ) -> Values:
        bounds = [self.materialize(bound) for bound in [ZERO] * len(axes) + list(extents)]
        block = self._block(axes, initial)
        with self.at(block):
            indices, accumulators = block.args[: len(axes)], block.args[len(axes) :]
            self.op("te.yield", step(self.indices(indices), accumulators))
        types, properties = [value.type for value in initial], {"axes": _strings(axes)}
        return self.op("te.reduce", [*bounds, *initial], types, properties, [block]).results

    def loops(
        self,
        extents: Sequence[Index],
        carried: Values,
        step: Step,
        names: Sequence[str] = (),
        depth: int = 0,
    ) -> Values:
        """A nest of `affine.for`, whose induction variables are named like a stage's axes.

        `names` are for the carried values, and `depth` counts the loops that are already open.
        """
        bounds = [_upper_bound(extent, self.materialize) for extent in extents]

        def nest(position: list[Index], carried: Values) -> Values:
            if len(position) == len(extents):
                return step(position, carried)
            block = self._block(axis_names([depth + len(position)]), carried)
            for argument, name in zip(block.args[1:], names):
                set_name(argument, name)
            with self.at(block):
                inner = nest([*position, self.index(block.args[0])], block.args[1:])
                self.op("affine.yield", inner)
            bound, operands = bounds[len(position)]
            properties = {
                "lowerBoundMap": builtin.AffineMapAttr(AffineMap.constant_map(0)),
                "upperBoundMap": builtin.AffineMapAttr(bound),
                "step": builtin.IntegerAttr(1, INDEX),
                **segment_sizes((), operands, carried),
            }
            types = [value.type for value in carried]
            return self.op("affine.for", [*operands, *carried], types, properties, [block]).results

        return nest([], carried)

    @staticmethod
    def _block(axes: Sequence[str], carried: Values) -> Block:
        block = Block(arg_types=[INDEX] * len(axes) + [value.type for value in carried])
        for argument, axis in zip(block.args, axes):
            set_name(argument, axis)
        return block


def _strings(strings: Iterable[str]) -> Attribute:
    return builtin.ArrayAttr(map(builtin.StringAttr, strings))


def _upper_bound(
    extent: Index, materialize: Callable[[Index], SSAValue]
) -> tuple[AffineMap, list[SSAValue]]:
    if known(extent) is not None:
        return AffineMap(0, 0, (extent,)), []
    return AffineMap(0, 1, (AffineExpr.symbol(0),)), [materialize(extent)]
