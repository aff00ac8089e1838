"""Rules for the ops that pass memrefs on: loops, branches, selects and launches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from xdsl.ir import Operation, Region, SSAValue

from plait.dialects import gpu
from plait.dialects.base import unsupported
from plait.dialects.shapes import DYNAMIC, INDEX, shape_of
from plait.dialects.structure import body_of, terminator
from plait.lowering.gpu.flatten.rewriter import Flattener, flattens


def _require_one_space(
    op: Operation, first: Iterable[SSAValue], second: Iterable[SSAValue]
) -> None:
    if any(a.type != b.type for a, b in zip(first, second)):
        raise unsupported(op, "a memref cannot be in workgroup memory only some of the time")


@flattens("scf.yield scf.condition")
def _yield(f: Flattener, op: Operation, *_: Any) -> None:
    f.op(op.name, f.pack(op, op.operands))


@flattens("scf.for")
def _for(f: Flattener, op: Operation, *_: Any) -> None:
    operands = f.pack(op, op.operands)
    body = f.region(body_of(op), operands[2:])
    _require_one_space(op, operands[3:], terminator(body).operands)
    loop = f.op(op.name, operands, body.arg_types[1:], op.properties, [body])
    f.unpack(op.results, loop.results)


@flattens("scf.while")
def _while(f: Flattener, op: Operation, *_: Any) -> None:
    initial = f.pack(op, op.operands)
    test = f.region(body_of(op), initial)
    body = f.region(body_of(op, 1), terminator(test).operands[1:])
    _require_one_space(op, initial, terminator(body).operands)
    f.unpack(op.results, f.op(op.name, initial, body.arg_types, blocks=[test, body]).results)


@flattens("scf.if")
def _if(f: Flattener, op: Operation, condition: SSAValue) -> None:
    blocks = [f.region(region.block) for region in op.regions if region.blocks]
    first, last = terminator(blocks[0]), terminator(blocks[-1])
    _require_one_space(op, first.operands, last.operands)
    branch = f.op(op.name, [condition], first.operand_types, blocks=blocks)
    if len(blocks) == 1:
        branch.add_region(Region())
    f.unpack(op.results, branch.results)


@flattens("arith.select")
def _select(f: Flattener, op: Operation, condition: SSAValue, *_: Any) -> None:
    first, second = (f.pack(op, [choice]) for choice in op.operands[1:])
    _require_one_space(op, first, second)
    f.unpack(op.results, [f.value(op.name, condition, *pair) for pair in zip(first, second)])


@flattens("gpu.launch_func")
def _launch(f: Flattener, op: Operation, *_: Any) -> None:
    """Every kernel is also told the size of its dynamic shared memory."""
    grid, block, operands, shared, cluster, _dependencies = gpu.launch_of(op)
    shared = shared and f.values[shared]
    operands = [*f.pack(op, operands), f.cast(shared or 0, INDEX)]
    launch = gpu.Launch(f.pack(op, grid), f.pack(op, block), operands, shared, f.pack(op, cluster))
    f.insert(gpu.create_launch(*gpu.launched(op), launch, f.location))


@flattens("func.return")
def _return(f: Flattener, op: Operation, *results: Any) -> None:
    """Only whole allocations of dynamic shape are still returned."""
    returned: list[SSAValue] = []
    for old, new in zip(op.operands, results):
        sizes = zip(new.sizes, shape_of(old))
        returned += [new.base, *(f.ssa(size) for size, static in sizes if static == DYNAMIC)]
    f.op(op.name, returned)
