"""Converts a function: its arguments, its body and its results."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from xdsl.ir import BlockArgument, Operation, SSAValue

from plait.dialects.base import location_of, unsupported
from plait.dialects.scalars import scalar_name
from plait.dialects.shapes import DYNAMIC, element_name, is_memref, is_tensor, shape_of
from plait.dialects.structure import body_of, data
from plait.nest.affine import Affine
from plait.nest.expr import Expr, holds, load
from plait.nest.tree import Port, Program, Store
from plait.support.names import Names
from plait.transforms.to_loop import finish
from plait.transforms.to_loop.arrays import Formula, View
from plait.transforms.to_loop.checks import equalities
from plait.transforms.to_loop.conversion import Conversion


def convert_function(function: Operation, definitions: dict[str, Operation]) -> Program:
    if len(function.regions[0].blocks) != 1:
        raise unsupported(function, "its body must be one block")
    state, block = Conversion(definitions), body_of(function)
    nest = state.nest
    nest.location = location_of(function)
    arguments = tuple(_argument(state, function, value) for value in block.args)
    _claim_stage_names(state, function)
    end = state.run(block)
    pure = {
        buffer for node in nest.scope.nodes for s in node.stages if s.pure for buffer in s.writes
    }
    results = tuple(_result(state, end, value, pure) for value in end.operands)

    values = equalities(nest.prologue, nest.symbols)
    body = (*nest.prologue.nodes, *finish.substituted(tuple(nest.scope.nodes), values))
    for name, buffer in nest.buffers.items():
        if values and buffer.role != "argument":
            shape = tuple(size.substitute(values) for size in buffer.shape)
            nest.buffers[name] = replace(buffer, shape=shape)
    body, buffers = finish.pruned(body, nest.buffers)
    name = data(function, "sym_name")
    return Program(name, arguments, results, buffers, body, location=location_of(function))


def _kind(op: Operation, value: SSAValue) -> Literal["scalar", "tensor", "memref"]:
    if element_name(value) and (is_tensor(value) or is_memref(value)):
        return "tensor" if is_tensor(value) else "memref"
    if scalar_name(value.type):
        return "scalar"
    raise unsupported(op, f"a caller cannot pass or receive a {value.type}")


def _argument(state: Conversion, function: Operation, value: BlockArgument) -> Port:
    nest, kind, element = state.nest, _kind(function, value), element_name(value)
    name = nest.buffer_names.claim(value.name_hint or f"arg{value.index}")
    state.name(value, name)
    shape = [
        _size_symbol(state, f"{name}.{dimension}") if size == DYNAMIC else Affine(size)
        for dimension, size in enumerate(shape_of(value))
    ]
    buffer = nest.declare(name, element, shape, role="argument")
    if kind == "scalar":
        nest.scalar_arguments.add(name)
    elif kind == "memref":
        nest.mutable.add(name)
    state.bind(value, load(name, (), element) if kind == "scalar" else View.of(buffer))
    return Port(name, kind)


def _size_symbol(state: Conversion, stem: str) -> Affine:
    name = state.nest.new_symbol(stem)
    state.nest.prologue.defined.add(name)
    state.checks.sizes.add(name)
    state.nest.learn(0, holds(Affine.of(name)))
    return Affine.of(name)


def _claim_stage_names(state: Conversion, function: Operation) -> None:
    """A pure stage and its buffer share a name, which nothing else may take first."""
    names = Names(state.nest.buffers)
    for op in function.walk():
        if op.name == "te.compute":
            state.stage_names[op] = names.claim(data(op, "name"))
    state.nest.stage_names.reserve(state.stage_names.values())
    state.nest.buffer_names.reserve(state.stage_names.values())


def _result(state: Conversion, end: Operation, name: SSAValue, pure: set[str]) -> Port:
    nest, kind, value = state.nest, _kind(end, name), state.value(name)
    if isinstance(value, View) and value.buffer.name in pure:
        pure.remove(value.buffer.name)
        nest.buffers[value.buffer.name] = replace(value.buffer, role="result")
        return Port(value.buffer.name, kind)
    source = Formula.splat(value, ()) if isinstance(value, Expr) else value
    while (stage := nest.buffer_names.numbered("result")) in nest.stage_names:
        pass
    nest.stage_names.reserve([stage])
    nest.declare(stage, source.element, source.shape, role="result")
    with nest.box(stage, source.shape) as indices:
        store = Store(stage, tuple(indices), source.read(indices, state.facts))
        nest.scope.nodes.append(nest.stage(stage, [store], pure=True))
    return Port(stage, kind)
