"""Runs a declared loop tree point by point, and fails on any access outside a buffer."""

from functools import cache

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block

from plait.dialects.arith import PREDICATES
from plait.dialects.base import create
from plait.dialects.scalars import numpy_type, scalar_type
from plait.interpreter import numbers
from plait.interpreter.machine import Frame, plan_op
from plait.nest.affine import solved_for
from plait.nest.tree import Alloc, If, Let, Loop, Stage, While
from plait.support.errors import CallError
from plait.transforms import to_te
from plait.transforms.inline_calls import inline_calls
from plait.transforms.to_loop import convert


def program_of(module):
    inline_calls(module, "main")
    to_te.convert(module)
    return convert(module, "main")


@cache
def _step(name, operands, result, predicate):
    """Scalar ops mean what they mean to the interpreter."""
    properties = (
        {"predicate": IntegerAttr(PREDICATES[name].index(predicate), 64)} if predicate else {}
    )
    block = Block(arg_types=map(scalar_type, operands))
    return plan_op(create(name, block.args, [scalar_type(result)], properties))


class Evaluator:
    def __init__(self, program):
        self.program = program
        self.arrays = {
            n: np.array(b.data) for n, b in program.buffers.items() if b.data is not None
        }
        self.executed = 0
        """How many stores have run."""

    def __call__(self, *arguments):
        self.variables = {}
        for port, array in zip(self.program.arguments, arguments, strict=True):
            self.arrays[port.buffer] = array
            for size, actual in zip(self.program.buffers[port.buffer].shape, array.shape):
                self.variables.update(dict.fromkeys(size.variables, actual))
        for port in self.program.results:
            self.arrays.pop(port.buffer, None)
        with np.errstate(all="ignore"):
            self.run(self.program.body)
        results = tuple(self.array(port.buffer) for port in self.program.results)
        return results[0] if len(results) == 1 else results or None

    def array(self, name):
        if name not in self.arrays:
            assert self.program.buffers[name].role == "result", f"{name} is not allocated"
            self.allocate(name)
        return self.arrays[name]

    def allocate(self, name):
        buffer = self.program.buffers[name]
        self.arrays[name] = np.full(
            list(map(self.affine, buffer.shape)), 77, numpy_type(buffer.element)
        )

    def affine(self, value):
        total = value.constant
        for atom, factor in value.terms:
            is_variable = isinstance(atom, str)
            part = self.variables[atom] if is_variable else self.affine(atom[0]) // atom.divisor
            total += factor * part
        return total

    def run(self, body):
        for node in body:
            match node:
                case Alloc():
                    self.allocate(node.buffer)
                case Let():
                    self.variables[node.symbol] = int(self.arrays[node.source])
                case If():
                    self.run(node.then if self.arrays[node.flag] else node.otherwise)
                case While():
                    self.variables[node.variable] = 0
                    while self.run(node.head) or self.arrays[node.flag]:
                        self.run(node.body)
                    del self.variables[node.variable]
                case Loop():
                    self.loop(node)
                case Stage():
                    self.stage(node)
        # The top level's symbols stay, to size a result that has no elements to store.
        for node in () if body is self.program.body else body:
            if isinstance(node, Alloc):
                del self.arrays[node.buffer]
            elif isinstance(node, Let):
                del self.variables[node.symbol]

    def loop(self, loop):
        [variable], first = loop.variables, loop.stages[0]
        if first.reduction[:1] == (variable,) and self.holds(first.domain):
            self.store(first.stores, first.init)
        ranges = [self.range(stage, variable) for stage in loop.stages]
        for value in range(min(r.start for r in ranges), max(r.stop for r in ranges)):
            self.variables[variable] = value
            self.run(loop.body)
        self.variables.pop(variable, None)

    def range(self, stage, variable):
        bounds = [
            solved_for(c, variable)
            for c in (*stage.domain, *stage.terms)
            if c.variables - self.variables.keys() == {variable} and c.is_linear_in(variable)
        ]
        start = max(self.affine(bound) for is_lower, bound in bounds if is_lower)
        return range(
            start, 1 + min(self.affine(bound) for is_lower, bound in bounds if not is_lower)
        )

    def holds(self, constraints):
        return all(self.affine(constraint) >= 0 for constraint in constraints)

    def stage(self, stage):
        if self.holds((*stage.domain, *stage.terms)):
            for check in stage.checks:
                if not self.value(check.condition, {}):
                    raise CallError(check.message, check.location)
            self.store(stage.stores, [store.value for store in stage.stores])

    def store(self, stores, values):
        known = {}
        writes = [
            (store.buffer, self.place(store.buffer, store.indices, known), self.value(value, known))
            for store, value in zip(stores, values, strict=True)
        ]
        for buffer, place, value in writes:
            assert self.array(buffer).dtype == value.dtype
            self.array(buffer)[place] = value
            self.executed += 1

    def place(self, buffer, indices, known):
        assert all(position.type == "index" for position in indices)
        place = tuple(int(self.value(position, known)) for position in indices)
        pairs = zip(place, self.array(buffer).shape, strict=True)
        assert all(0 <= position < size for position, size in pairs), f"{buffer}{list(place)}"
        return place

    def value(self, expr, known):
        if expr not in known:
            known[expr] = self._compute(expr, known)
        return known[expr]

    def _compute(self, expr, known):
        match expr.op:
            case "constant":
                return numbers.constant(expr.attribute, expr.type)
            case "affine":
                return numbers.constant(self.affine(expr.attribute), expr.type)
            case "holds":
                return np.bool_(self.affine(expr.attribute) >= 0)
            case "load":
                return self.array(expr.attribute)[self.place(expr.attribute, expr.args, known)]
            case "if":
                return self.value(expr.args[1 if self.value(expr.args[0], known) else 2], known)
        step = _step(expr.op, tuple(arg.type for arg in expr.args), expr.type, expr.attribute)
        return step(Frame({}), *(self.value(arg, known) for arg in expr.args))
