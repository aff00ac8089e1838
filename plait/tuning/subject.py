"""A kernel as it is sent to a worker, and how that makes it runnable and finds it inputs."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from plait.dialects.scalars import is_float, numpy_type
from plait.nest.affine import Affine
from plait.nest.expr import Expr, node, postorder
from plait.nest.storage import storage_shape
from plait.nest.tree import Buffer, Let, Port, Program
from plait.records.pieces import Piece, symbols_in
from plait.support.errors import PlaitError
from plait.targets import Target
from plait.transforms.derive import derive


@dataclass(frozen=True)
class Subject:
    piece: Piece
    target: Target
    sizes: Mapping[str, int]
    """The value of each dynamic size of the program's arguments that it depends on."""
    given: Mapping[str, np.ndarray]
    """The user's own integer inputs, since those may set its trip counts and its indices."""
    size: int
    """For an integer scalar that is not given."""

    def packed(self) -> bytes:
        """Expressions go first and bottom up, or a deep one would overflow the stack."""
        roots = (expr for stage in self.piece.program.stages for expr in stage.expressions)
        _Pickler(file := io.BytesIO()).dump(([*postorder(roots)], self))
        return file.getvalue()

    @staticmethod
    def unpacked(data: bytes) -> Subject:
        return pickle.loads(data)[1]

    def runnable(self, scheduled: Program) -> Program:
        """With ports and constants. What is passed in has the shape of its storage."""
        program, random = derive(scheduled), np.random.default_rng(0)
        buffers = dict(program.buffers)
        for name, buffer in self.piece.program.buffers.items():
            if buffer.role == "constant" and buffer.data is None:
                buffer = _as_stored(buffer)
                buffers[name] = replace(buffer, data=_weights(random, buffer, self._shape(buffer)))
        passed = self._passed()
        buffers |= {buffer.name: buffer for buffer in passed}
        scalars = {port.buffer for port in program.arguments}
        ports = tuple(Port(b.name, "scalar" if b.name in scalars else "memref") for b in passed)
        return replace(program, arguments=ports, buffers=buffers)

    def inputs(self) -> Iterator[list[np.ndarray]]:
        """Sets to try in turn, until one passes the run-time checks."""
        for scalar, least, most in (self.size, 1, 7), (None, 1, 7), (None, 0, 1), (None, 0, 0):
            random, arrays = np.random.default_rng(0), []
            for buffer in self._passed():
                shape, dtype = self._shape(buffer), numpy_type(buffer.element)
                if buffer.name in self.given:
                    drawn = self.given[buffer.name]
                elif is_float(buffer.element):
                    drawn = _signal(random, shape)
                else:
                    bits = 64 if buffer.element == "index" else int(buffer.element[1:])
                    top = max(2 ** (bits - 1) - 1, 1)
                    low, high = (scalar, scalar) if scalar and not shape else (least, most)
                    drawn = random.integers(min(low, top - 1), min(high, top), shape, endpoint=True)
                arrays.append(np.asarray(drawn).astype(dtype))
            yield arrays

    def _passed(self) -> list[Buffer]:
        """An empty array carries each size, which need not be in any other's shape."""
        buffers = self.piece.program.buffers.values()
        shared = [_as_stored(each) for each in buffers if each.role in ("argument", "result")]
        shapes = {name: (Affine(0), Affine.of(name)) for name in sorted(self.sizes)}
        return shared + [
            Buffer(f"size {n}", "f32", shape, "argument") for n, shape in shapes.items()
        ]

    def _shape(self, buffer: Buffer) -> tuple[int, ...]:
        values = {name: Affine(size) for name, size in self.sizes.items()}
        shape = [size.substitute(values) for size in buffer.shape]
        if any(size.terms for size in shape):
            raise PlaitError(f"the size of {buffer.name} is worked out during the call")
        return tuple(max(size.constant, 0) for size in shape)


def sizes_needed(piece: Piece) -> set[str]:
    body = piece.program.body
    return symbols_in(body, piece.program) - {n.symbol for n in body if isinstance(n, Let)}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Expr):
            return node, (value.op, value.args, value.type, value.attribute)
        return NotImplemented


def _as_stored(buffer: Buffer) -> Buffer:
    return replace(buffer, shape=storage_shape(buffer, None))


def _signal(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Mostly positive, so that roots and logarithms of it give numbers that can be compared."""
    values = random.random(shape, np.float32)
    return values + 0.5 if sum(n > 1 for n in shape) < 2 else 1.5 * values - 0.25


def _weights(random: np.random.Generator, buffer: Buffer, shape: tuple[int, ...]) -> np.ndarray:
    """Scaled so that values neither overflow nor vanish in a chain of layers."""
    dtype = numpy_type(buffer.element)
    if not is_float(buffer.element):
        return np.asarray(random.integers(0, 1, shape, endpoint=True), dtype)
    if sum(n > 1 for n in shape) < 2:
        return np.asarray(_signal(random, shape), dtype)
    scale = (12 * shape[0] / max(prod(shape), 1)) ** 0.5
    return np.asarray((random.random(shape, np.float32) - 0.5) * scale, dtype)
