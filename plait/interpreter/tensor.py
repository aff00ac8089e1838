"""The tensor dialect, apart from the ops that `arrays` shares with memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects.base import ints
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, shape_of
from plait.interpreter.arrays import (
    conforming,
    filled,
    in_range,
    result_shape,
    same_shape,
    sliced,
    valid_shape,
)
from plait.interpreter.lanes import tabulate
from plait.interpreter.machine import Fault, Frame, Plan, Step, integer, planner, rule
from plait.interpreter.numbers import integer_type


@rule("tensor.empty")
def _empty(op: Operation, frame: Frame, *sizes: Any) -> np.ndarray:
    return _splat(op, frame, np.zeros((), numpy_type(element_name(op.results[0]))), *sizes)


@rule("tensor.splat")
def _splat(op: Operation, frame: Frame, value: Any, *sizes: Any) -> np.ndarray:
    return np.broadcast_to(value, result_shape(op, sizes))


@rule("tensor.from_elements")
def _from_elements(op: Operation, frame: Frame, *elements: Any) -> np.ndarray:
    return np.array(elements, numpy_type(element_name(op.results[0]))).reshape(
        shape_of(op.results[0])
    )


@planner("tensor.generate")
def _generate(op: Operation) -> Step:
    body = Plan.of(op.regions[0])
    return lambda frame, *sizes: tabulate(frame, body, op.results, result_shape(op, sizes))


@rule("tensor.insert")
def _insert(op: Operation, frame: Frame, value: Any, target: Any, *indices: Any) -> np.ndarray:
    result = np.array(target)
    result[in_range(frame, result.shape, indices)] = value
    return result


def write_slice(op: Operation, source: Any, target: np.ndarray, dynamic: Sequence[Any]) -> None:
    view = sliced(op, target, dynamic, op.operands[0].type)
    same_shape(source, view)
    view[...] = source


@rule("tensor.insert_slice")
def _insert_slice(op: Operation, frame: Frame, source: Any, target: Any, *dynamic: Any) -> Any:
    result = np.array(target)
    write_slice(op, source, result, dynamic)
    return result


@rule("tensor.concat")
def _concat(op: Operation, frame: Frame, *pieces: np.ndarray) -> np.ndarray:
    axis = integer(op, "dim")
    if len({piece.shape[:axis] + piece.shape[axis + 1 :] for piece in pieces}) > 1:
        shapes = ", ".join(str(piece.shape) for piece in pieces)
        raise Fault(f"the shapes {shapes} may differ only in dimension {axis}")
    return conforming(np.concatenate(pieces, axis), op.results[0].type)


@planner("tensor.pad")
def _pad(op: Operation) -> Step:
    body = Plan.of(op.regions[0])

    def step(frame: Frame, source: Any, *dynamic: Any) -> np.ndarray:
        rest = iter(dynamic)
        low, high = (filled(ints(op, key), rest) for key in ("static_low", "static_high"))
        shape = valid_shape(map(sum, zip(low, source.shape, high)))
        # Negative padding cuts the source short.
        inside = tuple(slice(max(a, 0), max(a + n, 0)) for a, n in zip(low, source.shape))
        kept = tuple(slice(max(-a, 0), max(n - a, 0)) for a, n in zip(low, shape))
        border = np.ones(shape, bool)
        border[inside] = False
        [result] = tabulate(frame, body, op.results, shape, border)
        result[inside] = source[kept]
        return conforming(result, op.results[0].type)

    return step


def _addressed(op: Operation, frame: Frame, array: np.ndarray, indices: Any) -> tuple[Any, Any]:
    """A view with a gather's or scatter's dimensions in front, and the indices into those."""
    axes = ints(op, f"{op.name.removeprefix('tensor.')}_dims")
    view = np.moveaxis(array, axes, range(len(axes)))
    columns = np.moveaxis(integer_type(element_name(op.operands[-1])).signed(indices), -1, 0)
    return view, in_range(frame, view.shape, list(columns))


@rule("tensor.gather")
def _gather(op: Operation, frame: Frame, source: np.ndarray, indices: Any) -> np.ndarray:
    view, where = _addressed(op, frame, source, indices)
    gathered = np.asarray(view[where])
    if gathered.ndim == len(shape_of(op.results[0])):
        return gathered
    return np.expand_dims(gathered, [indices.ndim - 1 + axis for axis in ints(op, "gather_dims")])


@rule("tensor.scatter")
def _scatter(op: Operation, frame: Frame, source: Any, target: Any, indices: Any) -> np.ndarray:
    result = np.array(target)
    view, where = _addressed(op, frame, result, indices)
    if source.ndim > view[where].ndim:
        source = source.squeeze(tuple(indices.ndim - 1 + n for n in ints(op, "scatter_dims")))
    same_shape(source, view[where])
    view[where] = source
    return result
