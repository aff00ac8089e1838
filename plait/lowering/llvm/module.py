"""Translates a module: its globals, its functions, and the exports that the runtime calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import unsupported
from plait.dialects.func import INITIALIZER
from plait.dialects.gpu import CONTAINER, name_of
from plait.dialects.structure import nested_ops, symbol
from plait.lowering.llvm import arith, control, gathers, memory, vectors
from plait.lowering.llvm.builder import (
    I64,
    POINTER,
    VOID,
    Builder,
    Type,
    Value,
    element_bytes,
    element_of,
    literals,
    llvm_type,
    stored_type,
)
from plait.lowering.llvm.emitter import Emitter, Unit, types_of
from plait.lowering.llvm.kernels import kernels_of
from plait.lowering.llvm.launches import HostEmitter
from plait.lowering.llvm.timing import TimedEmitter
from plait.lowering.markers import ARENA, HOST_ACCESS
from plait.support.diagnostics import Diagnostic, nearest
from plait.support.errors import VerifyError
from plait.targets import CpuTarget
from plait.targets.translation import (
    ALIGNMENT,
    ARENA_WORD,
    FIRST_ARGUMENT_WORD,
    Export,
    Global,
    Translation,
)

RULES = (arith, control, gathers, memory, vectors)
"""The modules whose import registers the rules."""

# A constant of up to this many bytes goes in the text, where LLVM can fold reads of it.
_INLINE_BYTES = 128


@dataclass
class Parts:
    """The functions of a program that were translated ahead of it, into modules of their own."""

    count: int = 0
    symbols: dict[str, str] = field(default_factory=dict)
    """By the functions' MLIR names."""
    failures: dict[Diagnostic, int] = field(default_factory=dict)
    threads: int = 1


def translate_part(module: ModuleOp, target: CpuTarget, parts: Parts) -> str:
    """The module holds only functions, which use no symbol."""
    parts.count += 1
    unit = _unit(target, parts)
    unit.prefix = f"plait{parts.count}."
    for op in module.ops:
        function = _declare(unit, op)
        function.linkage = ""
        emitter = Emitter(unit, function)
        emitter.finish(emitter.inline(op.regions[0].block, emitter.arguments))
        parts.symbols[name_of(op)] = function.name
    parts.threads = unit.threads
    _tune(unit, target)
    return str(unit.module)


def translate(
    module: ModuleOp, entry: str, target: CpuTarget, timed: bool = False, parts: Parts | None = None
) -> Translation:
    """`entry` is exported, and so is `<entry>.init` if the module has it. Of a GPU program, this
    translates the host code. A timed entry notes how long each of its calls takes."""
    parts = parts or Parts()
    functions = {
        name_of(op): op for op in module.ops if op.name == "func.func" and op.regions[0].blocks
    }
    if entry not in functions:
        raise VerifyError(f"there is no function @{entry}", notes=nearest(entry, functions))
    initializer = functions.get(f"{entry}{INITIALIZER}")
    unit = _unit(target, parts)
    on_device, kernels = CONTAINER in module.attributes, tuple(kernels_of(module))
    host_access = HOST_ACCESS in functions[entry].attributes

    hot = _globals_used(op for op in functions.values() if op is not initializer)
    variables = [op for op in module.ops if op.name == "memref.global"]
    external = [_define_global(unit, op, name_of(op) not in hot, on_device) for op in variables]
    for op in module.ops:
        if op.name == "func.func" and name_of(op) in parts.symbols:
            signature = Unit.signature(*_types(op))
            unit.symbols[name_of(op)] = ir.Function(
                unit.module, signature, parts.symbols[name_of(op)]
            )
    unit.symbols.update({name: _declare(unit, op) for name, op in functions.items()})
    for name, op in functions.items():
        if len(op.regions[0].blocks) > 1:
            raise unsupported(op, "its body has more than one block")
        function = unit.symbols[name]
        if on_device:
            emitter = HostEmitter(unit, function, kernels, host_access)
        else:
            emitter = (TimedEmitter if timed and name == entry else Emitter)(unit, function)
        emitter.finish(emitter.inline(op.regions[0].block, emitter.arguments))
        if isinstance(emitter, TimedEmitter):
            external.append(emitter.storage)

    main = _export(unit, functions[entry], "plait_call")
    setup = _export(unit, initializer, "plait_initialize") if initializer else None
    _tune(unit, target)
    text, bound, failures = str(unit.module), tuple(filter(None, external)), tuple(unit.failures)
    return Translation(text, main, setup, bound, failures, unit.threads, kernels, host_access)


def _unit(target: CpuTarget, parts: Parts) -> Unit:
    return Unit(target, ir.Module("plait", ir.Context()), {}, parts.failures, parts.threads)


def _types(function: Operation) -> tuple[list[Type], list[Type]]:
    signature = cast(Any, function.properties["function_type"])
    with types_of(function):
        return [*map(llvm_type, signature.inputs)], [*map(llvm_type, signature.outputs)]


def _declare(unit: Unit, function: Operation) -> Value:
    return unit.declare(name_of(function), *_types(function))


def _globals_used(functions: Iterator[Operation]) -> set[str]:
    uses = (op for each in functions for op in nested_ops(each) if op.name == "memref.get_global")
    return {symbol(op, "name") for op in uses}


def _define_global(unit: Unit, op: Operation, cold: bool, on_device: bool) -> Global | None:
    """Returns what the runtime has to bind, unless the data is in the text."""
    memref, initial = cast(Any, op.properties["type"]), op.properties.get("initial_value")
    with types_of(op):
        element = element_of(memref)
    layout = ir.ArrayType(stored_type(element), memref.element_count())
    size = layout.count * element_bytes(memref)
    array = initial.data.array if isinstance(initial, ElementsAttr) else None
    mutable = "constant" not in op.properties

    variable: Any = ir.GlobalVariable(unit.module, layout, unit.unique(name_of(op)))
    variable.type, variable.global_constant = POINTER, not mutable
    unit.symbols[name_of(op)] = variable
    if array is None or mutable or on_device or size > _INLINE_BYTES:
        return Global(variable.name, size, array, mutable, cold)
    variable.linkage, variable.align = "private", ALIGNMENT
    variable.initializer = ir.Constant(layout, literals(array, element))
    return None


def _export(unit: Unit, op: Operation, name: str) -> Export:
    """Define `name(frame)`, which calls the function with the frame's words."""
    callee = unit.symbols[name_of(op)]
    parameters, results = callee.ftype.args[1:], getattr(callee.ftype.return_type, "elements", ())
    if any(type_ not in (POINTER, I64) for type_ in (*parameters, *results)):
        raise unsupported(op, "an entry may take and return only memrefs and indices")
    has_arena = ARENA in op.attributes
    end = FIRST_ARGUMENT_WORD + len(parameters) - has_arena
    words = [*range(FIRST_ARGUMENT_WORD, end), ARENA_WORD]

    function = ir.Function(unit.module, ir.FunctionType(VOID, [POINTER]), name)
    b, frame = Builder(function.append_basic_block("entry"), unit.target), function.args[0]
    arguments = [b.load(b.offset(frame, I64(n), I64), typ=t) for n, t in zip(words, parameters)]
    packed = b.call(callee, [frame, *arguments])
    for position in range(len(results)):
        b.store(b.extract_value(packed, position), b.offset(frame, I64(end + position), I64))
    b.ret_void()
    arena = cast(Any, op.regions[0].block.args[-1].type).element_count() if has_arena else 0
    return Export(name, arena)


def _tune(unit: Unit, target: CpuTarget) -> None:
    bits = 8 * target.vector_bytes
    settings = {
        "tune-cpu": target.cpu,
        # Without these, LLVM splits 512-bit vectors in two for most of Intel's cores.
        "prefer-vector-width": bits,
        "min-legal-vector-width": bits,
    }
    for function in unit.module.functions:
        if function.blocks:
            # `add` takes only the attributes that llvmlite has a list of.
            function.attributes.update(["nounwind", *(f'"{k}"="{v}"' for k, v in settings.items())])
