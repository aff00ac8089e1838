"""Takes a module, at any level down to loop, to one function's loop tree and its directives."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from plait.analysis.checker import check
from plait.dialects.func import function_type
from plait.dialects.limits import check_sizes
from plait.dialects.loop import SCHEDULED, is_loop_level
from plait.dialects.scalars import is_fixed
from plait.dialects.sched import Directive, is_directive
from plait.dialects.shapes import element_name
from plait.dialects.structure import body_of, data
from plait.nest.from_ir import from_ir
from plait.nest.tree import Port, Program
from plait.support.diagnostics import nearest
from plait.support.errors import ScheduleError, VerifyError
from plait.transforms import to_loop, to_te
from plait.transforms.derive.inverse import declared
from plait.transforms.inline_calls import inline_calls
from plait.transforms.lower_fixed import lower_fixed


def directives_for(function: Operation) -> list[Directive]:
    """Those in the function, and then those that stand in the module."""
    module = function.parent_op()
    ops = [*body_of(function).ops, *(body_of(module).ops if module else ())]
    return [Directive.from_op(op) for op in ops if is_directive(op)]


def program_of(module: ModuleOp, entry: str) -> tuple[Program, list[Directive]]:
    """The module is rewritten on the way."""
    functions = {data(op, "sym_name"): op for op in module.ops if op.name == "func.func"}
    if entry not in functions or not functions[entry].regions[0].blocks:
        raise VerifyError(f"there is no function @{entry}", notes=nearest(str(entry), functions))
    if is_loop_level(functions[entry]):
        check_sizes(functions[entry])
        return _from_loops(functions[entry]), directives_for(functions[entry])
    inline_calls(module, entry)
    check_sizes(functions[entry])
    directives = directives_for(functions[entry])
    signature = function_type(functions[entry])
    lower_fixed(module)
    to_te.convert(module)
    program = to_loop.convert(module, entry)
    arguments = _as_declared(program.arguments, signature.inputs)
    results = _as_declared(program.results, signature.outputs)
    return replace(program, arguments=arguments, results=results), directives


def _from_loops(function: Operation) -> Program:
    """Text may have been edited, so its schedule is proved again. Its indices are trusted."""
    program = from_ir(function)
    try:
        if SCHEDULED not in function.attributes:
            return declared(program)
        reordered = (*program.reordered, *check(program))
    except ScheduleError as error:
        found = error.diagnostic
        message = f"cannot accept the loops of @{program.name}: {found.message}"
        raise ScheduleError(message, found.location or program.location, found.notes) from None
    return replace(program, reordered=tuple(dict.fromkeys(reordered)))


def _as_declared(ports: Iterable[Port], types: Iterable[Attribute]) -> tuple[Port, ...]:
    """The caller still sees the fixed-point types that lowering took out."""
    named = zip(ports, map(element_name, types))
    return tuple(replace(port, fixed=name) if is_fixed(name) else port for port, name in named)
