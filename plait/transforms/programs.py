"""Takes a module, at any level down to loop, to one function's loop tree and its directives."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from plait.dialects.sched import Directive, is_directive
from plait.dialects.structure import body_of, data
from plait.nest.tree import Program
from plait.support.diagnostics import nearest
from plait.support.errors import VerifyError
from plait.transforms import to_loop, to_te
from plait.transforms.inline_calls import inline_calls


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
    inline_calls(module, entry)
    directives = directives_for(functions[entry])
    to_te.convert(module)
    return to_loop.convert(module, entry), directives
