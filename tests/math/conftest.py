"""Compiles math ops with llvmlite alone: into a loop over NumPy arrays, or into assembly."""

import ctypes
from functools import cache

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

from plait.lowering.llvm.math import emit

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

TRIPLES = {"sm_80": "nvptx64-nvidia-cuda", "x86-64-v3": "x86_64-unknown-linux-gnu"}
PREDICATES = {"math.isfinite", "math.isinf", "math.isnan", "math.isnormal"}


def build(name, dtypes, lanes):
    """`void map(i64 count, ptr result, ptr operand...)`; `lanes` is None for scalars."""

    def llvm_type(dtype):
        floats = {"float32": ir.FloatType(), "float64": ir.DoubleType()}
        element = floats.get(dtype.name, ir.IntType(8 * dtype.itemsize))
        return ir.VectorType(element, lanes) if lanes else element

    i64, module = ir.IntType(64), ir.Module()
    signature = ir.FunctionType(ir.VoidType(), [i64, *[ir.PointerType()] * (1 + len(dtypes))])
    function = ir.Function(module, signature, "map")
    count, result, *arrays = function.args
    entry, body, done = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(body)
    builder = ir.IRBuilder(body)
    index = builder.phi(i64)

    def address(array, dtype):
        return builder.gep(array, [index], source_etype=ir.IntType(8 * dtype.itemsize))

    operands = [
        builder.load(address(array, dtype), typ=llvm_type(dtype), align=1)
        for array, dtype in zip(arrays, dtypes)
    ]
    value = emit(builder, name, operands)
    if name in PREDICATES:
        value = builder.uitofp(value, llvm_type(dtypes[0]))
    builder.store(value, address(result, dtypes[0]), align=1)
    following = builder.add(index, i64(lanes or 1))
    index.add_incoming(i64(0), entry)
    index.add_incoming(following, body)
    builder.cbranch(builder.icmp_signed("<", following, count), body, done)
    ir.IRBuilder(done).ret_void()
    return module


def optimise(module, cpu):
    triple = TRIPLES.get(cpu, llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten() if cpu == "host" else ""
    machine = llvm.Target.from_triple(triple).create_target_machine(
        cpu=llvm.get_host_cpu_name() if cpu == "host" else cpu, features=features
    )
    parsed = llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = triple, str(machine.target_data)
    parsed.verify()
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(parsed, passes)
    return parsed, machine


@cache
def engine(name, dtypes, lanes, cpu):
    compiled = llvm.create_mcjit_compiler(*optimise(build(name, dtypes, lanes), cpu))
    compiled.finalize_object()
    return compiled


def evaluate(name, *operands, lanes=16, cpu="host"):
    count = len(operands[0])
    padded = [np.pad(operand, (0, -count % (lanes or 1))) for operand in operands]
    result = np.empty_like(padded[0])
    compiled = engine(name, tuple(operand.dtype for operand in operands), lanes, cpu)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(operands)))
    entry = signature(compiled.get_function_address("map"))
    entry(count, *(array.ctypes.data for array in (result, *padded)))
    return result[:count]


@pytest.fixture
def run():
    return evaluate


@pytest.fixture
def assembly():
    def compile_to_text(module, cpu):
        parsed, machine = optimise(module, cpu)
        return machine.emit_assembly(parsed)

    return compile_to_text
