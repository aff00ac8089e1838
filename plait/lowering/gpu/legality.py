"""Refuses what has no counterpart at the last GPU level, or stands on the wrong side of it."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import Operation

from plait.dialects.base import unsupported
from plait.dialects.shapes import rank_of
from plait.dialects.structure import inner_ops
from plait.lowering.gpu.kernels import on_device

_DIALECTS = ("arith", "math", "scf", "cf", "memref", "vector", "gpu", "func")
_ON_HOST = ("gpu.launch_func", "gpu.alloc", "gpu.dealloc", "gpu.memcpy", "gpu.memset")
_SYMBOLS = ("func.func", "gpu.module", "gpu.func", "memref.global")
_TENSORS = (builtin.TensorType, builtin.UnrankedTensorType)


def check_ops(module: Operation) -> None:
    for op in inner_ops(module):
        if op.name not in _SYMBOLS:
            raise unsupported(op, "it is not in a function")
    for op in list(module.walk())[1:]:
        values = (*op.operands, *op.results)
        if any(isinstance(value.type, _TENSORS) for value in values):
            raise unsupported(op, "a gpu program works on memrefs, and not on tensors")
        if any(isinstance(v.type, builtin.VectorType) and rank_of(v) != 1 for v in values):
            raise unsupported(op, "a vector must have one dimension")
        if op.dialect_name() not in _DIALECTS:
            raise unsupported(op)
        if op.dialect_name() == "gpu" and op.name not in _SYMBOLS:
            if op.name in _ON_HOST and on_device(op):
                raise unsupported(op, "only the host can run it")
            if op.name not in _ON_HOST and not on_device(op):
                raise unsupported(op, "it is not in a kernel")
