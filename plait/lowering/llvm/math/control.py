"""Functions, branches and loops over lanes. No lane's result ever depends on its neighbours."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from llvmlite import ir

from plait.lowering.llvm.builder import type_suffix
from plait.lowering.llvm.math.values import Float, Int, V, Value, wrap

Formula = Callable[..., Value]
F = TypeVar("F", bound=Formula)


def call(name: str, formula: Formula, attribute: str, *operands: Value) -> Any:
    """Calls `formula` as an internal function, which is defined on first use for these types."""
    builder, types = operands[0].builder, [operand.raw.type for operand in operands]
    symbol = ".".join(["plait", name, *dict.fromkeys(map(type_suffix, types))])
    function = builder.module.globals.get(symbol)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(types[0], types), symbol)
        function.linkage = "internal"
        function.attributes.add(attribute)
        function.attributes.add("nounwind")
        body = ir.IRBuilder(function.append_basic_block())
        body.ret(formula(*(wrap(body, argument) for argument in function.args)).raw)
    return wrap(builder, builder.call(function, [operand.raw for operand in operands]))


def _function(attribute: str) -> Callable[[F], F]:
    def decorate(formula: F) -> F:
        @wraps(formula)
        def caller(*operands: Value) -> Value:
            return call(formula.__name__.lstrip("_"), formula, attribute, *operands)

        return cast(F, caller)

    return decorate


# Both make a formula an LLVM function, whose result has the type of its first operand.
inlined = _function("alwaysinline")
outlined = _function("noinline")


def _any_lane(condition: Int) -> Any:
    if condition.lanes is None:
        return condition.raw
    mask = Int(
        condition.builder, condition.builder.bitcast(condition.raw, ir.IntType(condition.lanes))
    )
    return (~mask.equals(0)).raw


def _phi(first: V, block: Any) -> V:
    node = first.builder.phi(first.raw.type)
    node.add_incoming(first.raw, block)
    return wrap(first.builder, node)


def patched(usual: V, condition: Int, exceptional: Callable[[], V]) -> V:
    """`usual.where(condition, exceptional())`, skipping `exceptional` if no lane needs it."""
    builder = usual.builder
    start = builder.block
    with builder.if_then(_any_lane(condition), likely=False):
        mixed = usual.where(condition, exceptional())
        end = builder.block
    result = _phi(usual, start)
    result.raw.add_incoming(mixed.raw, end)
    return result


def loop(
    initial: tuple[V, ...], proceed: Callable[..., Int], step: Callable[..., tuple[V, ...]]
) -> tuple[V, ...]:
    """`while proceed(*state): state = step(*state)` in each lane; finished lanes stand still."""
    builder = initial[0].builder
    start = builder.block
    header, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(header)
    builder.position_at_end(header)
    state = tuple(_phi(value, start) for value in initial)
    active = proceed(*state)
    builder.cbranch(_any_lane(active), body, done)
    builder.position_at_end(body)
    for old, new in zip(state, step(*state)):
        old.raw.add_incoming(old.where(active, new).raw, builder.block)
    builder.branch(header)
    builder.position_at_end(done)
    return state


def lane_by_lane(formula: Callable[[Float], Float], x: Float) -> Float:
    """Applies a formula that suits only scalars, in a loop over the lanes of `x`."""
    builder, lanes = x.builder, x.lanes
    if lanes is None:
        return formula(x)

    def step(lane: Int, vector: Float) -> tuple[Value, ...]:
        result = formula(Float(builder, builder.extract_element(vector.raw, lane.raw)))
        return lane + 1, Float(builder, builder.insert_element(vector.raw, result.raw, lane.raw))

    first = Int(builder, ir.Constant(ir.IntType(32), 0))
    return cast(Float, loop((first, x), lambda lane, _: lane < lanes, step)[1])
