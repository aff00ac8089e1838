"""Checks a call's arguments against a function's parameters, for kernels and the interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from plait.support.dlpack import from_dlpack
from plait.support.errors import CallError
from plait.support.fixed_point import fixed_format, integer_format

_DLPACK_CUDA = 2
_FITS_ANY_FLOAT = 65504


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["scalar", "tensor", "memref"]
    element: str
    """The scalar type's name, such as "f32", "i48", "index" or "fixed48_14"."""
    dtype: np.dtype
    shape: tuple[int | None, ...]
    """None stands for a dynamic size. A scalar's shape is empty."""

    @property
    def type(self) -> str:
        """The type as MLIR spells it, without any layout."""
        element = str(fixed_format(self.element) or self.element)
        if self.kind == "scalar":
            return element
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"{self.kind}<{sizes}{element}>"

    @cached_property
    def has_spare_bits(self) -> bool:
        """Whether it is an integer, raw or not, that is narrower than its NumPy type."""
        integral = self.dtype.kind in "iu"
        return integral and integer_format(self.element).width < 8 * self.dtype.itemsize

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        held = integer_format(self.element)
        return held.least, held.most

    def refusal(self, reason: str) -> CallError:
        return CallError(f"argument '{self.name}' ({self.type}) {reason}")


def accept(parameters: Sequence[Parameter], args: Sequence[Any]) -> list[np.ndarray]:
    """The arguments as arrays of the parameters' types and shapes, or `CallError`.

    An array is neither cast nor copied, so it may be strided, unaligned or read-only.
    """
    require_count(parameters, args)
    return [_accept(parameter, arg) for parameter, arg in zip(parameters, args)]


def require_count(parameters: Sequence[Parameter], args: Sequence[Any]) -> None:
    if (given := len(args)) == len(parameters):
        return
    names = [f"'{parameter.name}'" for parameter in parameters]
    wanted = f"{len(names)} argument{'s' * (len(names) != 1)}"
    listed = f" ({', '.join(names)})" if names else ""
    missing = f": missing {', '.join(names[given:])}" if names[given:] else ""
    raise CallError(f"expected {wanted}{listed}, but got {given}{missing}")


def require_type(parameter: Parameter, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    if dtype != parameter.dtype:
        wrong = f"must have dtype {parameter.dtype}, not {dtype}"
        raise parameter.refusal(wrong + _advice(parameter))
    if shape != parameter.shape and not _fits(shape, parameter.shape):
        wanted = str(parameter.shape).replace("None", "?")
        raise parameter.refusal(f"must have shape {wanted}, not {shape}")


def _accept(parameter: Parameter, arg: Any) -> np.ndarray:
    array = arg if type(arg) is np.ndarray else _as_array(parameter, arg)
    require_type(parameter, array.dtype, array.shape)
    if parameter.has_spare_bits and array.size:
        for extreme in (array.min(), array.max()):
            _require_range(parameter, int(extreme))
    return array


def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(w is None or w == s for s, w in zip(shape, wanted))


def _advice(parameter: Parameter) -> str:
    if (held := fixed_format(parameter.element)) and held.fraction:
        return f': it takes raw integers, which plait.to_fixed(values, "{held.name}") makes'
    return ""


def _require_range(parameter: Parameter, value: int) -> None:
    least, most = parameter.bounds
    if not least <= value <= most:
        raise parameter.refusal(f"must lie between {least} and {most}, but holds {value}")


def _as_array(parameter: Parameter, arg: Any) -> np.ndarray:
    scalar = parameter.kind == "scalar"
    if scalar and isinstance(arg, int | float):
        return from_number(parameter, arg)
    try:
        if isinstance(arg, np.ndarray):
            return np.asarray(arg)
        if _is_on_a_card(arg):
            advice = 'copy it to the host, or compile for the target "cuda"'
            raise parameter.refusal(f"is on a card, but this runs on the host: {advice}")
        if hasattr(arg, "__dlpack__"):
            return from_dlpack(arg, parameter.dtype)
        if hasattr(arg, "__array__"):
            # Updates to a copy of a memref would be lost.
            return np.asarray(arg, copy=False if parameter.kind == "memref" else None)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise parameter.refusal(f"cannot be used as an array on the host: {reason}") from None
    wanted = "a number" if scalar else "an array"
    raise parameter.refusal(f"must be {wanted}, not {type(arg).__name__}")


def _is_on_a_card(arg: Any) -> bool:
    if hasattr(arg, "__dlpack_device__"):
        return arg.__dlpack_device__()[0] == _DLPACK_CUDA
    return hasattr(arg, "__cuda_array_interface__")


def from_number(parameter: Parameter, number: float) -> np.ndarray:
    if parameter.dtype.kind in "iub":
        if not isinstance(number, int):
            raise parameter.refusal(f"must be an integer, not {number!r}{_advice(parameter)}")
        _require_range(parameter, number)
        return np.array(number, parameter.dtype)
    if abs(number) < _FITS_ANY_FLOAT:
        return np.array(float(number), parameter.dtype)
    try:
        with np.errstate(over="ignore"):
            rounded = np.array(float(number), parameter.dtype)
        if math.isfinite(rounded) or not math.isfinite(number):
            return rounded
    except OverflowError:
        pass
    raise parameter.refusal(f"is too large for {parameter.element}")
