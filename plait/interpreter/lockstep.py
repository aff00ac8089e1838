"""Runs the threads of a GPU block in step, as the lanes of a frame.

A scalar is an array with an element for each thread, and any other value an array of objects. A
scalar or a memref that all threads share may also be itself. Branches and loops mask threads off,
so all that reach a barrier are there at once, and none ever waits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from plait.dialects.gpu import space_of
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, is_memref
from plait.dialects.structure import nested_ops
from plait.interpreter.machine import LANEWISE, Frame, Step, is_scalar

_COLLECTIVE = """scf.if scf.for scf.while scf.index_switch scf.execute_region memref.alloca_scope
    affine.if affine.for func.call gpu.barrier gpu.shuffle gpu.rotate gpu.subgroup_broadcast
    gpu.all_reduce gpu.subgroup_reduce"""
_TOGETHER = frozenset(_COLLECTIVE.split())
"""The ops that threads always run together. Their steps take arrays of objects too."""
_STORES = ("memref.store", "affine.store")
_ALLOCATIONS = ("memref.alloc", "memref.alloca", "memref.realloc", "gpu.alloc")


def in_step(op: Operation, step: Step) -> Step:
    """An op's step, for all the active threads."""
    if op.name in _TOGETHER:
        return step
    captured = {id(operand) for inner in nested_ops(op) for operand in inner.operands}

    def apart(frame: Frame, *operands: Any) -> list[Any]:
        return one_by_one(frame, step, op.results, operands, captured & frame.values.keys())

    lanewise = (op.name in LANEWISE or op.name in _STORES) and all(map(is_scalar, op.results))
    is_view = op.results and all(map(is_memref, op.results)) and not _is_per_thread(op)
    if op.regions or not (lanewise or is_view):
        return apart
    shared = [n for n, operand in enumerate(op.operands) if is_view or not is_scalar(operand)]

    def choose(frame: Frame, *operands: Any) -> Any:
        varies = any(_varies(operands[n]) for n in shared)
        return (apart if varies else step)(frame, *operands)

    return choose


def _is_per_thread(op: Operation) -> bool:
    return op.name in _ALLOCATIONS and space_of(op.results[0]) != "workgroup"


def one_by_one(
    frame: Frame,
    step: Callable[..., Any],
    results: Sequence[SSAValue],
    operands: Sequence[Any],
    captured: set[int] | None = None,
) -> list[Any]:
    """Run a step for each active thread in turn. `captured` are the keys that its regions read."""
    (count,) = frame.lanes
    gathered = [
        np.zeros(count, numpy_type(element_name(result)) if is_scalar(result) else object)
        for result in results
    ]
    for thread in range(count) if frame.mask is None else np.flatnonzero(frame.mask):
        values = {key: _own(frame.values[key], thread) for key in captured or ()}
        place = replace(frame.place, thread=np.int64(thread))
        outcome = step(Frame(frame.symbols, values, place), *(_own(x, thread) for x in operands))
        for array, value in zip(gathered, outcome if type(outcome) is list else [outcome]):
            array[thread] = value
    return gathered


def broadcast(declared: SSAValue, value: Any, count: int) -> Any:
    """One of the host's values, as so many threads see it."""
    if is_scalar(declared) or type(value) is not np.ndarray:
        return value
    copies = np.empty(count, object)
    copies.fill(value)
    return copies


def _varies(value: Any) -> bool:
    return type(value) is np.ndarray and value.ndim > 0


def _own(value: Any, thread: Any) -> Any:
    return value[thread] if _varies(value) else value
