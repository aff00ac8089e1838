"""Rules for branches, loops, calls and checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import unsupported
from plait.dialects.structure import data, symbol, used_from_above
from plait.lowering.llvm.builder import I64, POINTER, VOID, Builder, Value
from plait.lowering.llvm.emitter import Emitter, emits
from plait.lowering.markers import UNROLL, workers_of
from plait.targets import CpuTarget, GpuTarget
from plait.targets.translation import PARALLEL

Edge = tuple[Any, Sequence[Value]]
"""A block that branches somewhere, and the values that it brings."""


def _join(b: Builder, block: ir.Block, *edges: Edge) -> list[Value]:
    """Continue in the block, with a phi for each value that the edges bring."""
    b.position_at_end(block)
    phis = [b.phi(value.type) for value in edges[0][1]]
    for edge in edges:
        _connect(phis, edge)
    return phis


def _connect(phis: Sequence[Value], edge: Edge) -> None:
    for phi, value in zip(phis, edge[1]):
        phi.add_incoming(value, edge[0])


def _annotate(f: Emitter, branch: Value, unroll: bool) -> None:
    """The schedule has decided what is unrolled and vectorized, so LLVM is to do only that."""
    if not unroll and isinstance(f.unit.target, GpuTarget):
        return  # The mark would bind the driver's assembler too, which unrolls to hide latency.
    module = branch.module
    hints = ["llvm.loop.unroll.full" if unroll else "llvm.loop.unroll.disable"]
    # A loop's node starts with itself, which `add_metadata` cannot express.
    node: Any = ir.MDValue(module, [], str(len(module.metadata)))
    node.operands = (node, module.add_metadata(hints))
    branch.set_metadata("llvm.loop", node)


@emits("scf.for")
def _for(
    f: Emitter, op: Operation, lower: Value, upper: Value, step: Value, *initial: Value
) -> Any:
    b, unsigned = f.builder, "unsignedCmp" in op.properties
    below = "ult" if unsigned else "slt"
    before, body, after = b.block, f.new_block("for"), f.new_block("for.end")
    b.cbranch(b.compare(below, lower, upper), body, after)
    phis = _join(b, body, (before, [lower, *initial]))
    carried = f.inline(op.regions[0].block, phis)
    following = b.binary("add", phis[0], step, ["nuw" if unsigned else "nsw"])
    _connect(phis, (b.block, [following, *carried]))
    back = b.cbranch(b.compare(below, following, upper), body, after)
    _annotate(f, back, f.unrolls and UNROLL in op.attributes)
    return _join(b, after, (before, initial), (b.block, carried))


@emits("scf.while")
def _while(f: Emitter, op: Operation, *initial: Value) -> list[Value]:
    b = f.builder
    test, body, after = (f.new_block(name) for name in ("while", "while.do", "while.end"))
    b.branch(test)
    phis = _join(b, test, (b.block, initial))
    condition, *forwarded = f.inline(op.regions[0].block, phis)
    b.cbranch(condition, body, after)
    b.position_at_end(body)
    carried = f.inline(op.regions[1].block, forwarded)
    _connect(phis, (b.block, carried))
    _annotate(f, b.branch(test), unroll=False)
    b.position_at_end(after)
    return forwarded


@emits("scf.if")
def _if(f: Emitter, op: Operation, condition: Value) -> list[Value]:
    b = f.builder
    *sides, after = (f.new_block(name) for name in ("then", "else", "if.end"))
    b.cbranch(condition, *sides)
    edges: list[Edge] = []
    for side, region in zip(sides, op.regions):
        b.position_at_end(side)
        values = f.inline(region.block) if region.blocks else []
        edges.append((b.block, values))
        b.branch(after)
    return _join(b, after, *edges)


@emits("cf.assert")
def _assert(f: Emitter, op: Operation, condition: Value) -> None:
    f.require(condition, op, data(op, "msg"))


@emits("func.call")
def _call(f: Emitter, op: Operation, *arguments: Value) -> list[Value]:
    name = symbol(op, "callee")
    if name not in f.unit.symbols:
        raise unsupported(op, f"@{name} has no body")
    packed = f.builder.call(f.unit.symbols[name], [f.frame, *arguments])
    f.propagate_failure()
    return [f.builder.extract_value(packed, position) for position in range(len(op.results))]


@emits("scf.parallel")
def _parallel(f: Emitter, op: Operation, *bounds: Value) -> None:
    """The body becomes a function of what it captures, which the pool calls through a closure."""
    if len(bounds) != 3 or op.results:
        raise unsupported(op, "it must have one dimension and no reductions")
    b, unit, (lower, upper, step) = f.builder, f.unit, bounds
    unit.threads = max(unit.threads, workers_of(op) or cast(CpuTarget, unit.target).cores)
    used = used_from_above(op)
    captured = [v for v in used if not isinstance(f.values[v], ir.Constant | ir.GlobalValue)]
    values = [f.values[value] for value in captured]

    # Other threads change what atomics point to while the body runs, which `noalias` would deny.
    shared = [n for n, value in enumerate(captured) if _is_updated_atomically(value)]
    name = f.function.name.removeprefix(unit.prefix)
    function = unit.declare(f"{name}.body", [*(value.type for value in values), I64], [], shared)
    body = Emitter(unit, function)
    body.values = {value: f.values[value] for value in used} | dict(zip(captured, body.arguments))
    body.inline(op.regions[0].block, body.arguments[-1:])
    body.finish()

    packed = b.struct([lower, step, f.frame, *values])
    closure = b.stack(packed.type)
    b.store(packed, closure)
    task = _task(f, f"{name}.task", function, packed.type)
    count = b.sdiv(b.add(b.sub(upper, lower), b.sub(step, I64(1))), step)
    b.external(PARALLEL, VOID, b.offset(task, I64(0), I64), closure, count)
    f.propagate_failure()


def _task(f: Emitter, name: str, body: Value, layout: Any) -> Value:
    """`task(closure, i)`, which calls the body for the loop's iteration number `i`."""
    task = ir.Function(f.unit.module, ir.FunctionType(VOID, [POINTER, I64]), f.unit.unique(name))
    task.linkage = "internal"
    b, (closure, number) = Builder(task.append_basic_block("entry"), f.unit.target), task.args
    packed = b.load(closure, typ=layout)
    lower, step, *arguments = (b.extract_value(packed, n) for n in range(len(layout.elements)))
    b.call(body, [*arguments, b.add(lower, b.mul(number, step))])
    b.ret_void()
    return task


def _is_updated_atomically(value: SSAValue) -> bool:
    return any(use.operation.name.endswith("atomic_rmw") for use in value.uses)
