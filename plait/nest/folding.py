"""Builds and rewrites scalar expressions, folding index arithmetic into affine form as it goes.

    index_cast(addi(index_cast(i), 1))   becomes   affine(i + 1)
    select(cmpi slt (i, 0), i + 8, i)    becomes   affine(i), where i is known not to be negative

No float operation is ever folded, so no rounding changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from plait.nest.affine import Affine, negation
from plait.nest.expr import AFFINE_TYPES, FALSE, TRUE, Expr, constant, holds, index, node, postorder
from plait.nest.facts import Facts

_NO_FACTS = Facts()
_SIGNED = {"ult": "slt", "ule": "sle", "ugt": "sgt", "uge": "sge"}


def apply(
    op: str, args: Sequence[Expr], type: str, attribute: Any = None, facts: Facts = _NO_FACTS
) -> Expr:
    """The value of an arith or math op, or of a lazy `if`."""
    folded = None
    if op in ("if", "arith.select"):
        condition, then, otherwise = args
        if condition.number is not None or then is otherwise:
            return otherwise if condition is FALSE else then
        if not (then.reads or otherwise.reads):
            op = "arith.select"
    elif type == "i1" and op in ("arith.andi", "arith.ori", "arith.xori"):
        folded = _logic(op, *args) or _logic(op, *reversed(args))
    elif args and all(arg.op == "affine" and _is_small(arg.attribute) for arg in args):
        values = [arg.attribute for arg in args]
        if op == "arith.cmpi":
            folded = _comparison(attribute, values[0], values[1], facts)
        elif type in AFFINE_TYPES and (value := _arithmetic(op, values, facts)) is not None:
            folded = index(facts.simplify(value), type) if _is_small(value) else None
    return folded or node(op, args, type, attribute)


def _is_small(value: Affine) -> bool:
    """Affine arithmetic never wraps, so arithmetic that may (a hash, say) stays as it is."""
    return abs(value.constant) < 2**48 and all(abs(factor) < 2**31 for _, factor in value.terms)


def _logic(op: str, a: Expr, b: Expr) -> Expr | None:
    if op == "arith.xori":
        if b is TRUE and a.op == "holds":
            return holds(negation(a.attribute))
        if b is TRUE and a.number is not None:
            return FALSE if a is TRUE else TRUE
        return a if b is FALSE else None
    neutral = TRUE if op == "arith.andi" else FALSE
    return a if b is neutral or a is b else b if b.number is not None else None


def _arithmetic(op: str, values: Sequence[Affine], facts: Facts) -> Affine | None:
    if op in ("arith.index_cast", "arith.index_castui"):
        return values[0]
    if len(values) != 2:
        return None
    a, b = values
    divisor = b.value if b.value is not None and b.value > 0 else None
    match op.removeprefix("arith."):
        case "addi":
            return a + b
        case "subi":
            return a - b
        case "muli" if a.value is not None:
            return b * a.value
        case "muli" if b.value is not None:
            return a * b.value
        case "shli" if b.value is not None and 0 <= b.value < 31:
            return a * (1 << b.value)
        case "floordivsi" if divisor:
            return a // divisor
        case "ceildivsi" if divisor:
            return a.ceildiv(divisor)
        case "divsi" | "divui" if divisor and facts.proves(a):
            return a // divisor
        case "remsi" | "remui" if divisor and facts.proves(a):
            return a % divisor
        case "maxsi" | "minsi" as kind if facts.proves(a - b) or facts.proves(b - a):
            return a if facts.proves(a - b) == (kind == "maxsi") else b
    return None


def _comparison(predicate: str, a: Affine, b: Affine, facts: Facts) -> Expr | None:
    if predicate in _SIGNED and not (facts.proves(a) and facts.proves(b)):
        return None
    constraints = {
        "sge": [a - b],
        "sgt": [a - b - 1],
        "sle": [b - a],
        "slt": [b - a - 1],
        "eq": [a - b, b - a],
        "ne": [a - b - 1, b - a - 1],
    }[_SIGNED.get(predicate, predicate)]
    tests = [_test(constraint, facts) for constraint in constraints]
    return any_of(tests) if predicate == "ne" else all_of(tests)


def _test(constraint: Affine, facts: Facts) -> Expr:
    truth = facts.decides(constraint)
    return holds(facts.simplify(constraint)) if truth is None else TRUE if truth else FALSE


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: apply("arith.andi", (a, b), "i1"), conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: apply("arith.ori", (a, b), "i1"), conditions, FALSE)


def zero_unless(constraints: Iterable[Affine] | None, value: Expr) -> Expr:
    """None stands for constraints that cannot hold."""
    condition = FALSE if constraints is None else all_of(map(holds, constraints))
    return apply("if", (condition, value, constant(0, value.type)), value.type)


def rewrite(
    roots: Sequence[Expr],
    *,
    values: Mapping[str, Affine] | None = None,
    computed: Mapping[str, Expr] | None = None,
    loads: Mapping[str, Callable[[Sequence[Expr]], Expr]] | None = None,
    facts: Facts | None = None,
) -> list[Expr]:
    """Substitute variables, replace the loads of some buffers, and simplify under the facts.

    `computed` has the variables whose new values are not affine. A function in `loads` gets the
    rewritten indices, and its result is used as it is.
    """
    values, computed, loads, known = values or {}, computed or {}, loads or {}, facts or _NO_FACTS

    def affected(expr: Expr) -> bool:
        if (facts or computed) and expr.variables:
            return True
        return not (expr.variables.isdisjoint(values) and expr.reads.isdisjoint(loads))

    new: dict[Expr, Expr] = {}
    for expr in postorder(roots, affected):
        args = [new.get(arg, arg) for arg in expr.args]
        if expr.op in ("affine", "holds") and not expr.variables.isdisjoint(computed):
            value = _spelled_out(expr.attribute, values, computed)
            if expr.op == "holds":
                value = node("arith.cmpi", (value, index(0)), "i1", "sge")
            new[expr] = node("arith.index_cast", [value], "i64") if expr.type == "i64" else value
        elif expr.op == "affine":
            new[expr] = index(known.simplify(expr.attribute.substitute(values)), expr.type)
        elif expr.op == "holds":
            new[expr] = _test(expr.attribute.substitute(values), known)
        elif expr.op == "load" and expr.attribute in loads:
            new[expr] = loads[expr.attribute](args)
        elif expr.op == "load":
            new[expr] = node("load", args, expr.type, expr.attribute)
        else:
            new[expr] = apply(expr.op, args, expr.type, expr.attribute, known)
    return [new.get(root, root) for root in roots]


def at_indices(
    roots: Sequence[Expr], variables: Sequence[str], indices: Sequence[Expr], facts: Facts
) -> list[Expr]:
    """The expressions where each variable takes an index, affine or not."""
    pairs = list(zip(variables, indices))
    values = {name: position.affine for name, position in pairs if position.affine}
    computed = {name: position for name, position in pairs if name not in values}
    return rewrite(roots, values=values, computed=computed, facts=facts)


def _spelled_out(form: Affine, values: Mapping[str, Affine], computed: Mapping[str, Expr]) -> Expr:
    total = index(form.constant)
    for atom, factor in form.terms:
        if isinstance(atom, str):
            term = computed.get(atom) or index(values.get(atom, atom))
        else:
            operands = _spelled_out(atom.numerator, values, computed), index(atom.divisor)
            term = apply("arith.floordivsi", operands, "index")
        scaled = apply("arith.muli", (term, index(factor)), "index")
        total = apply("arith.addi", (total, scaled), "index")
    return total
