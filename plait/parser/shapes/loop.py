"""The loop dialect's loops, branches, stages and constraints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.dialects import builtin

from plait.dialects.base import int_array
from plait.dialects.loop import FLAGS, KINDS, ROLES
from plait.dialects.shapes import INDEX
from plait.parser.affine import Written, inline_map
from plait.parser.draft import Argument, Draft, Entries
from plait.parser.formats import one_of
from plait.parser.literals import read_number, read_string
from plait.parser.tokens import Parts, Token


def _set_map(op: Draft, key: str, terms: Sequence[Written]) -> None:
    affine_map, operands = inline_map(terms)
    op.properties[key] = builtin.AffineMapAttr(affine_map)
    op.operands = op.indices(operands)


def axis_names(axes: Iterable[Parts], prefix: str = "") -> list[builtin.StringAttr]:
    names = (read_string(name) if name else prefix + value[1:] for value, name in axes)
    return list(map(builtin.StringAttr, names))


def axis_arguments(axes: Iterable[Parts]) -> list[Argument]:
    return [(value, INDEX) for value, _ in axes]


def _expected(word: Token, words: Sequence[str]) -> str:
    return one_of(words, word.value, word)


def _group(bound: Parts, extreme: str) -> Parts:
    if len(bound) == 2:
        _expected(bound[0], [extreme])
    return bound[1] if len(bound) == 2 else bound


def loop_for(
    op: Draft, kind: Token | None, label: Token, ranges: Parts, body: Parts, attributes: Entries
) -> None:
    axes = [axis for axis, _, _ in ranges]
    groups = [g for _, low, high in ranges for g in (_group(low, "max"), _group(high, "min"))]
    _set_map(op, "bounds", [term for group in groups for term in group])
    op.properties["groups"] = int_array(map(len, groups))
    op.properties["label"] = builtin.StringAttr(read_string(label))
    op.properties["variables"] = builtin.ArrayAttr(axis_names(axes))
    if kind:
        op.properties["kind"] = builtin.StringAttr(_expected(kind, KINDS))
    op.add_region(body, axis_arguments(axes))
    op.annotate(attributes)


def loop_stage(
    op: Draft,
    words: Parts,
    name: Token,
    serial: Token,
    context: Parts | None,
    spatial: Parts,
    reduction: Parts | None,
    body: Parts,
    attributes: Entries,
) -> None:
    for word in words:
        if _expected(word, (*FLAGS, *ROLES)) in FLAGS:
            op.annotate({word.value: builtin.UnitAttr()})
        else:
            op.annotate({"role": builtin.StringAttr(word.value)})
    bindings = [*(context or ()), *spatial, *(reduction or ())]
    axes = [axis for axis, _ in bindings]
    _set_map(op, "binding", [position for _, position in bindings])
    op.properties["name"] = builtin.StringAttr(read_string(name))
    op.properties["serial"] = read_number(serial, builtin.i64)
    op.properties["axes"] = builtin.ArrayAttr(axis_names(axes, f"{read_string(name)}."))
    for key, given in (("context", context), ("reduction", reduction)):
        if given:
            op.properties[key] = builtin.IntegerAttr(len(given), 64)
    op.add_region(body, axis_arguments(axes))
    op.annotate(attributes)


def loop_constraints(op: Draft, constraints: Parts, attributes: Entries) -> None:
    sides: list[Written] = []
    for left, relation, right in constraints:
        sides += (left, right) if relation[0] != ">" else ()
        sides += (right, left) if relation[0] != "<" else ()
    _set_map(op, "constraints", sides)
    op.results = [builtin.i1] if op.name == "loop.holds" else []
    op.annotate(attributes)


def loop_case(
    op: Draft, constraints: Parts, then: Parts, otherwise: Parts, attributes: Entries
) -> None:
    loop_constraints(op, constraints, attributes)
    op.add_region(then)
    op.add_region(otherwise)


def loop_branch(
    op: Draft, flag: Token, then: Parts, otherwise: Parts | None, attributes: Entries
) -> None:
    op.operands = op.values([flag])
    op.add_region(then)
    op.add_region(otherwise)
    op.annotate(attributes)


def loop_while(
    op: Draft, axis: Parts, head: Parts, flag: Token, again: Token, body: Parts, attributes: Entries
) -> None:
    op.operands = op.values([flag])
    [op.properties["variable"]] = axis_names([axis])
    op.add_region(head, axis_arguments([axis]))
    op.add_region(body, [(again, INDEX)])
    op.annotate(attributes)


SHAPES = (loop_for, loop_stage, loop_constraints, loop_case, loop_branch, loop_while)
