"""specialize: a copy of a nest, with names of its own, for the sizes that meet a condition."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace

from plait.nest.affine import Affine
from plait.nest.tree import (
    Alloc,
    Attached,
    Case,
    If,
    Let,
    Loop,
    Node,
    Program,
    Stage,
    While,
    walk,
    with_bodies,
)
from plait.support.diagnostics import nearest, note
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_loop, fresh_name, replaced, with_buffers
from plait.transforms.directives.loops import derived_bounds

_FORM = note('a condition compares sizes, as in "extent % 16 == 0 and x.shape[0] <= 4"')
_LONGEST = 500


def specialize(program: Program, loop_name: str, condition: str) -> tuple[Program, str]:
    place = find_loop(program, loop_name)
    nest = next(node for node in (*place.path, place.loop) if not isinstance(node, Case))
    ranges, _ = derived_bounds(program, place)
    lengths = (end - start for start in ranges[0].starts for end in ranges[0].ends)
    dynamic = [n for n in lengths if n.terms and all(v.startswith("%") for v in n.variables)]
    sizes = {"extent": dynamic[0]} if dynamic and len(ranges) == 1 else {}
    for buffer in (program.buffers[port.buffer] for port in program.arguments):
        sizes |= {f"{buffer.name}.shape[{n}]": size for n, size in enumerate(buffer.shape)}
    conditions = _constraints(condition, sizes)
    inner = {node.symbol for node, _ in walk([nest]) if isinstance(node, Let)}
    if any(not inner.isdisjoint(constraint.variables) for constraint in conditions):
        raise ScheduleError("the condition changes while the nest runs")
    if not any(constraint.terms for constraint in conditions):
        raise ScheduleError("the condition depends on no dynamic size")

    held = [node.buffer for node, _ in walk([nest]) if isinstance(node, Alloc)]
    names: dict[str, str] = {}
    for old in dict.fromkeys([*(stage.name for stage in nest.stages), *held]):
        stem, mark, rest = old.partition("#")
        names[old] = names.get(stem, fresh_name(program, f"{stem}_special")) + mark + rest
    buffers = {old: names[old] for old in held}
    copies = (program.buffers[old] for old in held)
    program = with_buffers(
        program,
        [
            replace(b, name=buffers[b.name], caches=buffers.get(b.caches or "", b.caches))
            for b in copies
        ],
    )
    case = Case(conditions, (_renamed(nest, names, buffers, program),), (nest,))
    name = f"{names[place.owner.stage.name]}.{place.loop.label_for(place.owner.stage.name)}"
    return replaced(program, place.owner.root, {nest: [case]}), name


def _renamed(
    node: Node, names: Mapping[str, str], buffers: Mapping[str, str], program: Program
) -> Node:
    match node:
        case Stage():
            copies = {old: program.buffers[new] for old, new in buffers.items()}
            return replace(node.redirected(copies, copies), name=names[node.name])
        case Alloc():
            return replace(node, buffer=buffers[node.buffer])
        case Let():
            return replace(node, source=buffers.get(node.source, node.source))
    bodies = [tuple(_renamed(n, names, buffers, program) for n in body) for body in node.bodies]
    node = with_bodies(node, bodies)
    match node:
        case If() | While():
            return replace(node, flag=buffers.get(node.flag, node.flag))
        case Attached():
            return replace(
                node, stage=names[node.stage], follows=node.follows and names[node.follows]
            )
        case Loop():
            aliases = tuple((names.get(stage, stage), label) for stage, label in node.aliases)
            prefetches = tuple((buffers.get(name, name), n) for name, n in node.prefetches)
            return replace(node, aliases=aliases, prefetches=prefetches)
    return node


def _constraints(condition: str, sizes: Mapping[str, Affine]) -> tuple[Affine, ...]:
    """Python's parser reads the condition, and nothing of it is run."""

    def value(node: ast.expr) -> Affine:
        match node:
            case ast.Constant(value=int(number)) if abs(number) < 2**48:
                return Affine(number)
            case ast.Name() | ast.Subscript():
                if (name := ast.unparse(node)) not in sizes:
                    message = f"{name} is neither an argument's size nor a dynamic extent"
                    raise ScheduleError(message, notes=[*nearest(name, sizes), _FORM])
                return sizes[name]
            case ast.BinOp(left, op, right):
                a, b = value(left), value(right)
                match op:
                    case ast.Add() | ast.Sub():
                        return a + b if isinstance(op, ast.Add) else a - b
                    case ast.Mult() if not (a.terms and b.terms):
                        return a * b.constant if a.terms else b * a.constant
                    case ast.FloorDiv() | ast.Mod() if not b.terms and b.constant > 0:
                        return a % b.constant if isinstance(op, ast.Mod) else a // b.constant
        raise ScheduleError(f"{ast.unparse(node)} is not affine in the sizes", notes=[_FORM])

    def tests(node: ast.expr) -> list[Affine]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return [test for part in node.values for test in tests(part)]
        if not isinstance(node, ast.Compare):
            raise ScheduleError(f"{ast.unparse(node)} is not a comparison", notes=[_FORM])
        found, values = [], [value(side) for side in (node.left, *node.comparators)]
        for op, a, b in zip(node.ops, values, values[1:]):
            forms = {ast.Lt: [b - a - 1], ast.LtE: [b - a], ast.Gt: [a - b - 1], ast.GtE: [a - b]}
            if (form := (forms | {ast.Eq: [a - b, b - a]}).get(type(op))) is None:
                raise ScheduleError("the comparisons are <, <=, ==, >= and >", notes=[_FORM])
            found += form
        return found

    if len(condition) > _LONGEST:
        raise ScheduleError(f"a condition has at most {_LONGEST} characters")
    try:
        tree = ast.parse(condition.strip(), mode="eval")
    except (SyntaxError, ValueError):
        raise ScheduleError("the condition does not parse", notes=[_FORM]) from None
    try:
        return tuple(tests(tree.body))
    except RecursionError:
        raise ScheduleError("the condition is nested too deeply", notes=[_FORM]) from None
