"""Lowers a derived tree to scf, vector and flat memrefs.

Each top-level nest becomes a private function, which keeps LLVM's time linear in the size of a
model, and nests that come out alike share one. The entry function takes a memref for each
argument, their dynamic sizes, and a memref for each result of static shape. It returns each other
result, followed by that result's dynamic sizes.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects.attributes import Elements, ElementsAttr
from plait.dialects.base import create
from plait.dialects.func import INITIALIZER
from plait.dialects.module import Module
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import INDEX
from plait.lowering.load_time import phases
from plait.lowering.markers import LOWERED
from plait.lowering.to_scf.code import Code, type_of
from plait.lowering.to_scf.functions import NestFunctions, fingerprint, function_of
from plait.lowering.to_scf.loops import Nests
from plait.lowering.to_scf.memory import memory_type, stored_element
from plait.lowering.to_scf.scope import Scope, Storage
from plait.nest.affine import Affine
from plait.nest.storage import static_size, storage_shape
from plait.nest.tree import Alloc, Body, Buffer, Node, Parent, Program
from plait.support.names import Names
from plait.targets import CpuTarget
from plait.transforms.launches.consent import require_no_gpu

__all__ = ["ModuleBuilder", "NestFunctions", "fingerprint", "lower", "lower_ahead"]


def lower(
    program: Program,
    target: CpuTarget,
    symbols: Names | None = None,
    functions: NestFunctions | None = None,
) -> Module:
    """Programs that are to share a module must share their `symbols`. `functions` may hold some of
    the nests' already."""
    require_no_gpu(program)
    return ModuleBuilder(program, target, symbols or Names(), functions).build()


def lower_ahead(excerpt: Program, target: CpuTarget, functions: NestFunctions) -> None:
    """Only make the functions, for some nests of a program and their allocations."""
    _Draft(excerpt, target, Names(), functions).build()


class ModuleBuilder:
    def __init__(
        self,
        program: Program,
        target: CpuTarget,
        symbols: Names,
        functions: NestFunctions | None = None,
    ) -> None:
        self.program, self.target = program, target
        self._ops: list[Operation] = []
        self.symbols = symbols
        symbols.reserve([program.name, f"{program.name}{INITIALIZER}"])
        self._globals: dict[str, tuple[str, Attribute, tuple[Affine, ...]]] = {}
        self._nest_functions = functions or NestFunctions(target, symbols)

    def build(self) -> Module:
        program = self.program
        once, each_call, kept = phases(program)
        used = set[str]().union(*(node.reads | node.writes for node in program.body))
        for buffer in program.buffers.values():
            if buffer.role in ("constant", "global") and buffer.name in used:
                self._define_global(buffer, buffer.shape)
        for alloc in kept:
            buffer = program.buffers[alloc.buffer]
            self._define_global(buffer, storage_shape(buffer, alloc))
        if once:
            init = self.top_level()
            init.sequence(once, self._with_globals(init.code, Scope(), once))
            self._ops.append(
                function_of(f"{program.name}{INITIALIZER}", init.code, program.location)
            )
        self._add_entry(each_call)
        return Module(self._ops)

    def top_level(self) -> Nests:
        """What emits the body of the entry, or of its initialiser."""
        return _Entry(self)

    def _define_global(self, buffer: Buffer, shape: tuple[Affine, ...]) -> None:
        size, stored = static_size(shape) or 0, stored_element(buffer.element)
        symbol, type = self.symbols.claim(buffer.name), memory_type(buffer.element, size)
        properties: dict[str, Attribute] = {
            "sym_name": builtin.StringAttr(symbol),
            "sym_visibility": builtin.StringAttr("private"),
            "type": type,
            "initial_value": builtin.UnitAttr(),
        }
        if buffer.data is not None:
            flat = np.ascontiguousarray(buffer.data).reshape(-1).view(numpy_type(stored))
            tensor = builtin.TensorType(type_of(stored), [size])
            properties["initial_value"] = ElementsAttr(Elements(tensor, flat))
        if buffer.role == "constant":
            properties["constant"] = builtin.UnitAttr()
        self._ops.append(create("memref.global", (), (), properties, (), self.program.location))
        self._globals[buffer.name] = symbol, type, shape

    def _with_globals(self, code: Code, scope: Scope, body: Body) -> Scope:
        used = set[str]().union(*(node.reads | node.writes for node in body))
        for name, (symbol, type, shape) in self._globals.items():
            if name in used:
                properties = {"name": builtin.SymbolRefAttr(symbol)}
                [memory] = code.op("memref.get_global", (), [type], properties).results
                scope = scope.holding(Storage(self.program.buffers[name], memory, shape))
        return scope

    def _add_entry(self, body: Body) -> None:
        program, entry, scope = self.program, self.top_level(), Scope()
        code = entry.code
        arguments = [program.buffers[port.buffer] for port in program.arguments]
        results = [program.buffers[port.buffer] for port in program.results]
        dynamic = [buffer for buffer in results if static_size(buffer.shape) is None]

        def parameter(type: Attribute) -> SSAValue:
            return code.block.insert_arg(type, len(code.block.args))

        def passed_in(scope: Scope, buffers: Iterable[Buffer]) -> Scope:
            for buffer in buffers:
                memory = parameter(memory_type(buffer.element, static_size(buffer.shape)))
                scope = scope.holding(Storage(buffer, memory, buffer.shape))
            return scope

        scope = passed_in(scope, arguments)
        sizes = [size for buffer in arguments for size in buffer.shape if size.terms]
        for size in sizes:
            scope.values[size] = parameter(INDEX)
        scope = passed_in(scope, (buffer for buffer in results if buffer not in dynamic))
        scope = self._with_globals(code, scope.assuming(sizes), body)
        scope = entry.sequence((*(Alloc(buffer.name) for buffer in dynamic), *body), scope)
        returned: list[SSAValue] = []
        for buffer in dynamic:
            storage = scope.storage.get(buffer.name) or entry.allocation(Alloc(buffer.name), scope)
            returned.append(storage.memory)
            returned += [code.affine(size, scope) for size in buffer.shape if size.terms]
        self._ops.append(function_of(program.name, code, program.location, returned))
        self._ops[-1].attributes[LOWERED] = builtin.UnitAttr()

    def kernel(self, node: Node, scope: Scope) -> tuple[str, list[SSAValue]]:
        """The function that runs a top-level nest, and what to pass it."""
        found = self._nest_functions.for_nest(node, self.program, scope)
        self._ops += self._nest_functions.take_new()
        return found


class _Draft(ModuleBuilder):
    """Leaves the nests' functions for another module."""

    def kernel(self, node: Node, scope: Scope) -> tuple[str, list[SSAValue]]:
        return self._nest_functions.for_nest(node, self.program, scope)


class _Entry(Nests):
    """Emits the top level, where each nest is a call."""

    def __init__(self, module: ModuleBuilder) -> None:
        super().__init__(Code(), module.program, module.target)
        self._module = module

    def node(self, node: Node, scope: Scope) -> None:
        if isinstance(node, Parent):
            name, operands = self._module.kernel(node, scope)
            self.code.location = next((stage.location for stage in node.stages), None)
            self.code.op("func.call", operands, properties={"callee": builtin.SymbolRefAttr(name)})
        else:
            super().node(node, scope)
