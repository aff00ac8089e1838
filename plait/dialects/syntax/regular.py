"""Writes an op as its format says."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from plait.dialects.attributes import TOKEN
from plait.dialects.base import segments
from plait.dialects.syntax.affine import expression_text, map_text
from plait.dialects.syntax.formats import Element, Kind, flatten
from plait.dialects.syntax.table import Syntax

if TYPE_CHECKING:
    from plait.dialects.syntax.printer import Printer

Groups = dict[str, Sequence[SSAValue]]


def write_format(p: Printer, op: Operation, syntax: Syntax) -> str | None:
    """What follows the op's name, or None if the format does not say which operand is which."""
    groups = _divide(op, syntax)
    if groups is None:
        return None
    shown = [e.names[0] for e in flatten(syntax.format) if e.role == "property"]
    results = iter(op.result_types)

    def is_present(element: Element) -> bool:
        if element.role == "property":
            value: Any = op.properties.get(element.names[0])
            return value is not None and not (element.kind.mnemonic and value.data[1] == "none")
        if element.names == ("result",):
            return bool(op.results)
        return element.role != "literal" and bool(groups.get(element.names[0]))

    def write(element: Element) -> str:
        name = element.names[0] if element.names else ""
        match element.role:
            case "literal":
                return name
            case "operand" | "operands":
                return p.values(groups[name])
            case "property":
                return _property(p, element.kind, op.properties[name], groups.get(name, ()))
            case "type":
                result = next(results) if "result" in element.names else None
                return p.text(result or groups[name][0].type)
            case "types":
                return p.joined(results if name == "result" else (v.type for v in groups[name]))
            case "optional":
                return sequence(element.inner) if any(map(is_present, element.inner)) else ""
            case "attributes":
                return p.attributes(op, *shown)
            case "region":
                return p.region(op.regions[0], syntax.terminator)
            case "async":
                return "async" if TOKEN in op.result_types else ""
            case "arrow":
                return p.arrow(op)
            case _:
                return p.signature(op.operand_types, op.result_types)

    def sequence(elements: Sequence[Element]) -> str:
        texts = list(map(write, elements))
        return "".join(" " * e.spaced + text for e, text in zip(elements, texts) if text)

    text = sequence(syntax.format).removeprefix(" ")
    return text if text[:1] in ("", "(") else f" {text}"


def _divide(op: Operation, syntax: Syntax) -> Groups | None:
    if syntax.segmented:
        return dict(zip(syntax.groups, segments(op)))
    sizes = {e.names[0]: size for e in syntax.format if (size := _fixed_size(op, e)) is not None}
    if len(syntax.groups) - len(sizes) > 1:
        return None
    rest, start, groups = len(op.operands) - sum(sizes.values()), 0, {}
    operands = tuple(op.operands)
    for name in syntax.groups:
        groups[name] = operands[start : (start := start + sizes.get(name, rest))]
    return groups


def _fixed_size(op: Operation, element: Element) -> int | None:
    if element.rule == "mixed":
        static: Any = op.properties[element.names[0]]
        return static.get_values().count(DYNAMIC_INDEX)
    return 1 if element.role == "operand" else None


def _property(p: Printer, kind: Kind, value: Any, operands: Sequence[SSAValue]) -> str:
    if kind.enumeration:
        return value.data[1].removeprefix(f"{kind.enumeration} ")
    if kind.words:
        return kind.words[value.value.data]
    match kind.rule:
        case "":
            return ""
        case "NUMBER":
            return p.scalar(value)
        case "integers" | "mixed":
            return mixed(p, value.get_values(), operands)
        case "angled":
            return f"<{value.data[1]}>"
        case "map_body":
            return map_text(value.data)
        case "applied":
            return applied(p, value, operands)
        case "affine_terms":
            return ", ".join(subscripts(p, value.data, operands))
        case _:
            return p.text(value)


def mixed(p: Printer, static: Iterable[int], dynamic: Iterable[SSAValue] = ()) -> str:
    values = iter(dynamic)
    return ", ".join(p.names[next(values)] if n == DYNAMIC_INDEX else str(n) for n in static)


def applied(p: Printer, attribute: Any, operands: Sequence[SSAValue]) -> str:
    """`#map(dims)[symbols]`, of a map or a set."""
    dims, symbols = operands[: attribute.data.num_dims], operands[attribute.data.num_dims :]
    return f"{p.text(attribute)}({p.values(dims)})" + (f"[{p.values(symbols)}]" if symbols else "")


def subscripts(p: Printer, affine_map: AffineMap, operands: Sequence[SSAValue]) -> list[str]:
    """The results of a map, with its operands in the places of its variables."""
    names = [p.names[operand] for operand in operands]
    symbols = [f"symbol({name})" for name in names[affine_map.num_dims :]]
    return [expression_text(result, names, symbols) for result in affine_map.results]
