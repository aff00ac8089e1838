"""Rewrites the fixed dialect as arith on signless integers, which hold the raw bits.

%s = fixed.add %a, %b : (!fixed.signed<48, 14>, !fixed.signed<48, 14>) -> !fixed.signed<48, 14>

%s = arith.addi %a, %b : i48
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from plait.dialects.attributes import KeywordAttr
from plait.dialects.base import segment_sizes
from plait.dialects.builder import Builder
from plait.dialects.fixed import FIXED_OPS, PREDICATES, format_of, mode_of
from plait.dialects.linalg import STRUCTURED_OPS, indexing_maps, inputs, iterator_types, outputs
from plait.dialects.scalars import is_float
from plait.dialects.shapes import element_name, is_ranked
from plait.dialects.structure import integer
from plait.transforms.lower_fixed import exact, floats
from plait.transforms.lower_fixed.exact import Exact, Raw
from plait.transforms.lower_fixed.types import retype, signless
from plait.transforms.lower_fixed.words import Words
from plait.transforms.patterns import Replacement, apply_patterns, pattern

_EXACT: dict[str, Callable[..., Exact]] = {
    "fixed.cast": Exact.of,
    "fixed.neg": exact.negate,
    "fixed.add": exact.add,
    "fixed.sub": exact.subtract,
    "fixed.mul": exact.multiply,
    "fixed.max": partial(exact.extreme, "gt"),
    "fixed.min": partial(exact.extreme, "lt"),
}


def _operands(op: Operation, build: Builder) -> list[Raw]:
    bits = [build.value("arith.bitcast", value, type=signless(value.type)) for value in op.operands]
    return list(map(Raw, bits, map(format_of, op.operands)))


def _result(op: Operation, build: Builder, bits: SSAValue) -> Replacement:
    return [build.value("arith.bitcast", bits, type=op.results[0].type)]


@pattern("fixed.constant")
def _constant(op: Operation, build: Builder) -> Replacement:
    return _result(op, build, Words(build, format_of(op.results[0]).width).word(integer(op, "raw")))


@pattern("fixed.cmp")
def _compare(op: Operation, build: Builder) -> Replacement:
    return [exact.compare(build, PREDICATES[integer(op, "predicate")], *_operands(op, build))]


@pattern("fixed.cast")
def _float_cast(op: Operation, build: Builder) -> Replacement:
    (source,), (result,) = op.operands, op.results
    if is_float(element_name(result)):
        return [floats.to_float(build, _operands(op, build)[0], element_name(result))]
    if is_float(element_name(source)):
        return _result(op, build, floats.from_float(build, source, format_of(result), mode_of(op)))
    return None


@pattern("fixed.max fixed.min")
def _extreme_of_one_format(op: Operation, build: Builder) -> Replacement:
    """One op, so that a reduction with it may be regrouped."""
    held = format_of(op.results[0])
    if any(format_of(operand) != held for operand in op.operands):
        return None
    name = f"arith.{op.name.removeprefix('fixed.')}{'us'[held.signed]}i"
    return _result(op, build, build.value(name, *(raw.bits for raw in _operands(op, build))))


@pattern(" ".join([*_EXACT, "fixed.div"]))
def _arithmetic(op: Operation, build: Builder) -> Replacement:
    target, operands = format_of(op.results[0]), _operands(op, build)
    if op.name == "fixed.div":
        result = exact.divide(operands[0], operands[1], target.fraction)
    else:
        result = _EXACT[op.name](*operands)
    return _result(op, build, exact.fit(build, result, target, mode_of(op)))


@pattern("arith.bitcast")
def _idle_bitcast(op: Operation, build: Builder) -> Replacement:
    (source,), (result,) = op.operands, op.results
    return [source] if source.type == result.type and not is_ranked(result) else None


@pattern(" ".join(STRUCTURED_OPS - {"linalg.generic", "linalg.map", "linalg.reduce"}))
def _spell_out_body(op: Operation, build: Builder) -> Replacement:
    """A named op's text implies its body from its types, which will no longer tell it."""
    if not any(inner.name in FIXED_OPS for inner in op.walk()):
        return None
    kinds = (KeywordAttr(("linalg.iterator_type", kind)) for kind in iterator_types(op))
    properties = {
        "indexing_maps": ArrayAttr(map(AffineMapAttr, indexing_maps(op))),
        "iterator_types": ArrayAttr(kinds),
        **segment_sizes(inputs(op), outputs(op)),
    }
    body = op.regions[0].detach_block(0)
    return build.op("linalg.generic", op.operands, op.result_types, properties, [body]).results


def lower_fixed(module: Operation) -> None:
    """Each op is rewritten between bitcasts, which go once every type is signless."""
    apply_patterns(module, [_constant, _compare, _float_cast, _extreme_of_one_format, _arithmetic])
    retype(module, signless)
    apply_patterns(module, [_idle_bitcast])


@dataclass(frozen=True)
class LowerFixed(ModulePass):
    """Turn fixed-point types and ops into signless integers and arith."""

    name = "lower-fixed"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [_spell_out_body])
        lower_fixed(op)
