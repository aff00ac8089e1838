"""Translates each kernel: its entry point, its shared memory, and what LLVM may assume of both."""

from __future__ import annotations

import re
from typing import Any

from llvmlite import ir
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation

from plait.dialects.gpu import arguments_of
from plait.dialects.structure import body_of
from plait.lowering.llvm.builder import I8, I64, POINTER, VOID, Value, llvm_type
from plait.lowering.llvm.emitter import Unit, types_of
from plait.lowering.llvm.kernels import (
    check_limits,
    checked_kernels,
    kernels_of,
    known_size,
    shared_layout,
    static_bytes,
    tensor_maps_of,
)
from plait.lowering.llvm.nvptx import floats, instructions, lanes, memory, printing, threads
from plait.lowering.llvm.nvptx.aliases import is_read_only
from plait.lowering.llvm.nvptx.emitter import SHARED, KernelEmitter
from plait.lowering.markers import DISTINCT, RESIDENT
from plait.targets import GpuTarget
from plait.targets.device_code import (
    TENSOR_MAP_ALIGNMENT,
    TENSOR_MAP_BYTES,
    DeviceCode,
    DeviceKernel,
)
from plait.targets.gpu import MOST_THREADS, VECTOR_BYTES

RULES = (floats, instructions, lanes, memory, printing, threads)
"""The modules whose import registers the rules."""

_STATIC_SHARED_BYTES = 48 * 1024
"""The most shared memory that PTX can declare, on any card."""
_DYNAMIC_SHARED = "plait_dynamic_shared"
_SYNCHRONIZING = ("gpu.barrier", "memref.atomic_rmw", "memref.generic_atomic_rmw")


def translate_kernels(module: ModuleOp, target: GpuTarget) -> DeviceCode:
    check_limits(module, target)
    unit, checked = Unit(target, ir.Module("plait", ir.Context())), checked_kernels(module)
    _shared_array(unit, _DYNAMIC_SHARED, 0)
    kernels = {}
    for number, (name, kernel) in enumerate(kernels_of(module).items()):
        # PTX has fewer letters than MLIR, and the number keeps apart what they no longer can.
        symbol = f"plait_{re.sub('[^A-Za-z0-9]', '_', name)[:200]}_{number}"
        with types_of(kernel):
            kernels[name] = _define(unit, kernel, symbol, name in checked)
    return DeviceCode(str(unit.module), kernels, tuple(unit.failures))


def _define(unit: Unit, kernel: Operation, symbol: str, checked: bool) -> DeviceKernel:
    f = KernelEmitter(unit, _declare(unit, kernel, symbol, checked), kernel, checked)
    layout = shared_layout(kernel)
    launch_bytes = layout.size if layout.size > _STATIC_SHARED_BYTES else 0
    f.dynamic_shared = _in_dynamic(f, launch_bytes)
    attributions = []
    for attribution, offset in zip(arguments_of(kernel).workgroup, layout.offsets):
        llvm_type(attribution.type)
        size = static_bytes(attribution.type)
        if launch_bytes or not size:
            attributions.append(_in_dynamic(f, offset))
        else:
            attributions.append(f.generic(_shared_array(unit, f"{symbol}_at{offset}_", size)))
    f.propagate_failure()
    f.finish(f.inline(body_of(kernel), [*f.arguments, *attributions]))
    words = len(f.function.args) - len(f.tensor_maps)
    return DeviceKernel(symbol, words, checked, layout.size, launch_bytes, tuple(f.tensor_maps))


def _in_dynamic(f: KernelEmitter, offset: int) -> Value:
    """The cast comes last, so that a cast back to the shared space cancels it."""
    start = f.unit.module.globals[_DYNAMIC_SHARED]
    address = f.builder.offset(start, I64(offset), I8)
    address.type = start.type
    return f.generic(address)


def _declare(unit: Unit, kernel: Operation, symbol: str, checked: bool) -> Value:
    # LLVM takes a kernel's pointers to be global, and a cast would hide their alignment from it.
    inputs = arguments_of(kernel).inputs
    words = [POINTER if llvm_type(parameter.type) == POINTER else I64 for parameter in inputs]
    maps = [POINTER] * len(tensor_maps_of(kernel))
    function: Any = ir.Function(
        unit.module, ir.FunctionType(VOID, [*maps, *words, *[POINTER] * checked]), symbol
    )
    for by_value in function.args[: len(maps)]:
        by_value.attributes.align = TENSOR_MAP_ALIGNMENT
        by_value.attributes.update([f"byval([{TENSOR_MAP_BYTES} x i8])", '"nvvm.grid_constant"'])
    function.calling_convention = "ptx_kernel"
    # Without a bound, the assembler may take more registers than a large block leaves a thread.
    block = known_size(kernel, "block")
    bound = ("reqntid", ",".join(map(str, block))) if block else ("maxntid", MOST_THREADS)
    function.attributes.update(["convergent", "nounwind", '"nvvm.{}"="{}"'.format(*bound)])
    if isinstance(resident := kernel.attributes.get(RESIDENT), IntegerAttr):
        function.attributes.update([f'"{RESIDENT}"="{resident.value.data}"'])

    # `noalias` would let LLVM move accesses past a barrier, as if no other thread could write.
    alone = not any(op.name in _SYNCHRONIZING for op in kernel.walk())
    for word, parameter in zip(function.args[len(maps) :], inputs):
        if word.type != POINTER:
            continue
        word.attributes.align, read_only = VECTOR_BYTES, is_read_only(parameter)
        if DISTINCT in kernel.attributes and (alone or read_only):
            # The pair is what makes a load `ld.global.nc`. llvmlite has no name for the second.
            word.attributes.update(["noalias", *["readonly"] * read_only])
    return function


def _shared_array(unit: Unit, name: str, size: int) -> Value:
    """An array of no size is external, and stands for the memory that the launch gives."""
    array: Any = ir.GlobalVariable(unit.module, ir.ArrayType(I8, size), name, SHARED)
    array.type, array.align = ir.PointerType(addrspace=SHARED), VECTOR_BYTES
    if size:
        array.linkage, array.initializer = "internal", ir.Constant(array.value_type, ir.Undefined)
    return array
