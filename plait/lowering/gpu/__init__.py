"""Lowers a hand-written gpu program to the last GPU level. The whole pipeline reads in this file.

Nothing is scheduled: the kernels and the host code run as they are written, with checks.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from plait.dialects import gpu
from plait.dialects.base import location_of
from plait.dialects.limits import check_sizes
from plait.dialects.scalars import numpy_type
from plait.dialects.sched import is_directive
from plait.dialects.shapes import DYNAMIC, element_name, is_memref, shape_of
from plait.dialects.structure import body_of, constant_integer, inner_ops, terminator
from plait.lowering.gpu.checks import add_checks
from plait.lowering.gpu.collectives import expand_collectives
from plait.lowering.gpu.copies import lower_copies
from plait.lowering.gpu.flatten import flatten_memrefs
from plait.lowering.gpu.ids import expand_ids
from plait.lowering.gpu.kernels import host_functions
from plait.lowering.gpu.legality import check_ops
from plait.lowering.gpu.outlining import outline_kernels
from plait.lowering.gpu.placement import place_memory, written_buffers
from plait.lowering.gpu.plain_scf import make_scf_plain
from plait.lowering.gpu.ranges import use_ranges
from plait.lowering.gpu.results import pass_results_out, require_passable
from plait.lowering.gpu.specialization import specialize_kernels
from plait.lowering.gpu.storage import widen_storage
from plait.lowering.gpu.synchronous import make_synchronous
from plait.lowering.markers import LOWERED
from plait.support.arguments import Parameter
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.support.names import Names
from plait.transforms.inline_calls import inline_calls, inline_in_kernels, references_in
from plait.transforms.lower_affine import lower_affine
from plait.transforms.lower_fixed import lower_fixed

Sizes = tuple[int | None, int | None, int | None]
"""None is a size that is not a constant."""


@dataclass(frozen=True)
class Written:
    """What a caller needs to know of a lowered program's entry."""

    parameters: list[Parameter]
    results: list[Parameter]
    written: tuple[int, ...]
    """The positions of the memref arguments that a call may update."""
    grids: list[tuple[Sizes, Sizes]]
    """The grid and the block of each launch op, in program order."""


def is_gpu_program(module: Operation, entry: str) -> bool:
    """Whether the function, or one that it may call, has a gpu op."""
    unseen = {gpu.name_of(function): function for function in host_functions(module)}
    pending = [entry]
    while pending:
        if function := unseen.pop(pending.pop(), None):
            if any(op.name.startswith("gpu.") for op in function.walk()):
                return True
            pending += references_in(function)
    return False


def lower_written(module: Operation, entry: str) -> Written:
    """Rewrite the module, of whose host functions only the entry stays."""
    inline_calls(module, entry)
    for holder in [op for op in inner_ops(module) if op.name == "gpu.module"]:
        inline_in_kernels(holder)
    check_sizes(module)
    _refuse_directives(module)
    [function] = host_functions(module)
    end = terminator(body_of(function))
    parameters = _parameters(function, body_of(function).args, "arg")
    results = _parameters(end, end.operands, "result")

    lower_fixed(module)
    make_synchronous(module)
    lower_affine(module)
    make_scf_plain(module)
    pass_results_out(module)
    outline_kernels(module)
    lower_copies(module)
    check_ops(module)
    expand_ids(module)
    expand_collectives(module)
    place_memory(module)
    updated, arguments = written_buffers(module), body_of(function).args[: len(parameters)]
    written = tuple(argument.index for argument in arguments if argument in updated)
    add_checks(module)
    flatten_memrefs(module)
    widen_storage(module)
    # The host's constants tell the kernels more, and then they need fewer arguments.
    for _ in range(2):
        use_ranges(module)
        specialize_kernels(module)
    use_ranges(module)

    function.attributes[LOWERED] = UnitAttr()
    launches = (gpu.launch_of(op) for op in function.walk() if op.name == "gpu.launch_func")
    grids = [(_sizes(launch.grid), _sizes(launch.block)) for launch in launches]
    return Written(parameters, results, written, grids)


def _refuse_directives(module: Operation) -> None:
    """Either kind of numerics allows the program as it is written."""
    for op in [op for op in module.walk() if is_directive(op)]:
        if op.name != "sched.numerics":
            advice = note("its kernels run as they are written, so remove the directive")
            message = "cannot schedule a program that is written in the gpu dialect"
            raise ScheduleError(message, location_of(op), [advice])
        Rewriter.erase_op(op)


def _parameters(op: Operation, values: Iterable[SSAValue], stem: str) -> list[Parameter]:
    names, parameters = Names(), list[Parameter]()
    for position, value in enumerate(values):
        require_passable(op, value)
        name, element = names.claim(value.name_hint or f"{stem}{position}"), element_name(value)
        shape = tuple(None if size == DYNAMIC else size for size in shape_of(value))
        kind = "memref" if is_memref(value) else "scalar"
        parameters.append(Parameter(name, kind, element, numpy_type(element), shape))
    return parameters


def _sizes(values: Sequence[SSAValue]) -> Sizes:
    return cast(Sizes, tuple(map(constant_integer, values)))


@dataclass(frozen=True)
class LowerGpu(ModulePass):
    """Lower a hand-written gpu program to outlined kernels on flat memrefs, with checks."""

    name = "lower-gpu"
    entry: str = "main"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower_written(op, self.entry)
