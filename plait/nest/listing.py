"""Shows a derived tree to a person: its loops, its buffers' sizes and where each stage runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from plait.nest.affine import Affine
from plait.nest.storage import storage_shape
from plait.nest.tree import Alloc, Body, Case, If, Let, Loop, Program, Stage, While

_KINDS = {"serial": "for", "parallel": "parallel", "vector": "vectorized", "unroll": "unrolled"}
_ROLES = {"compute": "", "init": " = initial value", "update": " takes a term"}


def listing(program: Program) -> str:
    return "\n".join(_lines(program, program.body, {}, ""))


def _lines(program: Program, body: Body, names: dict[str, str], indent: str) -> Iterator[str]:
    def show(expression: Affine, names: dict[str, str] = names) -> str:
        return expression.render(lambda name: names.get(name, name))

    def extreme(function: str, bounds: Sequence[Affine]) -> str:
        shown = ", ".join(map(show, bounds))
        return shown if len(bounds) == 1 else f"{function}({shown})"

    def tests(constraints: Sequence[Affine]) -> str:
        return " and ".join(f"{show(constraint)} >= 0" for constraint in constraints)

    for node in body:
        inside, deeper = names, indent + "  "
        match node:
            case Alloc():
                buffer = program.buffers[node.buffer]
                shape = ", ".join(map(show, storage_shape(buffer, node)))
                folds = "".join(f", axis {axis} folded to {n}" for axis, n in node.folds)
                yield f"{indent}allocate {buffer.name}: {buffer.element}[{shape}]{folds}"
            case Let():
                yield f"{indent}let {node.symbol} = {node.source}"
            case Stage():
                role = _ROLES.get(node.role, f" copies {', '.join(sorted(node.reads))}")
                role += f" to {', '.join(sorted(node.writes))}" * (node.role == "copy_out")
                guards = tests(node.guards)
                point = ", ".join(map(show, node.binding))
                yield f"{indent}{node.name}({point}){role}{guards and ' if ' + guards}"
            case Loop():
                name = node.name
                parts = [v.replace("/", ".") for v in node.variables] if node.ranges[1:] else [name]
                inside = names | dict(zip(node.variables, parts))
                spans = (
                    f"{extreme('max', r.starts)}..{extreme('min', r.ends)}" for r in node.ranges
                )
                name += f" ({', '.join(parts)})" if node.ranges[1:] else ""
                yield f"{indent}{_KINDS[node.kind]} {name} in {' x '.join(spans)}:"
                if any(node.peeled):
                    yield "{}peel {} trips in front and {} at the back".format(deeper, *node.peeled)
                yield from (f"{deeper}prefetch {b}, {n} trips ahead" for b, n in node.prefetches)
                yield from _lines(program, node.body, inside, deeper)
            case If() | Case():
                test = node.flag if isinstance(node, If) else tests(node.conditions)
                yield f"{indent}if {test}:"
                yield from _lines(program, node.then, inside, deeper)
                if node.otherwise:
                    yield f"{indent}else:"
                    yield from _lines(program, node.otherwise, inside, deeper)
            case While():
                yield f"{indent}repeat:"
                yield from _lines(program, node.head, inside, deeper)
                yield f"{deeper}stop unless {node.flag}"
                yield from _lines(program, node.body, inside, deeper)
