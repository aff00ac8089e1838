"""Writes a program with its whole schedule, such that compiling it again adds nothing."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from plait.autoschedule import complete_schedule
from plait.dialects.sched import Directive, is_directive
from plait.dialects.structure import body_of, data, terminator
from plait.dialects.syntax.printer import print_module
from plait.support import remarks
from plait.targets import Target
from plait.transforms.directives import Scheduling


def seal(scheduling: Scheduling, target: Target) -> None:
    """Call `sequential` each stage that the automatic scheduler would add to, since it cannot tell
    a loop that was left serial on purpose from one that was forgotten."""
    sealed: set[str] = set()
    while True:
        with remarks.muted():
            complete_schedule(again := scheduling.copy(), target)
        added = again.directives[len(scheduling.directives) :]
        owners = (_owner(directive, scheduling) for directive in added)
        if not (names := [n for n in dict.fromkeys(owners) if n and n not in sealed]):
            return
        sealed.update(names)
        scheduling.apply_all([Directive("sequential", (name,)) for name in names])


def _owner(directive: Directive, scheduling: Scheduling) -> str | None:
    """The stage that its first argument is, or is a loop of."""
    name = str(directive.arguments[0])
    stems = (name[:cut] for cut, mark in enumerate(f"{name}.") if mark == ".")
    return max((stem for stem in stems if stem in scheduling.program.nests), key=len, default=None)


def with_schedule(module: ModuleOp, entry: str, scheduling: Scheduling) -> str:
    """The module is changed: the schedule takes the place of the function's own."""
    functions = (op for op in module.ops if op.name == "func.func")
    body = body_of(next(op for op in functions if data(op, "sym_name") == entry))
    for op in [*filter(is_directive, (*module.ops, *body.ops))]:
        Rewriter.erase_op(op)
    written = [Directive(each.name, each.arguments).to_op() for each in scheduling.written()]
    Rewriter.insert_op(written, InsertPoint.before(terminator(body)))
    return print_module(module)
