"""The tm_tensor dialect. An op steps along its dimension, with the other dimensions as lanes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects.base import ints
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name
from plait.dialects.structure import body_of, terminator
from plait.dialects.tm_tensor import ranked_floats
from plait.interpreter.arrays import MemRef, array_of, in_range, same_shape
from plait.interpreter.machine import Fault, Frame, Plan, Step, integer, planner
from plait.interpreter.numbers import integer_type, rounded

Arrays = list[np.ndarray]
Body = Callable[..., np.ndarray]
"""Gives what the op's body yields, for each element of some arrays of one shape."""
Update = Callable[[Operation, Frame, Body, Arrays, Arrays], None]
"""Takes an op's inputs and outputs, and updates the outputs in place."""


def _defines(name: str) -> Callable[[Update], Update]:
    def register(update: Update) -> Update:
        planner(f"tm_tensor.{name}")(lambda op: _plan(op, update))
        return update

    return register


def _plan(op: Operation, update: Update) -> Step:
    split = ints(op, "operandSegmentSizes")[0]
    plan = Plan.of(op.regions[0]) if op.regions else None

    def step(frame: Frame, *operands: Any) -> Arrays:
        def body(*arguments: np.ndarray) -> np.ndarray:
            assert plan is not None
            yielded = element_name(terminator(body_of(op)).operands[0])
            result = np.empty(np.shape(arguments[0]), numpy_type(yielded))
            if plan.lanewise and result.size:
                [result[...]] = plan(replace(frame, lanes=result.shape), arguments)
                return result
            for at in np.ndindex(result.shape):
                [result[at]] = plan(frame, [argument[at] for argument in arguments])
            return result

        outputs = [np.array(array_of(target)) for target in operands[split:]]
        update(op, frame, body, list(map(array_of, operands[:split])), outputs)
        if type(operands[-1]) is not MemRef:
            return outputs
        for target, output in zip(operands[split:], outputs):
            target.writable()[...] = output
        return []

    return step


def _along(op: Operation, arrays: Sequence[np.ndarray]) -> Arrays:
    """Views with the op's dimension first."""
    return [np.moveaxis(array, integer(op, "dimension"), 0) for array in arrays]


def _require_shape(what: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if found != wanted:
        raise Fault(f"{what} must have the shape {wanted}, not {found}")


@_defines("scan")
def _scan(op: Operation, frame: Frame, body: Body, inputs: Arrays, outputs: Arrays) -> None:
    same_shape(inputs[0], outputs[0])
    (terms, running), total = _along(op, [inputs[0], outputs[0]]), outputs[1]
    _require_shape("the accumulator", total.shape, terms.shape[1:])
    inclusive = bool(integer(op, "inclusive"))
    running[:1] = terms[:1] if inclusive else total
    for n in range(1, len(terms)):
        running[n] = total[...] = body(running[n - 1], terms[n if inclusive else n - 1])


@_defines("scatter")
def _scatter(op: Operation, frame: Frame, body: Body, inputs: Arrays, outputs: Arrays) -> None:
    (updates, indices), (target,) = inputs, outputs
    _require_shape("the indices", indices.shape, (len(updates), indices.shape[1]))
    if not updates.size:
        return
    window = (1,) * (target.ndim + 1 - updates.ndim) + updates.shape[1:]
    corners = np.zeros((len(updates), target.ndim), np.int64)
    signed = integer_type(element_name(op.operands[1])).signed(indices)
    corners[:, list(ints(op, "dimension_map"))] = signed
    for reached in (corners, corners + np.array(window, np.int64) - 1):
        in_range(frame, target.shape, list(reached.T))
    for update, corner in zip(updates, corners):
        at = tuple(slice(start, start + size) for start, size in zip(corner, window))
        target[at] = body(np.reshape(update, window), target[at])


def _network(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rounds of a bitonic sort, each as the lower and the upper places that it compares."""
    places = np.arange(count)
    for level in range(max(count - 1, 0).bit_length()):
        for flip in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level)))):
            partners = places ^ flip
            lower = (places < partners) & (partners < count)
            yield places[lower], partners[lower]


@_defines("sort")
def _sort(op: Operation, frame: Frame, body: Body, inputs: Arrays, outputs: Arrays) -> None:
    for output in outputs:
        same_shape(outputs[0], output)
    columns, key = _along(op, outputs), ranked_floats(op)
    origins = np.indices(columns[0].shape)[0]
    for lower, upper in _network(len(origins)):
        pairs = [(column[lower], column[upper]) for column in columns]
        if key is not None:
            nans = [np.isnan(side) for side in pairs[key]]
            a, b = (np.where(nans[0] | nans[1], *choice) for choice in zip(nans, pairs[key]))
            pairs[key] = a, b
        stays = body(*(side for pair in pairs for side in pair))
        could_swap = body(*(side for pair in pairs for side in reversed(pair)))
        swaps = np.where(stays == could_swap, origins[lower] > origins[upper], could_swap)
        for column in (*columns, origins):
            a, b = column[lower], column[upper]
            column[lower], column[upper] = np.where(swaps, b, a), np.where(swaps, a, b)


@_defines("topk")
def _topk(op: Operation, frame: Frame, body: Body, inputs: Arrays, outputs: Arrays) -> None:
    same_shape(inputs[0], inputs[-1])
    same_shape(*outputs)
    (values, *given), (best, places) = _along(op, inputs), _along(op, outputs)
    _require_shape("a row of the outputs", best.shape[1:], values.shape[1:])
    numbers = integer_type(element_name(op.operands[-1]))
    for n, value in enumerate(values):
        place = given[0][n] if given else numbers.wrap(np.int64(n))
        for k in range(len(best)):
            held, held_place = np.array(best[k]), np.array(places[k])
            wins = body(value, held)
            earlier = numbers.signed(place) < numbers.signed(held_place)
            leads = wins | ((wins == body(held, value)) & earlier)
            best[k], value = np.where(wins, value, held), np.where(wins, held, value)
            places[k], place = (
                np.where(leads, place, held_place),
                np.where(leads, held_place, place),
            )


@_defines("attention")
def _attention(op: Operation, frame: Frame, body: Body, inputs: Arrays, outputs: Arrays) -> None:
    query, key, value = (each.astype(np.float64) for each in inputs[:3])
    element = element_name(op.operands[0])
    *batch, rows, features = query.shape
    _require_shape("the key", key.shape, (*batch, key.shape[-2], features))
    _require_shape("the value", value.shape, (*key.shape[:-1], value.shape[-1]))
    _require_shape("the output", outputs[0].shape, (*batch, rows, value.shape[-1]))
    scores = query @ key.swapaxes(-1, -2) / np.sqrt(np.float64(features))
    for mask in inputs[3:]:
        _require_shape("the mask", mask.shape, scores.shape)
        scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else np.float64(mask))
    peaks = scores.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - peaks)
    weights = np.where(peaks == -np.inf, 0, powers / powers.sum(-1, keepdims=True))
    outputs[0][...] = rounded(np.float64(rounded(weights, element)) @ value, element)
