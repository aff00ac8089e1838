"""Spells out linalg's named ops, which hold their bodies already, as `linalg.generic`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.ir import Operation

from plait.dialects import linalg
from plait.dialects.attributes import KeywordAttr
from plait.dialects.base import segment_sizes
from plait.dialects.builder import Builder
from plait.dialects.structure import body_of
from plait.transforms.op_pass import OpPass
from plait.transforms.patterns import OpPattern, Replacement, apply_patterns


def _generic(op: Operation, build: Builder) -> Replacement:
    kinds = (KeywordAttr(("linalg.iterator_type", kind)) for kind in linalg.iterator_types(op))
    properties = {
        "indexing_maps": builtin.ArrayAttr(map(builtin.AffineMapAttr, linalg.indexing_maps(op))),
        "iterator_types": builtin.ArrayAttr(kinds),
        **segment_sizes(linalg.inputs(op), linalg.outputs(op)),
    }
    body = op.regions[0].detach_block(body_of(op))
    return build.op("linalg.generic", op.operands, op.result_types, properties, [body]).results


@dataclass(frozen=True)
class GeneralizeNamedOps(OpPass):
    """Turn each of linalg's other structured ops into a linalg.generic."""

    name = "linalg-generalize-named-ops"

    def run(self, op: Operation) -> None:
        apply_patterns(op, [OpPattern(linalg.STRUCTURED_OPS - {"linalg.generic"}, _generic)])
