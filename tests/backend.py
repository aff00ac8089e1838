"""Compiles programs that are written at the last MLIR level, for the back end's tests."""

import re

import pytest

from plait.dialects.scalars import numpy_type
from plait.lowering.llvm import translate
from plait.parser import parse
from plait.runtime import Executable, jit
from plait.support.arguments import Parameter
from plait.support.errors import TargetError
from plait.targets import require_runnable, resolve

SSE2 = "cpu:x86_64-linux-gnu:x86-64"
HASWELL = "cpu:x86_64-linux-gnu:haswell"
ICELAKE = "cpu:x86_64-linux-gnu:icelake-server"
NEOVERSE = "cpu:aarch64-linux-gnu:neoverse-n1"


def parameters(spec, prefix):
    """Parameters from text such as "4x?xf32 memref:8xi8 f32"."""
    found = []
    for number, word in enumerate(spec.split()):
        kind, sizes, element = re.fullmatch(r"(memref:)?((?:[\d?]+x)*)(\w+)", word).groups()
        shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
        kind = "memref" if kind else "tensor" if shape else "scalar"
        found.append(Parameter(f"{prefix}{number}", kind, element, numpy_type(element), shape))
    return found


def build(text, inputs, outputs, target="cpu", passes=(), entry="main"):
    module = parse(text, "test.mlir")
    for step in passes:
        step(module)
    cpu, taken = resolve(target), parameters(inputs, "a")
    written = {n for n, parameter in enumerate(taken) if parameter.kind == "memref"}
    translation = translate(module, entry, cpu)
    code = jit.generate(translation.text, cpu)
    return Executable(translation, code, cpu, taken, parameters(outputs, "r"), written)


def skip_unless_runnable(target):
    try:
        require_runnable(resolve(target))
    except TargetError as error:
        pytest.skip(str(error))
