"""Lowers a CPU program to LLVM IR a few nests at a time, so that LLVM can start on the first.

A part is an LLVM module of some nests' functions. They stay in the program's own module only as
declarations, and that module comes last. A nest may be lowered while the others are still being
scheduled. Its function is used only if the finished program has a nest just like it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from plait.dialects.func import INITIALIZER
from plait.dialects.structure import nested_ops
from plait.lowering import to_scf
from plait.lowering.distribute import distribute_parallel
from plait.lowering.llvm.module import Parts, translate, translate_part
from plait.lowering.plan_memory import plan_memory
from plait.nest.directory import directory
from plait.nest.tree import Alloc, Let, Loop, Node, Parent, Program, walk
from plait.support.names import Names
from plait.targets import CpuTarget
from plait.targets.translation import Translation
from plait.transforms.derive import derive

FEWEST_NESTS = 8
"""A smaller program stays whole, which lets LLVM fold its constants into its nests."""

FIRST_PART_OPS, MOST_PART_OPS = 150, 600
"""Parts double in size, so that LLVM starts early and yet seldom has to wait for the GIL."""


class Lowering:
    """Of one program. `deliver` gets the text of each part."""

    def __init__(self, target: CpuTarget, deliver: Callable[[str], None]) -> None:
        self._target, self._deliver = target, deliver
        self._symbols, self._parts = Names(), Parts()
        self._functions = to_scf.NestFunctions(target, self._symbols, self._gather)
        self._is_cut = False
        self._gathered: list[Operation] = []
        self._ops = 0

    def ahead(self, program: Program, nest: Node) -> None:
        """Lower a top-level nest of a declared program, which is not expected to change again."""
        self._is_cut = self._is_cut or _is_large(program)
        if not self._is_cut or not _stands_alone(nest, program):
            return
        self._symbols.reserve([f"{program.name}{INITIALIZER}"])
        used = nest.reads | nest.writes
        allocations = (node for node in directory(program).users(used) if isinstance(node, Alloc))
        excerpt = derive(replace(program, body=(*allocations, nest)))
        to_scf.lower_ahead(excerpt, self._target, self._functions)

    def finish(self, program: Program, timed: bool = False) -> Translation:
        """Lower the derived program. The translation has the text of the last module."""
        self._is_cut = self._is_cut or _is_large(program)
        module = to_scf.lower(program, self._target, self._symbols, self._functions)
        self._complete(module)
        return translate(module, program.name, self._target, timed, self._parts)

    def _complete(self, module: ModuleOp) -> None:
        distribute_parallel(module, self._target.cores)
        plan_memory(module)

    def _gather(self, function: Operation) -> None:
        if not self._is_cut:
            return
        self._gathered.append(function)
        self._ops += len(nested_ops(function))
        if self._ops >= min(FIRST_PART_OPS << self._parts.count, MOST_PART_OPS):
            self._cut()

    def _cut(self) -> None:
        module = ModuleOp(self._gathered)
        self._complete(module)
        self._deliver(translate_part(module, self._target, self._parts))
        for function in self._gathered:
            function.detach()
            function.regions[0].detach_block(0)
        self._gathered, self._ops = [], 0


def _is_large(program: Program) -> bool:
    return sum(isinstance(node, Parent) for node in program.body) >= FEWEST_NESTS


def _stands_alone(nest: Node, program: Program) -> bool:
    """Whether it can be lowered without the nests before it, which may define sizes."""
    is_bound = any(isinstance(node, Loop) and node.is_bound for node, _ in walk([nest]))
    return not is_bound and Let not in map(type, program.body)
