"""Writes indices, conditions and statements as a person would, and shortens those that are long."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from plait.nest.affine import Affine, Atom
from plait.nest.expr import Expr, load, postorder
from plait.nest.tree import Store

_WIDTH = 120
"""The most characters of one value."""

_MOST_OPERANDS = 6

# How tightly each kind of operator binds.
_CHOICE, _OR, _AND, _TEST, _BITS, _SUM, _PRODUCT, _ATOM = range(8)

_LOGICAL = {"arith.ori": (" or ", _OR), "arith.andi": (" and ", _AND)}
_INFIX = {
    f"arith.{name}": (sign, strength)
    for sign, strength, names in [
        ("|", _BITS, "ori"),
        ("^", _BITS, "xori"),
        ("&", _BITS, "andi"),
        ("+", _SUM, "addf addi"),
        ("-", _SUM, "subf subi"),
        ("*", _PRODUCT, "mulf muli"),
        ("/", _PRODUCT, "divf"),
    ]
    for name in names.split()
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FUNCTIONS = {"maximumf": "max", "minimumf": "min", "maxsi": "max", "minsi": "min"}


class _Text(NamedTuple):
    text: str
    strength: int = _ATOM

    def within(self, strength: int) -> str:
        return self.text if self.strength >= strength else f"({self.text})"


def _affine(value: Affine) -> _Text:
    """The largest steps come first, and a remainder is shown as one."""
    parts: list[tuple[int, _Text]] = []
    for atom, factor in list(value.quotients()):
        times, left = divmod(-factor, atom.divisor)
        rest = value - atom.numerator % atom.divisor * times
        if not left and len(rest.terms) < len(value.terms) - 1:
            value = rest
            remainder = f"{_affine(atom.numerator).within(_ATOM)} % {atom.divisor}"
            parts.append((times, _Text(remainder, _PRODUCT)))
    parts += [(factor, _atom(atom)) for atom, factor in value.terms]
    parts.sort(key=lambda part: -abs(part[0]))
    terms = [
        (n < 0, part if abs(n) == 1 else _Text(f"{abs(n)}*{part.within(_ATOM)}", _PRODUCT))
        for n, part in parts
    ]
    if value.constant or not terms:
        terms.append((value.constant < 0, _Text(str(abs(value.constant)))))
    (negative, first), *others = sorted(terms, key=lambda term: term[0])
    first = _Text(f"-{first.within(_ATOM)}", _PRODUCT) if negative else first
    tail = "".join(f" {'-' if minus else '+'} {term.text}" for minus, term in others)
    return _Text(first.text + tail, _SUM) if tail else first


def _atom(atom: Atom) -> _Text:
    if isinstance(atom, str):
        return _Text(atom)
    return _Text(f"{_affine(atom.numerator).within(_ATOM)} // {atom.divisor}", _PRODUCT)


def _infix(left: _Text, sign: str, strength: int, right: _Text) -> _Text:
    mixes = strength < _SUM
    return _Text(f"{left.within(strength + mixes)} {sign} {right.within(strength + 1)}", strength)


def _number(expr: Expr) -> str:
    if expr.type == "i1":
        return "true" if expr.attribute else "false"
    is_narrow = expr.type in ("f32", "f16", "bf16")
    return str(np.float32(expr.attribute) if is_narrow else expr.attribute)


class Notation:
    def __init__(self, values: Mapping[str, Affine]) -> None:
        """`values` gives each variable in terms of the names to show."""
        self.values = values

    def affine(self, value: Affine) -> str:
        return _affine(value.substitute(self.values)).text

    def test(self, constraint: Affine) -> str:
        value = constraint.substitute(self.values)
        rising = Affine(0, tuple(term for term in value.terms if term[1] > 0))
        if rising.terms:
            return f"{_affine(rising).text} >= {_affine(rising - value).text}"
        return f"{_affine(value.constant - value).text} < {value.constant + 1}"

    def tests(self, constraints: Iterable[Affine]) -> str:
        return " and ".join(map(self.test, constraints))

    def value(self, expr: Expr) -> str:
        """In full if that fits, else without the loads' indices, else as a function of buffers."""
        if text := self._spelt(expr, indexed=True) or self._spelt(expr, indexed=False):
            return text
        operands = sorted(expr.reads)
        shown = operands[:_MOST_OPERANDS] + ["…"] * (len(operands) > _MOST_OPERANDS)
        return f"f({', '.join(shown)})"

    def store(self, store: Store) -> str:
        indices = ", ".join(map(self.value, store.indices))
        target, value = store.buffer + (indices and f"[{indices}]"), store.value
        running = load(store.buffer, store.indices, value.type)
        if value.op == "math.fma" and value.args[2] is running:
            product = Expr("arith.mulf", value.args[:2], value.type, None)
            return f"{target} += {self.value(product)}"
        sign = _INFIX[value.op][0] if value.op in _INFIX else _FUNCTIONS.get(_stem(value))
        if sign and running in value.args[: 1 if sign in ("-", "/") else 2]:
            return f"{target} {sign}= {self.value(value.args[value.args[0] is running])}"
        return f"{target} = {self.value(value)}"

    def _spelt(self, root: Expr, indexed: bool) -> str | None:
        """None if it is too long. Shared nodes could make the whole text exponentially so."""
        texts: dict[Expr, _Text] = {}
        for expr in postorder([root], lambda e: indexed or e.op != "load"):
            args = [texts.get(arg) or _unindexed(arg) for arg in expr.args]
            texts[expr] = self._node(expr, args)
            if len(texts[expr].text) > _WIDTH:
                return None
        return (texts.get(root) or _unindexed(root)).text

    def _node(self, expr: Expr, args: list[_Text]) -> _Text:
        listed = ", ".join(arg.text for arg in args)
        match expr.op:
            case "constant":
                return _Text(_number(expr))
            case "affine":
                return _affine(expr.attribute.substitute(self.values))
            case "holds":
                return _Text(self.test(expr.attribute), _TEST)
            case "load":
                return _Text(expr.attribute + (listed and f"[{listed}]"))
            case "if" | "arith.select":
                test, then, otherwise = (arg.within(_OR) for arg in args)
                return _Text(f"{then} if {test} else {otherwise}", _CHOICE)
            case op if op in _LOGICAL and expr.type == "i1":
                word, strength = _LOGICAL[op]
                return _Text(word.join(arg.within(strength) for arg in args), strength)
            case "arith.cmpf" | "arith.cmpi" if expr.attribute[-2:] in _RELATIONS:
                return _infix(args[0], _RELATIONS[expr.attribute[-2:]], _TEST, args[1])
            case op if op in _INFIX:
                return _infix(args[0], *_INFIX[op], args[1])
            case _ if len(args) == 1 and expr.args[0].type != expr.type:
                return _Text(f"{expr.type}({listed})")
        return _Text(f"{_FUNCTIONS.get(_stem(expr), _stem(expr))}({listed})")


def _stem(expr: Expr) -> str:
    return expr.op.rpartition(".")[2]


def _unindexed(access: Expr) -> _Text:
    return _Text(access.attribute + "[…]" * bool(access.args))
