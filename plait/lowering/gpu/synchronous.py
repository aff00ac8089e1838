"""Takes the asynchrony out of host code. On one stream, program order meets every dependency."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from plait.dialects.base import segment_sizes, segments, unsupported
from plait.dialects.structure import constant_integer
from plait.lowering.gpu.unused import erase_unused
from plait.transforms.integers import Integers, Values, lowers
from plait.transforms.patterns import apply_patterns


def _is_token(value: SSAValue) -> bool:
    return value.type.name == "gpu.async.token"


@lowers("gpu.launch gpu.launch_func gpu.alloc gpu.dealloc gpu.memcpy gpu.memset")
def _without_tokens(op: Operation, build: Integers) -> Values | None:
    groups = segments(op) if "operandSegmentSizes" in op.properties else None
    if groups is None:
        operands, sizes = op.operands[-1 if op.name == "gpu.dealloc" else -2 :], {}
    else:
        # A launch's last group is the stream that it is to run on.
        groups = [(), *groups[1:-1], () if op.name == "gpu.launch_func" else groups[-1]]
        operands, sizes = sum(groups, ()), segment_sizes(*groups)
    types = [result.type for result in op.results if not _is_token(result)]
    if (len(operands), len(types)) == (len(op.operands), len(op.results)):
        return None
    blocks = [region.detach_block(0) for region in op.regions]
    plain = build.op(op.name, operands, types, op.properties | sizes, blocks)
    plain.attributes = op.attributes
    return [*plain.results, *(build.ssa(False) for _ in op.results[len(types) :])]


@lowers("gpu.wait gpu.host_register gpu.host_unregister")
def _idle(op: Operation, build: Integers) -> list[bool]:
    return [False] * len(op.results)


@lowers("gpu.set_default_device")
def _device(op: Operation, build: Integers) -> Values:
    if constant_integer(op.operands[0]) != 0:
        raise unsupported(op, "a program runs on one device, number 0")
    return []


def make_synchronous(module: Operation) -> None:
    """A token that a loop or a branch carries becomes an i1 that nothing reads."""
    apply_patterns(module, [_without_tokens, _idle, _device])
    for op in module.walk():
        if op.name.startswith(("scf.", "affine.", "arith.")):
            arguments = (a for region in op.regions for block in region.blocks for a in block.args)
            for token in [*filter(_is_token, (*op.results, *arguments))]:
                Rewriter.replace_value_with_new_type(token, builtin.i1)
    erase_unused(module)
