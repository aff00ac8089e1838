"""Modules, functions, globals, directives and the few other irregular ops that hold no loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import int_array
from plait.parser.draft import Draft, Entries
from plait.parser.literals import read_integer, read_string
from plait.parser.tokens import Parts, Token


def module(op: Draft, name: Token | None, attributes: Entries, body: Parts) -> None:
    if name:
        op.properties["sym_name"] = builtin.StringAttr(read_string(name, 1))
    op.annotate(attributes)
    op.add_region(body)


def annotate_each(op: Draft, key: str, dictionaries: Sequence[Entries]) -> None:
    """Sets a property such as `arg_attrs`, unless it would say nothing."""
    if any(dictionaries):
        op.properties[key] = builtin.ArrayAttr(
            builtin.DictionaryAttr(e or {}) for e in dictionaries
        )


def declare_signature(op: Draft, parameters: Parts, results: Parts) -> None:
    inputs = [parameter[1:3] for parameter in parameters]
    outputs = [[*result, None][:2] for result in results]
    types = ([type for type, _ in side] for side in (inputs, outputs))
    op.properties["function_type"] = builtin.FunctionType.from_lists(*types)
    for key, side in (("arg_attrs", inputs), ("res_attrs", outputs)):
        annotate_each(op, key, [entries for _, entries in side])


def function(
    op: Draft,
    visibility: Token | None,
    name: Token,
    parameters: Parts,
    results: Parts,
    attributes: Entries,
    body: Parts | None,
) -> None:
    declare_signature(op, parameters, results)
    op.properties["sym_name"] = builtin.StringAttr(read_string(name, 1))
    if visibility:
        op.properties["sym_visibility"] = builtin.StringAttr(visibility.value)
    op.annotate(attributes)
    named = [parameter for parameter in parameters if parameter[0]]
    if len(named) < len(parameters) and (named or body):
        raise op.error("must name all of its arguments, or have no body and name none")
    op.add_region(body, named)


def literal(op: Draft, attributes: Entries, value: Attribute) -> None:
    if isinstance(value, ElementsAttr):
        op.results.append(value.data.type)
    elif isinstance(value, builtin.IntegerAttr | builtin.FloatAttr):
        op.results.append(value.type)
    else:
        raise op.error("needs a number or constant elements")
    op.properties["value"] = value
    op.annotate(attributes)


def select(
    op: Draft,
    condition: Token,
    chosen: Token,
    other: Token,
    attributes: Entries,
    condition_type: Attribute | None,
    type: Attribute,
) -> None:
    op.operands = op.values([condition, chosen, other], [condition_type or builtin.i1, type, type])
    op.results.append(type)
    op.annotate(attributes)


def memref_global(
    op: Draft,
    visibility: Token | None,
    constant: Token | None,
    name: Token,
    type: Attribute,
    initial: Attribute | None,
    attributes: Entries,
) -> None:
    op.properties.update(sym_name=builtin.StringAttr(read_string(name, 1)), type=type)
    if visibility:
        op.properties["sym_visibility"] = builtin.StringAttr(read_string(visibility))
    if constant:
        op.properties["constant"] = builtin.UnitAttr()
    if initial is not None:
        op.properties["initial_value"] = initial
    op.annotate(attributes)


def vector_shuffle(
    op: Draft, first: Token, second: Token, mask: Parts, attributes: Entries, *types: Any
) -> None:
    if not (mask and isinstance(types[0], builtin.VectorType)):
        raise op.error("needs vectors, and a mask that is not empty")
    op.operands = op.values([first, second], types)
    shape = (len(mask), *types[0].get_shape()[1:])
    op.results.append(builtin.VectorType(types[0].element_type, shape))
    op.properties["mask"] = int_array(map(read_integer, mask))
    op.annotate(attributes)


def directive(op: Draft, arguments: Parts, attributes: Entries) -> None:
    op.properties["arguments"] = builtin.ArrayAttr(arguments)
    op.annotate(attributes)


SHAPES = (module, function, literal, select, memref_global, vector_shuffle, directive)
