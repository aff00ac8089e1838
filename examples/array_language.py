"""A compiler for a small array language, with plait as its back end.

A program is one expression, read from right to left as in APL:

    +/ (x - y) * x - y      the squared distance between each row of x and of y

The front end makes ops of a dialect of its own, a pass of its own simplifies them, and its
lowerings say what they compute. plait does the rest.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    f32,
)
from xdsl.ir import Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def

import plait
from plait import te
from plait.rewrite import Builder, OpPass, Replacement, error, pattern, remark, rewrite_greedily

VERBS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "%": operator.truediv}


@irdl_op_definition
class Dyad(IRDLOperation):
    """A verb between two arrays. The one of lower rank is repeated along the other's last axes."""

    name = "array.dyad"
    left, right, result = operand_def(TensorType), operand_def(TensorType), result_def(TensorType)
    verb = prop_def(StringAttr)


@irdl_op_definition
class Monad(IRDLOperation):
    """`-` negates, and `+/` sums along the last axis."""

    name = "array.monad"
    operand, result = operand_def(TensorType), result_def(TensorType)
    verb = prop_def(StringAttr)


@te.lowering("array.dyad")
def lower_dyad(op: Dyad, a: te.Tensor, b: te.Tensor) -> te.Tensor:
    low, high = sorted([a.shape, b.shape], key=len)
    if low != high[: len(low)]:
        raise error(op, f"length error: {a.shape} and {b.shape}")
    return te.compute(high, lambda *i: VERBS[op.verb.data](a[i[: a.ndim]], b[i[: b.ndim]]))


@te.lowering("array.monad")
def lower_monad(op: Monad, a: te.Tensor) -> te.Tensor:
    if op.verb.data == "-":
        return te.compute(a.shape, lambda *i: -a[i])
    if not a.ndim:
        raise error(op, "rank error: a number has no axis to sum")
    k = te.reduce_axis((0, a.shape[-1]))
    return te.compute(a.shape[:-1], lambda *i: te.sum(a[(*i, k)], axis=k))


@pattern("array.monad")
def cancel_negations(op: Operation, _: Builder) -> Replacement:
    pair = op, op.operands[0].owner
    if all(isinstance(each, Monad) and each.verb.data == "-" for each in pair):
        remark(op, "two negations cancel")
        return list(pair[1].operands)
    return None


@dataclass(frozen=True)
class Simplify(OpPass):
    name = "array-simplify"

    def run(self, op: Operation) -> None:
        rewrite_greedily(op, [cancel_negations])


def front_end(program: str, shapes: dict[str, tuple[int, ...]]) -> ModuleOp:
    block = Block(arg_types=[TensorType(f32, shape) for shape in shapes.values()])
    names, tokens = dict(zip(shapes, block.args)), [*re.finditer(r"\+/|\w+|\S|$", program)][::-1]

    def apply(verb: re.Match[str], *operands: SSAValue) -> SSAValue:
        shape = max((value.type.get_shape() for value in operands), key=len)
        op = (Monad if len(operands) == 1 else Dyad).create(
            operands=operands,
            result_types=[TensorType(f32, shape[:-1] if verb[0] == "+/" else shape)],
            properties={"verb": StringAttr(verb[0])},
            location=FileLineColLoc(StringAttr("program"), IntAttr(1), IntAttr(verb.start() + 1)),
        )
        block.add_op(op)
        return op.results[0]

    def expression(end: str) -> SSAValue:
        token = tokens.pop()
        if token[0] in ("-", "+/"):
            return apply(token, expression(end))
        if token[0] != "(" and token[0] not in names:
            raise SyntaxError(f"expected an array at column {token.start() + 1}")
        left = expression(")") if token[0] == "(" else names[token[0]]
        if (token := tokens.pop())[0] == end:
            return left
        if token[0] not in VERBS:
            raise SyntaxError(f"expected a verb at column {token.start() + 1}")
        return apply(token, left, expression(end))

    block.add_op(func.ReturnOp(result := expression("")))
    return ModuleOp([func.FuncOp("main", (block.arg_types, [result.type]), Region(block))])


def compile(
    program: str, on_diagnostic: Callable[[plait.Diagnostic], object], **shapes: tuple[int, ...]
) -> plait.Kernel:
    context = plait.Context(plugins=False, on_diagnostic=on_diagnostic)
    context.register_dialect(Dialect("array", [Dyad, Monad]))
    context.register_pass(Simplify)
    context.register_lowering(lower_dyad)
    context.register_lowering(lower_monad)
    module = front_end(program, shapes)
    context.run(module, "func.func(array-simplify),lower-plugins,cse")
    return context.compile(module)


if __name__ == "__main__":
    x, y = np.random.default_rng(0).random((2, 1000, 64), np.float32)
    heard: list[plait.Diagnostic] = []
    distances = compile("+/ (x - y) * - - x - y", heard.append, x=x.shape, y=y.shape)
    np.testing.assert_allclose(distances(x, y), ((x - y) ** 2).sum(axis=1), rtol=1e-5)
    print(heard[0])
    print(f"{distances.report.launches} loop nest, with NumPy's results")
