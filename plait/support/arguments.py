"""Checks a call's arguments against a function's parameters, for kernels and the interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from plait.support.errors import CallError


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["scalar", "tensor", "memref"]
    element: str
    """The scalar type's name, such as "f32", "i48" or "index"."""
    dtype: np.dtype
    shape: tuple[int | None, ...]
    """None stands for a dynamic size. A scalar's shape is empty."""

    @property
    def type(self) -> str:
        """The type as MLIR spells it, without any layout."""
        if self.kind == "scalar":
            return self.element
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"{self.kind}<{sizes}{self.element}>"

    def refusal(self, reason: str) -> CallError:
        return CallError(f"argument '{self.name}' ({self.type}) {reason}")


def accept(parameters: Sequence[Parameter], args: Sequence[Any]) -> list[np.ndarray]:
    """The arguments as arrays of the parameters' types and shapes, or `CallError`.

    An array is neither cast nor copied, so it may be strided, unaligned or read-only.
    """
    if len(args) != len(parameters):
        raise _wrong_count(parameters, len(args))
    return [_accept(parameter, arg) for parameter, arg in zip(parameters, args)]


def _wrong_count(parameters: Sequence[Parameter], given: int) -> CallError:
    names = [f"'{parameter.name}'" for parameter in parameters]
    wanted = f"{len(names)} argument{'s' * (len(names) != 1)}"
    listed = f" ({', '.join(names)})" if names else ""
    missing = f": missing {', '.join(names[given:])}" if names[given:] else ""
    return CallError(f"expected {wanted}{listed}, but got {given}{missing}")


def _accept(parameter: Parameter, arg: Any) -> np.ndarray:
    array = arg if type(arg) is np.ndarray else _as_array(parameter, arg)
    if array.dtype != parameter.dtype:
        raise parameter.refusal(f"must have dtype {parameter.dtype}, not {array.dtype}")
    if array.shape != parameter.shape and not _fits(array.shape, parameter.shape):
        wanted = str(parameter.shape).replace("None", "?")
        raise parameter.refusal(f"must have shape {wanted}, not {array.shape}")
    if array.dtype.kind == "i" and (bits := _width(parameter)) < 8 * array.itemsize and array.size:
        for extreme in (array.min(), array.max()):
            _require_range(parameter, int(extreme), -(1 << bits - 1), (1 << bits - 1) - 1)
    return array


def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(w is None or w == s for s, w in zip(shape, wanted))


def _width(parameter: Parameter) -> int:
    return 64 if parameter.element == "index" else int(parameter.element[1:])


def _require_range(parameter: Parameter, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise parameter.refusal(f"must lie between {least} and {most}, but holds {value}")


def _as_array(parameter: Parameter, arg: Any) -> np.ndarray:
    scalar = parameter.kind == "scalar"
    if scalar and isinstance(arg, int | float):
        return _from_number(parameter, arg)
    try:
        if isinstance(arg, np.ndarray):
            return np.asarray(arg)
        if hasattr(arg, "__dlpack__"):
            return np.from_dlpack(arg)
        if hasattr(arg, "__array__"):
            # Updates to a copy of a memref would be lost.
            return np.asarray(arg, copy=False if parameter.kind == "memref" else None)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise parameter.refusal(f"cannot be used as an array on the host: {reason}") from None
    wanted = "a number" if scalar else "an array"
    raise parameter.refusal(f"must be {wanted}, not {type(arg).__name__}")


def _from_number(parameter: Parameter, number: float) -> np.ndarray:
    if parameter.dtype.kind in "ib":
        if not isinstance(number, int):
            raise parameter.refusal(f"must be an integer, not {number!r}")
        half = 1 << _width(parameter) - 1
        _require_range(parameter, number, *((0, 1) if half == 1 else (-half, half - 1)))
        return np.array(number, parameter.dtype)
    try:
        with np.errstate(over="ignore"):
            rounded = np.array(float(number), parameter.dtype)
        if math.isfinite(rounded) or not math.isfinite(number):
            return rounded
    except OverflowError:
        pass
    raise parameter.refusal(f"is too large for {parameter.element}")
