"""Lowers a derived tree to scf, vector and flat memrefs.

Each top-level nest becomes a private function, which keeps LLVM's time linear in the size of a
model, and nests that come out alike share one. The entry function takes a memref for each
argument, their dynamic sizes, and a memref for each result of static shape. It returns each other
result, followed by that result's dynamic sizes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from plait.dialects.attributes import Elements, ElementsAttr
from plait.dialects.base import create, location_of
from plait.dialects.module import Module
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import INDEX
from plait.lowering.load_time import phases
from plait.lowering.markers import LOWERED
from plait.lowering.to_scf.code import Code, type_of
from plait.lowering.to_scf.loops import Nests
from plait.lowering.to_scf.memory import memory_type, stored_element
from plait.lowering.to_scf.scope import Scope, Storage
from plait.nest.affine import Affine
from plait.nest.storage import static_size, storage_shape
from plait.nest.tree import Alloc, Body, Buffer, Node, Parent, Program
from plait.support.names import Names
from plait.targets import CpuTarget
from plait.transforms.launches.consent import require_no_gpu


def lower(program: Program, target: CpuTarget, symbols: Names | None = None) -> Module:
    """Programs that are to share a module must share their `symbols`."""
    require_no_gpu(program)
    return ModuleBuilder(program, target, symbols or Names()).build()


class ModuleBuilder:
    def __init__(self, program: Program, target: CpuTarget, symbols: Names) -> None:
        self.program, self.target = program, target
        self._ops: list[Operation] = []
        self.symbols = symbols
        symbols.reserve([program.name, f"{program.name}.init"])
        self._globals: dict[str, tuple[str, Attribute, tuple[Affine, ...]]] = {}
        self._kernels: dict[tuple[object, ...], str] = {}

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
            self._add_function(f"{program.name}.init", init.code)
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
        self._add_function(program.name, code, returned)
        self._ops[-1].attributes[LOWERED] = builtin.UnitAttr()

    def _add_function(
        self, name: str, code: Code, results: Sequence[SSAValue] = (), private: bool = False
    ) -> None:
        code.op("func.return", results)
        signature = builtin.FunctionType.from_lists(code.block.arg_types, [r.type for r in results])
        properties = {"sym_name": builtin.StringAttr(name), "function_type": signature}
        if private:
            properties["sym_visibility"] = builtin.StringAttr("private")
        regions = [Region(code.block)]
        self._ops.append(create("func.func", (), (), properties, regions, self.program.location))

    def kernel(self, node: Node, scope: Scope) -> tuple[str, list[SSAValue]]:
        """The function that runs a top-level nest, and what to pass it."""
        code = Code()
        Nests(code, self.program, self.target).versioned((node,), scope.captured(code))
        key = tuple(fingerprint(code.block, {}))
        if key not in self._kernels:
            names = [stage.name for stage in node.stages if not stage.internal] or ["check"]
            self._kernels[key] = self.symbols.claim(f"{self.program.name}.{names[-1]}")
            self._add_function(self._kernels[key], code, private=True)
        return self._kernels[key], list(code.captured)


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


def fingerprint(block: Block, numbers: dict[SSAValue, int]) -> Iterable[object]:
    """What a block does, apart from where it was written. A failed check does tell where."""
    numbers.update({arg: len(numbers) + n for n, arg in enumerate(block.args)})
    yield tuple(block.arg_types)
    for op in block.ops:
        yield op.name, *(numbers[operand] for operand in op.operands)
        yield *op.result_types, *op.properties.values(), *op.attributes
        if op.name == "cf.assert":
            yield location_of(op)
        numbers.update({result: len(numbers) + n for n, result in enumerate(op.results)})
        for inner in (inner for region in op.regions for inner in region.blocks):
            yield from fingerprint(inner, numbers)
    yield None
