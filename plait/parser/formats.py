"""Fills in an op from parts that were written as its format says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from plait.dialects.attributes import TOKEN
from plait.dialects.base import int_array
from plait.dialects.gpu import enumerator
from plait.dialects.syntax.formats import Element, Kind
from plait.parser.affine import inline_map
from plait.parser.draft import Draft
from plait.parser.literals import read_integer, read_number, read_string
from plait.parser.reader import keyword_attribute
from plait.parser.source import Misread, shorten
from plait.parser.tokens import Parts, Token


def follow_format(op: Draft, parts: Parts) -> None:
    syntax = op.syntax
    tokens: dict[str, list[Token]] = {}
    groups: dict[str, Any] = dict.fromkeys(syntax.groups, ())
    signature, asynchronous = None, False
    for element, part in _paired(syntax.format, parts):
        match element.role:
            case "operand" | "operands":
                name = element.names[0]
                tokens[name] = part if element.role == "operands" else [part]
                groups[name] = op.values(tokens[name])
            case "type" | "types":
                types = part if element.role == "types" else [part]
                for name in element.names:
                    if name == "result":
                        op.results += types
                    else:
                        op.values(tokens.get(name, ()), types)
            case "attributes":
                op.annotate(part)
            case "property" if element.has_operands:
                groups[element.names[0]] = _read_with_operands(op, element, part)
            case "property":
                op.properties[element.names[0]] = read_property(element.kind, part)
            case "region":
                op.add_region(part)
            case "arrow":
                op.results += part
            case "signature":
                signature = part
            case "async":
                asynchronous = part is not None
    if signature:
        op.values([token for group in tokens.values() for token in group], signature.inputs.data)
        op.results += signature.outputs.data
    if syntax.segmented:
        op.set_segments(*groups.values())
    else:
        op.operands = [value for group in groups.values() for value in group]
    if syntax.infer:
        try:
            op.results += syntax.infer([operand.type for operand in op.operands])
        except ValueError as error:
            raise op.error(str(error)) from None
    if asynchronous:
        op.results.append(TOKEN)


def _paired(elements: tuple[Element, ...], parts: Parts) -> Iterator[tuple[Element, Any]]:
    """Each element that was written, with its part. Literals and flags leave no part."""
    remaining = iter(parts)
    for element in elements:
        if element.role == "literal":
            continue
        part = next(remaining) if element.rule else None
        if element.role != "optional":
            yield element, part
        elif part is not None:
            yield from _paired(element.inner, part)
        else:
            yield from ((inner, []) for inner in element.inner if inner.role == "types")


def _read_with_operands(op: Draft, element: Element, part: Parts) -> Any:
    key = element.names[0]
    if element.rule == "mixed":
        return op.mixed(key, part)
    if element.rule == "applied":
        return op.applied(key, part)
    affine_map, operands = inline_map(part)
    op.properties[key] = builtin.AffineMapAttr(affine_map)
    return op.indices(operands)


def one_of(words: Sequence[str], word: str, at: Token) -> str:
    if word not in words:
        raise Misread(f"expected one of {', '.join(words)}; found '{shorten(word)}'", at)
    return word


def read_property(kind: Kind, part: Any) -> Attribute:
    if kind.words:
        word = one_of(kind.words, read_string(part), part)
        if kind.enumeration:
            return enumerator(kind.enumeration, word)
        return builtin.IntegerAttr(kind.words.index(word), kind.integer)
    match kind.rule:
        case "":
            return builtin.UnitAttr()
        case "NUMBER":
            return read_number(part, kind.integer)
        case "STRING":
            return builtin.StringAttr(read_string(part))
        case "integers":
            return int_array(map(read_integer, part))
        case "angled":
            return keyword_attribute(kind.mnemonic, part)
        case _:
            return part
