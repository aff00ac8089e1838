"""Writers for the loop dialect's irregular shapes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from plait.dialects.base import ints
from plait.dialects.loop import FLAGS
from plait.dialects.structure import data, integer
from plait.dialects.syntax.literals import quoted
from plait.dialects.syntax.regular import subscripts
from plait.dialects.syntax.shapes import Pieces, declared, scf_if, writer
from plait.dialects.syntax.table import Syntax

if TYPE_CHECKING:
    from plait.dialects.syntax.printer import Printer


def _word(op: Operation, key: str) -> str:
    return data(op, key) if key in op.properties else ""


def _extreme(word: str, bounds: Sequence[str]) -> str:
    return bounds[0] if len(bounds) == 1 else f"{word}({', '.join(bounds)})"


@writer
def loop_for(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    bounds = iter(subscripts(p, data(op, "bounds"), op.operands))
    groups = [list(islice(bounds, size)) for size in ints(op, "groups")]
    values, body = p.body(op.regions[0], syntax.terminator)
    ranges = (
        f"{declared(value, name.data)} = {_extreme('max', starts)} to {_extreme('min', ends)}"
        for value, name, starts, ends in zip(
            values, data(op, "variables"), groups[::2], groups[1::2]
        )
    )
    yield from (_word(op, "kind"), quoted(data(op, "label")), f"({', '.join(ranges)})")
    yield from (body, p.attributes(op, "kind", "label", "variables", "bounds", "groups"))


@writer
def loop_stage(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    name, binding = data(op, "name"), subscripts(p, data(op, "binding"), op.operands)
    values, body = p.body(op.regions[0], syntax.terminator)
    axes = [
        f"{declared(value, axis.data, f'{name}.')} = {position}"
        for value, axis, position in zip(values, data(op, "axes"), binding)
    ]
    context, reduction = (
        integer(op, key) if key in op.properties else 0 for key in ("context", "reduction")
    )
    end = len(axes) - reduction
    yield from (flag for flag in FLAGS if flag in op.properties)
    yield from (_word(op, "role"), quoted(name), f"serial {integer(op, 'serial')}")
    yield f"within ({', '.join(axes[:context])})" if context else ""
    yield f"({', '.join(axes[context:end])})"
    yield f"reduce ({', '.join(axes[end:])})" if reduction else ""
    yield from (body, p.attributes(op, *syntax.inherent))


def _constraints(p: Printer, op: Operation) -> str:
    sides = subscripts(p, data(op, "constraints"), op.operands)
    return f"({', '.join(f'{a} <= {b}' for a, b in zip(sides[::2], sides[1::2]))})"


@writer
def loop_constraints(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return _constraints(p, op), p.attributes(op, "constraints")


@writer
def loop_case(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    then, otherwise = (p.region(region, syntax.terminator) for region in op.regions)
    return _constraints(p, op), then, "else", otherwise, p.attributes(op, "constraints")


@writer
def loop_branch(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    return scf_if(p, op, syntax)


@writer
def loop_while(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    ([first], head), ([second], body) = (p.body(r, syntax.terminator) for r in op.regions)
    yield from (f"({declared(first, data(op, 'variable'))})", head, "test", p.values(op.operands))
    yield from ("do", f"({second})", body, p.attributes(op, "variable"))
