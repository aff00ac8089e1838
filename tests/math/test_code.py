"""The code that the functions become: self-contained, shared, and short where it is hot."""

import re

import pytest
from llvmlite import ir

from plait.lowering.llvm.math import FUNCTIONS, emit

F32, F64 = ir.FloatType(), ir.DoubleType()
INTEGER = {"math.absi": 1, "math.ctlz": 1, "math.ctpop": 1, "math.cttz": 1, "math.ipowi": 2}
ARITY = {"math.clampf": 3, "math.fma": 3, **INTEGER}
ARITY |= dict.fromkeys(["arith.remf", "math.atan2", "math.copysign", "math.powf"], 2)


def add_caller(module, name, types, *constants):
    """A function that loads the operands from its argument and stores the result there."""
    signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()])
    function = ir.Function(module, signature, module.get_unique_name("caller"))
    builder = ir.IRBuilder(function.append_basic_block())
    (data,) = function.args
    operands = [
        builder.load(builder.gep(data, [ir.IntType(32)(i)], source_etype=type_), typ=type_)
        for i, type_ in enumerate(types)
    ]
    builder.store(emit(builder, name, [*operands, *constants]), data)
    assert len(function.blocks) == 1
    builder.ret_void()
    return module


def every_op(real, integer):
    module = ir.Module()
    for name in FUNCTIONS:
        types = [integer if name in INTEGER else real] * ARITY.get(name, 1)
        add_caller(module, name, [real, integer] if name == "math.fpowi" else types)
    return module


def vector_instructions(text):
    """Those that compute, in AVX assembly."""
    return re.findall(r"^\t(v(?!mov|p?broadcast|zeroupper)\w+)", text, re.MULTILINE)


@pytest.mark.parametrize("lanes", [None, 8])
@pytest.mark.parametrize(("real", "integer"), [(F32, ir.IntType(7)), (F64, ir.IntType(64))])
def test_x86_calls_no_library(assembly, real, integer, lanes):
    types = [ir.VectorType(type_, lanes) if lanes else type_ for type_ in (real, integer)]
    text = assembly(every_op(*types), "x86-64-v3")
    symbols = set(re.findall(r"^\t(?:callq|jmp|movabsq)\t\$?([a-z_][\w.]*)", text, re.MULTILINE))
    assert symbols
    assert {symbol for symbol in symbols if not symbol.startswith("plait.")} == set()


@pytest.mark.parametrize(("real", "integer"), [(F32, ir.IntType(1)), (F64, ir.IntType(64))])
def test_ptx_calls_no_library_and_rounds_every_operation(assembly, real, integer):
    text = assembly(every_op(real, integer), "sm_80")
    assert "fma.rn" in text
    assert not re.findall(r"\.extern|\.approx|\.ftz|div\.full", text)
    # The PTX assembler may fuse a product and a sum that name no rounding mode.
    assert not re.findall(r"\b(?:add|sub|mul)\.f(?:32|64)", text)


def test_a_function_is_defined_once_for_each_type():
    module = ir.Module()
    for type_ in (F32, ir.VectorType(F32, 8), F32):
        add_caller(module, "math.exp", [type_])
    internal = [function.name for function in module.functions if function.linkage == "internal"]
    assert internal == ["plait.exp.f32", "plait.exp.v8f32"]


@pytest.mark.parametrize(("name", "limit"), [("math.exp", 16), ("math.tanh", 22), ("math.erf", 23)])
def test_hot_functions_are_short_and_branch_free(assembly, name, limit):
    text = assembly(add_caller(ir.Module(), name, [ir.VectorType(F32, 8)]), "x86-64-v3")
    assert 0 < len(vector_instructions(text)) <= limit
    assert not re.findall(r"^\t(?:j\w+|callq)\t", text, re.MULTILINE)


@pytest.mark.parametrize(("name", "type_"), [("math.powf", F32), ("math.fpowi", ir.IntType(64))])
def test_a_constant_cube_is_two_products(assembly, name, type_):
    three = ir.Constant(ir.VectorType(type_, 8), 3)
    module = add_caller(ir.Module(), name, [ir.VectorType(F32, 8)], three)
    assert vector_instructions(assembly(module, "x86-64-v3")) == ["vmulps", "vmulps"]
