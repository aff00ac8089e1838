"""Shows a derived tree to a person: its loops, its buffers and what each statement does.

    for yo in 0..8:                         # blur.y.outer
      allocate across: f32[34, 256]

A loop's variable is shortened, and the name that directives know it by is in its comment.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from plait.nest.affine import Affine
from plait.nest.notation import Notation
from plait.nest.storage import coordinates, storage_shape
from plait.nest.tree import Alloc, Body, Case, If, Let, Loop, Node, Program, Range, Stage, While
from plait.support.diagnostics import printable

_KINDS = {"serial": "for", "parallel": "parallel", "vector": "vectorized", "unroll": "unrolled"}
_COMMENT_COLUMN = 48
_LONGEST_MESSAGE = 60

Values = Mapping[str, Affine]
"""Each variable in terms of the names that are shown."""


class Line(NamedTuple):
    node: Node
    depth: int
    code: str
    comment: str = ""

    def columns(self) -> tuple[str, str]:
        """The indented code and its comment, both fit for a terminal."""
        code = "  " * self.depth + printable(self.code)
        if not self.comment:
            return code, ""
        return f"{code}  ".ljust(_COMMENT_COLUMN), f"# {printable(self.comment)}"

    def __str__(self) -> str:
        return "".join(self.columns())


def listing(program: Program) -> str:
    return "\n".join(map(str, lines(program)))


def lines(program: Program) -> list[Line]:
    return list(_Lister(program).body(program.body, argument_sizes(program), 0))


def argument_sizes(program: Program) -> dict[str, Affine]:
    """A name such as `x.shape[0]` for each symbol that is an argument's dynamic size."""
    return {
        symbol: Affine.of(f"{port.buffer}.shape[{axis}]")
        for port in program.arguments
        for axis, size in enumerate(program.buffers[port.buffer].shape)
        for symbol in size.variables
    }


def _only_value(range: Range) -> Affine | None:
    ones = len(range.starts) == len(range.ends) == 1
    return range.starts[0] if ones and (range.ends[0] - range.starts[0]).value == 1 else None


def _runs_once(node: Node) -> bool:
    return (
        isinstance(node, Loop)
        and not (any(node.peeled) or node.prefetches or node.intrinsic or node.depth)
        and all(_only_value(range) is not None for range in node.ranges)
    )


def _names(loop: Loop) -> str:
    aliases = (f"{stage}.{label}" for stage, label in loop.aliases)
    return " = ".join(dict.fromkeys([loop.name, *aliases]))


class _Lister:
    def __init__(self, program: Program) -> None:
        self.program = program

    def body(self, body: Body, values: Values, depth: int) -> Iterator[Line]:
        for node in body:
            match node:
                case Alloc():
                    yield Line(node, depth, self._allocation(node, Notation(values)))
                case Let():
                    yield Line(node, depth, f"let {node.symbol} = {node.source}")
                case Stage():
                    yield from self._stage(node, values, depth)
                case Loop():
                    yield from (self._once if _runs_once(node) else self._loop)(node, values, depth)
                case If() | Case():
                    test = (
                        node.flag
                        if isinstance(node, If)
                        else Notation(values).tests(node.conditions)
                    )
                    yield Line(node, depth, f"if {test}:")
                    yield from self.body(node.then, values, depth + 1)
                    if node.otherwise:
                        yield Line(node, depth, "else:")
                        yield from self.body(node.otherwise, values, depth + 1)
                case While():
                    yield Line(node, depth, "repeat:")
                    yield from self.body(node.head, values, depth + 1)
                    yield Line(node, depth + 1, f"stop unless {node.flag}")
                    yield from self.body(node.body, values, depth + 1)

    def _allocation(self, alloc: Alloc, show: Notation) -> str:
        buffer = self.program.buffers[alloc.buffer]
        shape = ", ".join(map(show.affine, storage_shape(buffer, alloc)))
        parts = [f"allocate {buffer.name}: {buffer.element}{shape and f'[{shape}]'}"]
        parts += ["shared"] * buffer.shared
        parts += (f"axis {axis} folded to {n}" for axis, n in alloc.folds)
        if buffer.layout is not None:
            logical = ", ".join(coordinates(len(buffer.shape)))
            parts.append(f"layout ({logical}) -> ({', '.join(map(show.affine, buffer.layout))})")
        return ", ".join(parts)

    def _stage(self, stage: Stage, values: Values, depth: int) -> Iterator[Line]:
        if stage.guards:
            yield Line(stage, depth, f"if {Notation(values).tests(stage.guards)}:")
            depth += 1
        axes = {axis: value.substitute(values) for axis, value in stage.bound_axes.items()}
        show = Notation({**values, **axes})
        for check in stage.checks:
            message = check.message
            if len(message) > _LONGEST_MESSAGE:
                message = f"{message[:_LONGEST_MESSAGE]}…"
            code = f'assert {show.value(check.condition)}, "{message}"'
            yield Line(stage, depth, code, "" if stage.internal else stage.name)
        for store in stage.stores:
            is_obvious = stage.internal or store.buffer == stage.name
            code = "stream " * stage.nontemporal + show.store(store)
            yield Line(stage, depth, code, "" if is_obvious else stage.name)

    def _once(self, first: Loop, values: Values, depth: int) -> Iterator[Line]:
        """Directly nested loops of one trip share a line, and need no variables."""
        loops, inside = [first], dict(values)
        while (
            len(body := loops[-1].body) == 1 and isinstance(body[0], Loop) and _runs_once(body[0])
        ):
            loops.append(body[0])
        for range in (range for loop in loops for range in loop.ranges):
            inside[range.variable] = range.starts[0].substitute(inside)
        marked = (
            f" ({_KINDS.get(loop.kind, loop.kind)})" * (loop.kind != "serial") for loop in loops
        )
        names = ", ".join(_names(loop) + mark for loop, mark in zip(loops, marked))
        yield Line(first, depth, "once:", names)
        yield from self.body(loops[-1].body, inside, depth + 1)

    def _loop(self, loop: Loop, values: Values, depth: int) -> Iterator[Line]:
        show, inside, spans = Notation(values), dict(values), []

        def extreme(function: str, bounds: Sequence[Affine]) -> str:
            shown = ", ".join(map(show.affine, bounds))
            return shown if len(bounds) == 1 else f"{function}({shown})"

        counted = [range for range in loop.ranges if _only_value(range) is None] or loop.ranges
        for range in loop.ranges:
            if range not in counted:
                inside[range.variable] = range.starts[0].substitute(values)
                continue
            name = self._short(range.variable, inside)
            inside[range.variable] = Affine.of(name)
            spans.append(f"{name} in {extreme('max', range.starts)}..{extreme('min', range.ends)}")
        kind = loop.intrinsic or _KINDS.get(loop.kind, loop.kind)
        yield Line(loop, depth, f"{kind} {', '.join(spans)}:", _names(loop))
        if loop.depth:
            trips = f"{loop.depth} trip{'s' * (loop.depth > 1)}"
            yield Line(loop, depth + 1, f"load the shared caches {trips} ahead")
        if any(loop.peeled):
            code = "peel {} trips in front and {} at the back".format(*loop.peeled)
            yield Line(loop, depth + 1, code)
        for buffer, distance in loop.prefetches:
            yield Line(loop, depth + 1, f"prefetch {buffer}, {distance} trips ahead")
        yield from self.body(loop.body, inside, depth + 1)

    def _short(self, variable: str, values: Values) -> str:
        """`blur.y/outer/inner` is `yoi`, primed if a buffer or an outer loop has that name."""
        axis, *steps = variable.rpartition(".")[2].split("/")
        name = axis + "".join(step[:1] for step in steps if step not in ("init", "in"))
        while name in self.program.buffers or Affine.of(name) in values.values():
            name += "'"
        return name
