"""Removes the checks that cannot fail, and the integer arithmetic that is known already.

Each integer is an affine expression, in variables that are bounded by constants, launch sizes,
loop bounds, the branches taken and the checks passed. One that could wrap is a new variable.
Values with one expression become one value, or a constant.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterator

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from plait.dialects import gpu
from plait.dialects.arith import predicate_of
from plait.dialects.base import ints, set_name
from plait.dialects.builder import Builder
from plait.dialects.scalars import bit_width, is_signless, scalar_name
from plait.dialects.structure import body_of, constant_integer, integer, producer
from plait.lowering.gpu.ranges.arithmetic import Bounded, either, evaluate
from plait.lowering.gpu.ranges.knowledge import Comparison, Knowledge, negated
from plait.lowering.gpu.unused import erase_unused
from plait.nest.affine import Affine
from plait.targets.gpu import MOST_BLOCK, MOST_GRID
from plait.transforms.integers import wrapped

_LAUNCH = (
    ("gpu.block_id", "gpu.grid_dim", "known_grid_size", MOST_GRID),
    ("gpu.thread_id", "gpu.block_dim", "known_block_size", MOST_BLOCK),
)

Available = ChainMap[Hashable, SSAValue]
"""The values that dominate a point, by their types and expressions."""


def _bits(value: SSAValue) -> int | None:
    """The width of a scalar integer. An i1 is a condition instead."""
    name = scalar_name(value.type) or ""
    return bit_width(name) if is_signless(name) and name != "i1" else None


def _truth(condition: SSAValue) -> bool | None:
    number = constant_integer(condition)
    return None if number is None else bool(number)


class _Function:
    def __init__(self, function: Operation) -> None:
        self._body = body_of(function)
        self._values: dict[SSAValue, Affine] = {}
        self._constants: dict[tuple[Attribute, int], SSAValue] = {}
        known = Knowledge()
        for index, size, key, limits in _LAUNCH if function.name == "gpu.func" else ():
            stated = ints(function, key) if key in function.properties else (0, 0, 0)
            for axis, (fixed, limit) in enumerate(zip(stated, limits)):
                count = Affine(fixed) if fixed > 0 else known.variable([1], [limit])
                known.named[size, axis] = count
                known.named[index, axis] = known.variable([0], [count - 1])
        self._visit(self._body, known, ChainMap())

    def _visit(self, block: Block, known: Knowledge, available: Available) -> None:
        for argument in block.args:
            if _bits(argument) and argument not in self._values:
                self._values[argument] = self._fitted(argument, None, known)
        for op in list(block.ops):
            if op.name == "cf.assert":
                self._check(op, known)
            for number, region in enumerate(op.regions):
                for inner in region.blocks:
                    self._visit(inner, self._inside(op, number, known), available.new_child())
            if same := self._decided(op, known):
                self._replace(op, same)
            else:
                self._define(op, known, available)

    def _check(self, op: Operation, known: Knowledge) -> None:
        if _truth(op.operands[0]):
            Rewriter.erase_op(op)
        else:
            known.assume(self._implied(op.operands[0], True), relate=False)

    def _inside(self, op: Operation, region: int, outside: Knowledge) -> Knowledge:
        known = outside.nested()
        if op.name == "scf.if":
            known.assume(self._implied(op.operands[0], region == 0), relate=True)
        elif op.name == "scf.for" and _bits(op.operands[0]) and not op.properties:
            lower, upper, step = (self._values[bound] for bound in op.operands[:3])
            if step.value and step.value > 1 and known.is_light(lower):
                trip = known.variable([0], [(upper - lower - 1) // step.value])
                counter = lower + trip * step.value
            else:
                counter = known.variable([lower], [upper - 1])
            self._values[body_of(op).args[0]] = counter
        return known

    def _comparison(self, op: Operation) -> Comparison | None:
        if op.name != "arith.cmpi" or not _bits(op.operands[0]):
            return None
        return str(predicate_of(op)), self._values[op.operands[0]], self._values[op.operands[1]]

    def _implied(self, condition: SSAValue, truth: bool) -> Iterator[Comparison]:
        pending, seen = [(condition, truth)], set[SSAValue]()
        while pending:
            condition, truth = pending.pop()
            op = producer(condition, "arith.cmpi", "arith.xori", "arith.andi", "arith.ori")
            if op is None or condition in seen:
                continue
            seen.add(condition)
            if comparison := self._comparison(op):
                yield comparison if truth else negated(comparison)
            elif op.name == ("arith.andi" if truth else "arith.ori"):
                pending += [(operand, truth) for operand in op.operands]
            elif op.name == "arith.xori" and _truth(op.operands[1]):
                pending.append((op.operands[0], not truth))

    def _decided(self, op: Operation, known: Knowledge) -> SSAValue | None:
        """What a comparison, a connective or a select comes to, if its conditions are known."""
        if comparison := self._comparison(op):
            truth = known.decides(comparison)
            return None if truth is None else self._constant(truth, builtin.i1)
        if op.name == "arith.select" and op.operands[0].type == builtin.i1:
            truth = _truth(op.operands[0])
            return None if truth is None else op.operands[2 - truth]
        if op.name in ("arith.andi", "arith.ori") and op.results[0].type == builtin.i1:
            for one, other in (op.operands, op.operands[::-1]):
                if (truth := _truth(one)) is not None:
                    return other if truth == (op.name == "arith.andi") else one
        return None

    def _define(self, op: Operation, known: Knowledge, available: Available) -> None:
        if len(op.results) != 1 or op.regions or not (bits := _bits(op.results[0])):
            for result in filter(_bits, op.results):
                self._values[result] = self._fitted(result, None, known)
            return
        [result] = op.results
        value = self._values[result] = self._expression(op, bits, known)
        least, most = known.interval(value)
        same = self._constant(wrapped(least, bits), result.type) if least == most else None
        if (same := same or available.setdefault((result.type, value), result)) is not result:
            self._replace(op, same)

    def _expression(self, op: Operation, bits: int, known: Knowledge) -> Affine:
        if op.name == "arith.constant":
            return Affine(wrapped(integer(op, "value"), bits))
        if "dimension" in op.properties and (op.name, gpu.dimension_of(op)) in known.named:
            return known.named[op.name, gpu.dimension_of(op)]
        dialect, _, name = op.name.partition(".")
        if op.name == "arith.select":
            hull = either(known, *(self._values[choice] for choice in op.operands[1:]))
            return self._fitted(op.results[0], hull, known)
        if dialect != "arith" or not all(map(_bits, op.operands)):
            return self._fitted(op.results[0], None, known)
        operands = [self._values[operand] for operand in op.operands]
        if (key := (name, bits, *op.operand_types, *operands)) not in known.named:
            found = evaluate(known, name, operands, _bits(op.operands[0]) or bits)
            known.named[key] = self._fitted(op.results[0], found, known)
        return known.named[key]

    def _fitted(self, value: SSAValue, found: Affine | Bounded | None, known: Knowledge) -> Affine:
        """What was found, if it is sure to fit the value's type."""
        half = 2 ** ((_bits(value) or 64) - 1)
        if found is not None:
            lowers, uppers = ([found], [found]) if isinstance(found, Affine) else found
            least = max(known.interval(Affine.of(bound))[0] for bound in lowers)
            most = min(known.interval(Affine.of(bound))[1] for bound in uppers)
            if -half <= least and most < half:
                if isinstance(found, Affine) and known.is_light(found):
                    return known.facts.simplify(found)
                return known.variable(lowers, uppers)
        return known.variable([-half], [half - 1])

    def _constant(self, number: int, type: Attribute) -> SSAValue:
        if (type, number) not in self._constants:
            constant = Builder(InsertPoint.at_start(self._body)).constant(number, type)
            self._constants[type, number], self._values[constant] = constant, Affine(number)
        return self._constants[type, number]

    def _replace(self, op: Operation, same: SSAValue) -> None:
        name = same.name_hint or op.results[0].name_hint
        Rewriter.replace_op(op, [], [same])
        set_name(same, name)


def use_ranges(module: Operation) -> None:
    for op in list(module.walk()):
        if op.name in ("func.func", "gpu.func") and op.regions[0].blocks:
            _Function(op)
    erase_unused(module)
