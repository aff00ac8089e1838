"""Makes a module of the stages between some inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Region, SSAValue

from plait.dialects.base import create
from plait.dialects.module import Module
from plait.dialects.scalars import scalar_type
from plait.dialects.verify import verify
from plait.support.diagnostics import note
from plait.support.names import Names
from plait.te.emit import Emitter, run, tensor_type
from plait.te.expr import Constant, Variable
from plait.te.graph import Node, caller, mistake, reachable
from plait.te.names import distinct, hint
from plait.te.tensors import Stage, Tensor, listed

Input = Tensor | Variable


def module(inputs: Input | Sequence[Input], outputs: Tensor | Sequence[Tensor]) -> Module:
    """A verified module whose `@main` takes the inputs and returns the outputs.

    An input is a placeholder, or a `te.var` that is passed as a scalar. Any other variable is
    read from the first input that has it as a size.
    """
    arguments, results = listed(inputs), listed(outputs)
    _check(arguments, results)
    nodes = reachable([*arguments, *results])
    stages = [node for node in nodes if isinstance(node, Stage)]
    labels = distinct([node.name for node in (*arguments, *stages)])

    block = Block(arg_types=map(_type, arguments))
    emitter = Emitter(block, Names(labels))
    for node, argument, label in zip(arguments, block.args, labels):
        emitter.top.values[node] = argument
        hint(argument, label)
    claims = _bind_sizes(emitter, [node for node in arguments if isinstance(node, Tensor)])
    _require_inputs(emitter, nodes)
    for claim in claims:
        _check_size(emitter, *claim)
    for stage, label in zip(stages, labels[len(arguments) :]):
        run(emitter.stage(stage, label))

    returned = run(emitter.values(results, emitter.top))
    block.add_op(create("func.return", returned, location=caller()))
    signature = builtin.FunctionType.from_lists(block.arg_types, [v.type for v in returned])
    properties = {"sym_name": builtin.StringAttr("main"), "function_type": signature}
    built = Module([create("func.func", (), (), properties, [Region(block)], caller())])
    verify(built)
    return built


def _check(inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    seen: set[Node] = set()
    for node in inputs:
        if not isinstance(node, Input) or (isinstance(node, Tensor) and node.stage):
            raise mistake(f"an input must be a placeholder or a te.var, not {node!r}")
        if node in seen:
            raise mistake(f"'{node.name}' is listed twice among the inputs")
        if isinstance(node, Tensor) and any(isinstance(n, Tensor) for n in reachable(node.extents)):
            raise mistake(f"the shape of the input '{node.name}' cannot be read from a tensor")
        seen.add(node)
    for node in outputs:
        if not isinstance(node, Tensor):
            raise mistake(f"an output must be a tensor, not {node!r}")


def _type(node: Input) -> Attribute:
    if isinstance(node, Variable):
        return scalar_type(node.dtype)
    return tensor_type(node.extents, node.dtype)


def _dimension(emitter: Emitter, tensor: Tensor, axis: int) -> SSAValue:
    builder = emitter.top.builder(tensor)
    return builder.value("tensor.dim", emitter.top.values[tensor], builder.constant(axis))


def _bind_sizes(emitter: Emitter, tensors: Sequence[Tensor]) -> list[tuple[Tensor, int]]:
    """Give variables their values, and list the dynamic dimensions that are left to check."""
    values, claims = emitter.top.values, []
    for tensor in tensors:
        for axis, size in enumerate(tensor.extents):
            variable = size.operands[0] if size.op == "arith.index_cast" else size
            if isinstance(variable, Variable) and variable not in values:
                values[variable] = values[size] = _dimension(emitter, tensor, axis)
                if variable is not size:
                    builder, narrow = emitter.top.builder(tensor), scalar_type(variable.dtype)
                    values[variable] = builder.value(size.op, values[size], type=narrow)
            elif not isinstance(size, Constant):
                claims.append((tensor, axis))
    return claims


def _require_inputs(emitter: Emitter, nodes: Sequence[Node]) -> None:
    absent = [node for node in nodes if node not in emitter.top.values]
    for node in absent:
        if isinstance(node, Tensor) and not node.stage:
            made = note(f"'{node.name}' is made here", node.location)
            raise mistake(f"the placeholder '{node.name}' is used, but is not an input", made)
    for node in absent:
        if isinstance(node, Variable):
            made = note(f"'{node.name}' is made here", node.location)
            raise mistake(f"'{node.name}' is neither an input nor a size of one", made)


def _check_size(emitter: Emitter, tensor: Tensor, axis: int) -> None:
    size, builder = tensor.extents[axis], emitter.top.builder(tensor)
    sides = _dimension(emitter, tensor, axis), run(emitter.value(size, emitter.top))
    equal = builtin.IntegerAttr(0, builtin.i64)
    agree = builder.value("arith.cmpi", *sides, type=builtin.i1, predicate=equal)
    names = [f"'{node.name}'" for node in reachable([size]) if isinstance(node, Variable)]
    message = f"dimension {axis} of '{tensor.name}' must agree with {' and '.join(names)}"
    builder.op("cf.assert", [agree], properties={"msg": builtin.StringAttr(message)})
