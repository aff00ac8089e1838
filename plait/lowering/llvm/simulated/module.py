"""Translates a module's kernels, and describes each to the simulator."""

from __future__ import annotations

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import location_of
from plait.dialects.gpu import arguments_of
from plait.dialects.structure import body_of
from plait.lowering.llvm.builder import I8, I64, POINTER, VOID, Value, element_bytes
from plait.lowering.llvm.emitter import Unit, types_of
from plait.lowering.llvm.kernels import (
    check_limits,
    checked_kernels,
    from_word,
    kernels_of,
    shared_layout,
    tensor_maps_of,
)
from plait.lowering.llvm.simulated import instructions, memory, threads
from plait.lowering.llvm.simulated.emitter import Memory, ThreadEmitter
from plait.targets import GpuTarget, host
from plait.targets.device_code import DeviceKernel
from plait.targets.simulated_code import (
    FIRST_ARGUMENT_WORD,
    SHARED_WORD,
    Instrumentation,
    MemrefArgument,
    SimulatedCode,
)

RULES = (instructions, memory, threads)
"""The modules whose import registers the rules."""


def translate_kernels(module: builtin.ModuleOp, target: GpuTarget) -> SimulatedCode:
    """The code is for this host. `target` is the card whose limits it must keep to."""
    check_limits(module, target)
    unit, checked = Unit(host(), ir.Module("plait", ir.Context())), checked_kernels(module)
    kernels, instrumentation = {}, {}
    for name, op in kernels_of(module).items():
        signature = ir.FunctionType(VOID, [POINTER] * 3)
        function = ir.Function(unit.module, signature, unit.unique(name))
        function.attributes.add("nounwind")
        instrumentation[name] = _emit(ThreadEmitter(unit, function), op)
        words = len(arguments_of(op).inputs) + (name in checked)
        kernels[name] = DeviceKernel(function.name, words, name in checked, shared_layout(op).size)
    return SimulatedCode(str(unit.module), kernels, tuple(unit.failures), instrumentation)


def _emit(f: ThreadEmitter, kernel: Operation) -> Instrumentation:
    parameters, f.tensor_maps = arguments_of(kernel).inputs, tensor_maps_of(kernel)
    with types_of(kernel):
        arguments = [_argument(f, n, parameter) for n, parameter in enumerate(parameters)]
        arguments += _shared_memory(f, kernel)
    f.inline(body_of(kernel), arguments)
    f.close()
    described = tuple(_describe(f, parameter) for parameter in parameters)
    names = map(memory.name_of, arguments_of(kernel).workgroup)
    shared = f.shared_usage, tuple(zip(shared_layout(kernel).offsets, names))
    return Instrumentation(location_of(kernel), tuple(f.sites), described, *shared, f.tensor_maps)


def _memory(f: ThreadEmitter, first: int) -> Memory:
    return Memory(*(f.word(f.words, first + n, t) for n, t in enumerate((POINTER, I64, POINTER))))


def _argument(f: ThreadEmitter, position: int, parameter: SSAValue) -> Value:
    first = FIRST_ARGUMENT_WORD + 3 * position
    value = from_word(f.builder, f.word(f.words, first), parameter.type)
    return f.pack(_memory(f, first)) if value.type == POINTER else value


def _shared_memory(f: ThreadEmitter, kernel: Operation) -> list[Value]:
    """The attributions. The dynamic part is the rest."""
    b, layout, whole = f.builder, shared_layout(kernel), _memory(f, SHARED_WORD)

    def part(offset: int, reach: Value) -> Memory:
        return Memory(b.offset(whole.address, I64(offset), I8), reach, whole.region)

    f.dynamic_shared = part(layout.size, b.sub(whole.reach, I64(layout.size)))
    counts = map(memory.static_count, arguments_of(kernel).workgroup)
    return [f.pack(part(offset, I64(count))) for offset, count in zip(layout.offsets, counts)]


def _describe(f: ThreadEmitter, parameter: SSAValue) -> MemrefArgument | None:
    if not isinstance(parameter.type, builtin.MemRefType):
        return None
    size, count = element_bytes(parameter.type), memory.static_count(parameter)
    usage = f.usage[parameter] | f.usage[None]
    return MemrefArgument(memory.name_of(parameter), size, count, usage)
