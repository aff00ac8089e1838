"""Lowers a derived tree to the gpu dialect: a kernel for each launch, and host code around them.

The entry takes what it takes for a CPU. Its scalar arguments are in the host's memory, and all its
other memrefs in the device's.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import int_array, segment_sizes
from plait.dialects.module import Module
from plait.lowering.load_time import phases
from plait.lowering.markers import RESIDENT
from plait.lowering.to_gpu.kernels import Kernel, grid_counts
from plait.lowering.to_scf import ModuleBuilder, fingerprint
from plait.lowering.to_scf.code import Code, type_of
from plait.lowering.to_scf.loops import Nests
from plait.lowering.to_scf.memory import allocate, stored_element
from plait.lowering.to_scf.scope import Scope, Storage
from plait.nest.affine import Affine
from plait.nest.tree import Alloc, Body, Loop, Node, Program
from plait.support.names import Names
from plait.targets import GpuTarget, host
from plait.targets.gpu import MOST_GRID
from plait.transforms.launches import Plan
from plait.transforms.launches.launch import Launch


def plan_of(program: Program) -> Plan:
    return Plan(program, None, {alloc.buffer for alloc in phases(program).kept})


def lower(program: Program, target: GpuTarget, symbols: Names | None = None) -> Module:
    """Programs that are to share a module must share their `symbols`."""
    return _GpuModuleBuilder(program, target, symbols or Names()).build()


class _GpuModuleBuilder(ModuleBuilder):
    def __init__(self, program: Program, target: GpuTarget, symbols: Names) -> None:
        super().__init__(program, host(), symbols)
        self.card, self.plan = target, plan_of(program)
        for launch in self.plan.launches.values():
            launch.require_within(target)
        self._name = symbols.claim("kernels")
        self._functions: dict[tuple[object, ...], Operation] = {}

    def build(self) -> Module:
        module = super().build()
        kernels = gpu.create_module(self._name, [*self._functions.values()], self.program.location)
        module.body.block.insert_op_before(kernels, cast(Operation, module.body.block.first_op))
        module.attributes[gpu.CONTAINER] = builtin.UnitAttr()
        return module

    def top_level(self) -> Nests:
        return _Host(self)

    def launch(self, code: Code, launch: Launch, scope: Scope) -> None:
        counts = grid_counts(Nests(code, self.program, self.card), launch, scope)
        grid = [
            code.number(size)
            if size is not None
            else code.apply("arith.minsi", (counts[axis], code.number(MOST_GRID[axis])), "index")
            for axis, size in enumerate(launch.grid)
        ]
        scalars = {
            name: _loaded(code, scope.storage[name])
            for name in sorted(launch.root.reads & self.plan.scalars)
        }
        kernel = Kernel(launch, self.card, scope, scalars)
        key = (launch.block, launch.grid, *fingerprint(kernel.body))
        if key not in self._functions:
            last = launch.stages[-1]
            name = self.symbols.claim(f"{self.program.name}.{last.name}")
            self._functions[key] = function = kernel.function(name)
            function.properties["known_block_size"] = int_array(launch.block, builtin.i32)
            if launch.just_fits_twice(self.card):
                function.attributes[RESIDENT] = builtin.IntegerAttr(2, 32)
            if all(launch.grid):
                function.properties["known_grid_size"] = int_array(
                    cast(Any, launch.grid), builtin.i32
                )
        sizes = gpu.Launch(grid, [code.number(n) for n in launch.block], kernel.operands)
        name = gpu.name_of(self._functions[key])
        code.insert(gpu.create_launch(self._name, name, sizes, launch.stages[-1].location))


def _loaded(code: Code, storage: Storage) -> SSAValue:
    stored = type_of(stored_element(storage.buffer.element))
    return code.value("memref.load", storage.memory, code.number(0), type=stored)


class _HostCode(Code):
    def heap(self, type: Attribute, sizes: Sequence[SSAValue] = ()) -> SSAValue:
        return self.value("gpu.alloc", *sizes, type=type, **segment_sizes((), sizes, ()))

    def release(self, memory: SSAValue) -> None:
        self.op("gpu.dealloc", [memory])


class _Host(Nests):
    """Emits what is outside the launches."""

    def __init__(self, module: _GpuModuleBuilder) -> None:
        super().__init__(_HostCode(), module.program, module.target)
        self._module, self._plan = module, module.plan

    def node(self, node: Node, scope: Scope) -> None:
        if node in self._plan.launches:
            if 0 not in self._plan.launches[node].grid:
                self._module.launch(self.code, self._plan.launches[node], scope)
        elif isinstance(node, Loop) and not any(node.peeled):
            self._in_order(node, 0, scope)
        else:
            super().node(node, scope)

    def _in_order(self, loop: Loop, depth: int, scope: Scope) -> None:
        """Whatever its kind: a launch is worth no lanes, no threads and no copies."""
        if depth == len(loop.ranges):
            self.body(loop.body, scope)
            return
        range = loop.ranges[depth]
        self.serial(
            range.variable, scope.bounds(range), scope, lambda s: self._in_order(loop, depth + 1, s)
        )

    def versioned(self, body: Body, scope: Scope, variables: Iterable[str] | None = None) -> None:
        self.body(body, scope)

    def allocation(
        self, alloc: Alloc, scope: Scope, body: Body = (), may_stack: bool = False
    ) -> Storage:
        return super().allocation(alloc, scope, (), alloc.buffer in self._plan.scalars)

    def clear(self, storage: Storage, scope: Scope) -> None:
        if storage.buffer.name in self._plan.scalars:
            super().clear(storage, scope)
            return
        zero = self.code.number(0, stored_element(storage.buffer.element))
        self.code.op("gpu.memset", [storage.memory, zero])

    def scalar(self, name: str, scope: Scope) -> SSAValue:
        if name not in self._plan.scalars:
            storage = scope.storage[name]
            copy = allocate(self.code, scope, storage.buffer.element, [Affine(1)], may_stack=True)
            self.code.op("gpu.memcpy", [copy, storage.memory])
            scope = scope.holding(Storage(storage.buffer, copy, ()))
        return super().scalar(name, scope)
