"""The func dialect, and `cf.assert`. `verify` checks calls against the functions they name."""

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, Operation
from xdsl.traits import IsolatedFromAbove

from plait.dialects.base import require
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    define_op,
    expect_block,
    expect_count,
    expect_types,
)
from plait.dialects.structure import body_of, data

INITIALIZER = ".init"
"""After an entry's name: the function that runs once, at load."""


def function_type(function: Operation) -> FunctionType:
    return cast(FunctionType, function.properties["function_type"])


def is_private(function: Operation) -> bool:
    return "sym_visibility" in function.properties and data(function, "sym_visibility") != "public"


def check_call(op: Operation, callee: Attribute) -> None:
    signature = cast(FunctionType, callee)
    arguments = op.operands[op.name == "func.call_indirect" :]
    expect_types(op, "arguments", arguments, signature.inputs)
    expect_types(op, "results", op.results, signature.outputs)


def check_symbol(op: Operation) -> None:
    parent = op.parent_op()
    require(parent is None or parent.name.endswith(".module"), op, "must stand in a module")
    visibility = data(op, "sym_visibility") if "sym_visibility" in op.properties else "public"
    known = visibility in ("public", "private", "nested")
    require(known, op, "needs its visibility to be public, private or nested")


def check_annotations(op: Operation) -> None:
    signature = function_type(op)
    for key, types in (("arg_attrs", signature.inputs), ("res_attrs", signature.outputs)):
        if key in op.properties:
            expect_count(op, f"'{key}' item", len(data(op, key)), len(types))


def _check_function(op: Operation) -> None:
    signature = function_type(op)
    if op.regions[0].blocks:
        expect_block(op, body_of(op), signature.inputs, signature.outputs)


_SHARED = {"arg_attrs": "[dictionary]", "res_attrs": "[dictionary]", "no_inline": "flag"}
define_op(
    "func.func",
    "->",
    check_symbol,
    check_annotations,
    _check_function,
    required={"sym_name": "string", "function_type": "function_type"},
    optional={"sym_visibility": "string", **_SHARED},
    regions="func.return?",
    traits=[IsolatedFromAbove()],
)
define_op("func.return", "any* ->", traits=TERMINATOR)
define_op("func.call", "any* -> any*", required={"callee": "symbol"}, optional=_SHARED)
define_op("func.constant", "-> function", required={"value": "symbol"}, traits=PURE)
define_op(
    "func.call_indirect",
    "function any* -> any*",
    lambda op: check_call(op, op.operands[0].type),
    optional=_SHARED,
)
define_op("cf.assert", "bool ->", required={"msg": "string"})
