"""What the passes that schedule share: a pattern on `func.func`, given the function's `Scheduling`.

They take a function at any level from linalg to loop, with the sched ops that it has so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from plait.dialects.base import clone, location_of
from plait.dialects.builder import Builder
from plait.dialects.func import is_private
from plait.dialects.sched import is_directive
from plait.dialects.structure import body_of, data, terminator
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.directives import Scheduling
from plait.transforms.inline_calls import called_functions
from plait.transforms.patterns import OpPattern, Replacement, apply_patterns
from plait.transforms.programs import program_of


def extend_schedules(module: ModuleOp, extend: Callable[[Scheduling], None]) -> None:
    """Append, as sched ops, the directives that `extend` applies. A function that is called is
    scheduled as part of its callers."""
    schedulings = _schedulings(module, called_functions(module))

    def rewrite(function: Operation, _: Builder) -> Replacement:
        if scheduling := schedulings.get(function):
            known = len(scheduling.directives)
            extend(scheduling)
            _append(function, (new.to_op() for new in scheduling.directives[known:]))
        return None

    apply_patterns(module, [OpPattern({"func.func"}, rewrite)])


def replace_functions(
    module: ModuleOp, convert: Callable[[Operation, Scheduling], Iterable[Operation]]
) -> None:
    """Put what `convert` gives in each function's place. That holds all that the function uses,
    so the globals and the private callees go."""
    spent = [*filter(is_private, called_functions(module))]
    schedulings = _schedulings(module, spent)
    spent += (op for op in module.ops if op.name == "memref.global")

    def rewrite(function: Operation, build: Builder) -> Replacement:
        if function not in schedulings:
            return None
        for op in convert(function, schedulings[function]):
            build.insert(op)
        return []

    apply_patterns(module, [OpPattern({"func.func"}, rewrite)])
    for op in spent:
        Rewriter.erase_op(op)


def move_directives(holder: Operation, function: Operation) -> None:
    """Move the sched ops of a module or a function to the end of a function."""
    directives = [op for op in body_of(holder).ops if is_directive(op)]
    for op in directives:
        op.detach()
    _append(function, directives)


def _append(function: Operation, ops: Iterable[Operation]) -> None:
    Rewriter.insert_op(list(ops), InsertPoint.before(terminator(body_of(function))))


def _schedulings(module: ModuleOp, skipped: list[Operation]) -> dict[Operation, Scheduling]:
    """All are made before any function changes, since one may call another."""
    functions = {
        data(op, "sym_name"): op
        for op in module.ops
        if op.name == "func.func" and op.regions[0].blocks and op not in skipped
    }
    if loose := next(filter(is_directive, module.ops), None):
        if "main" not in functions and len(functions) != 1:
            advice = note("move it into a function, or choose one with inline{entry=NAME}")
            message = "a directive in the module needs @main, or a single function, to apply to"
            raise ScheduleError(message, location_of(loose), [advice])
        move_directives(module, functions["main" if "main" in functions else min(functions)])
    return {function: _scheduling(module, name) for name, function in functions.items()}


def _scheduling(module: ModuleOp, name: str) -> Scheduling:
    program, directives = program_of(cast(ModuleOp, clone(module)), name)
    scheduling = Scheduling(program)
    scheduling.apply_all(directives)
    return scheduling
