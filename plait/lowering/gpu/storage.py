"""Gives flat memrefs the elements that memory holds: whole bytes, as NumPy has them.

%b = memref.load %flags[%i] : memref<8xi1>

%byte = memref.load %flags[%i] : memref<8xi8>    %b = arith.trunci %byte : i8 to i1
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue

from plait.dialects.attributes import ElementsAttr
from plait.dialects.scalars import numpy_type, scalar_type
from plait.dialects.shapes import element_name, element_of, is_memref, is_ranked
from plait.dialects.structure import body_of, integer
from plait.lowering.gpu.checks import ACCESSES, MASKED_ACCESSES, place_of
from plait.lowering.to_scf.memory import stored_element
from plait.transforms.integers import Integers, Values, lowers
from plait.transforms.lower_fixed.types import retype
from plait.transforms.patterns import apply_patterns
from plait.transforms.to_loop.memrefs import atomic_op


def _stored(type: Any) -> Any:
    """The scalar or shaped type with the element that memory holds."""
    name = element_name(type)
    if stored_element(name) == name:
        return type
    element, wide = element_of(type), scalar_type(stored_element(name))
    return (
        type.new([wide if p is element else p for p in type.parameters])
        if is_ranked(type)
        else wide
    )


def _encode(build: Integers, value: SSAValue) -> SSAValue:
    name = {"index": "arith.index_cast", "i1": "arith.extui"}.get(
        element_name(value), "arith.extsi"
    )
    return build.value(name, value, type=_stored(value.type))


def _decode(build: Integers, value: SSAValue, like: SSAValue) -> SSAValue:
    name = "arith.index_cast" if element_name(like) == "index" else "arith.trunci"
    return build.value(name, value, type=like.type)


def _is_narrow(value: SSAValue) -> bool:
    return _stored(value.type) is not value.type


@lowers(" ".join(name for name in (*ACCESSES, "gpu.memset") if "atomic" not in name))
def _access(op: Operation, build: Integers) -> Values | None:
    operands, place = list(op.operands), -1 if op.name in (*MASKED_ACCESSES, "gpu.memset") else 0
    if not _is_narrow(op.results[0] if op.results else operands[place]):
        return None
    if not is_memref(operands[place]):
        operands[place] = _encode(build, operands[place])
    wide = build.op(op.name, operands, list(map(_stored, op.result_types)), op.properties)
    return [_decode(build, new, old) for new, old in zip(wide.results, op.results)]


@lowers("memref.atomic_rmw memref.generic_atomic_rmw")
def _atomic(op: Operation, build: Integers) -> Values | None:
    [result], place = op.results, op.operands[slice(*place_of(op))]
    if not _is_narrow(result):
        return None
    stored = _stored(result.type)
    if not op.regions and element_name(result) == "index":
        operands = [_encode(build, op.operands[0]), *place]
        return [
            _decode(build, build.value(op.name, *operands, type=stored, **op.properties), result)
        ]
    with build.at(body := Block(arg_types=[stored])):
        old = _decode(build, body.args[0], result)
        if op.regions:
            [new] = build.inline(body_of(op), [old])
        else:
            kind, term = atomic_op(integer(op, "kind")), op.operands[0]
            new = term if kind == "assign" else build.value(f"arith.{kind}", old, term)
        build.op("memref.atomic_yield", [_encode(build, new)])
    [seen] = build.op("memref.generic_atomic_rmw", place, [stored], blocks=[body]).results
    return [_decode(build, seen, result)]


def _in_memory(attribute: Any) -> Any:
    if isinstance(attribute, ElementsAttr) and isinstance(attribute.data.type, builtin.TensorType):
        type = _stored(attribute.data.type)
        array = attribute.data.array.view(numpy_type(element_name(type)))
        return ElementsAttr(replace(attribute.data, type=type, array=array))
    return _stored(attribute) if is_memref(attribute) else attribute


def widen_storage(module: Operation) -> None:
    apply_patterns(module, [_access, _atomic])
    retype(module, _in_memory)
