"""Formats: one-line descriptions of a custom form, which the grammar, parser and printer follow.

    %tensor[%indices*] {} : type(tensor)

| Element            | Stands for                                                           |
|--------------------|----------------------------------------------------------------------|
| `%x`, `%x*`, `%x+` | one operand; a list of them; a list that is not empty                |
| `$name:kind`       | a property, written as `KINDS` says                                  |
| `type(x,y)`        | one type, which `%x` and `%y` have; `result` names the next result   |
| `types(x)`         | a type for each of `%x`                                              |
| `arrow`            | `-> types` of the results, if there are any                          |
| `signature`        | the function type from all operands to all results                   |
| `async`            | that word, if the last result is a token; no other element shows it  |
| `{}`, `{...}`      | the attribute dictionary, if it is not empty; a region               |
| `(?…?)`            | what is written only if the operands or properties in it are present |

Anything else is literal. The printer spaces its output as the format is spaced.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import builtin

from plait.dialects.arith import ATOMIC_KINDS, FLOAT_PREDICATES, INTEGER_PREDICATES
from plait.dialects.fixed import PREDICATES
from plait.dialects.gpu import ENUMERATIONS
from plait.support.fixed_point import ROUNDINGS


@dataclass(frozen=True)
class Kind:
    """A way to write a property."""

    rule: str
    """The grammar's symbol for it. A flag has none: the group around it is there or not."""
    has_operands: bool = False
    """Whether operands are written inside it, as in `[0, %i]`."""
    words: tuple[str, ...] = ()
    """For an enumeration, the word for each integer."""
    integer: builtin.IntegerType | builtin.IndexType = builtin.i64
    mnemonic: str = ""
    """For a dialect's attribute, the name that is left out before its `<…>`."""
    enumeration: str = ""
    """For a word that is held as `#gpu<dim x>` and not as an integer, the `dim`."""


def _truth(false: str, true: str) -> Kind:
    return Kind("word", words=(false, true), integer=builtin.i1)


def _gpu_enumeration(name: str) -> Kind:
    return Kind("word", words=ENUMERATIONS[name], enumeration=name)


KINDS = {
    "flag": Kind(""),
    "i32": Kind("NUMBER", integer=builtin.i32),
    "i64": Kind("NUMBER"),
    "i128": Kind("NUMBER", integer=builtin.i128),
    "index": Kind("NUMBER", integer=builtin.IndexType()),
    "string": Kind("STRING"),
    "symbol": Kind("symbol"),
    "array": Kind("list"),
    "integers": Kind("integers"),
    "mixed": Kind("mixed", has_operands=True),
    "map": Kind("map_body"),
    "applied": Kind("applied", has_operands=True),
    "subscripts": Kind("affine_terms", has_operands=True),
    "fastmath": Kind("angled", mnemonic="arith.fastmath"),
    "overflow": Kind("angled", mnemonic="arith.overflow"),
    "combiner": Kind("angled", mnemonic="vector.kind"),
    "cmpi": Kind("word", words=INTEGER_PREDICATES),
    "cmpf": Kind("word", words=FLOAT_PREDICATES),
    "fixed_cmp": Kind("word", words=PREDICATES),
    "fixed_rounding": Kind("word", words=ROUNDINGS),
    "atomic": Kind("word", words=ATOMIC_KINDS),
    "bool": _truth("false", "true"),
    "access": _truth("read", "write"),
    "cache": _truth("instr", "data"),
    "gpu_dimension": _gpu_enumeration("dim"),
    "gpu_shuffle": _gpu_enumeration("shuffle_mode"),
    "gpu_reduction": _gpu_enumeration("all_reduce_op"),
    "gpu_broadcast": _gpu_enumeration("broadcast"),
    "rounding": Kind(
        "ROUNDING",
        words=("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"),
        integer=builtin.i32,
    ),
}


@dataclass(frozen=True)
class Element:
    role: str
    """`literal`, `operand`, `operands`, `property`, `optional`, or a word of the table above."""
    rule: str
    """How the grammar spells it."""
    spaced: bool
    names: tuple[str, ...] = ()
    """The operand groups or the property that it is about, or a literal's text."""
    kind: Kind = KINDS["flag"]
    inner: tuple[Element, ...] = ()

    @property
    def has_operands(self) -> bool:
        return self.role in ("operand", "operands") or self.kind.has_operands


_PIECE = re.compile(
    r"( ?)(\(\?.*?\?\)|%\w+[*+]?|\$\w+:\w+|types?\([\w,]+\)|\{\}|\{\.\.\.\}|->|\w+|\S)"
)
_FIXED = {"{}": "attributes", "{...}": "region", "arrow": "arrow", "signature": "signature"}


def parse_format(text: str) -> tuple[Element, ...]:
    return tuple(_element(piece, bool(space)) for space, piece in _PIECE.findall(text))


def _element(piece: str, spaced: bool) -> Element:
    if piece in _FIXED:
        return Element(_FIXED[piece], _FIXED[piece], spaced)
    if piece == "async":
        return Element(piece, "asynchronous", spaced)
    if piece.startswith("(?"):
        inner = parse_format(piece[2:-2])
        return Element("optional", " ".join(e.rule for e in inner).strip(), spaced, inner=inner)
    if piece.startswith("%"):
        rule = {"*": "values", "+": "some_values"}.get(piece[-1], "VALUE")
        role = "operand" if rule == "VALUE" else "operands"
        return Element(role, rule, spaced, (piece.strip("%*+"),))
    if piece.startswith("$"):
        name, kind = piece[1:].split(":")
        return Element("property", KINDS[kind].rule, spaced, (name,), KINDS[kind])
    if piece.startswith(("type(", "types(")):
        role, names = piece[:-1].split("(")
        return Element(role, role, spaced, tuple(names.split(",")))
    return Element("literal", f'"{piece}"', spaced, (piece,))


def flatten(elements: tuple[Element, ...]) -> Iterator[Element]:
    for element in elements:
        yield from element.inner or (element,)
