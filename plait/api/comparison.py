"""Compares a compiled output with a reference, for `plait run --check` and for tuning."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from plait.dialects.scalars import float_limits

DEFAULT_RTOL = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-4, "float64": 1e-9}


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by `atol + rtol * abs(expected)`. Integers must be equal, and so must NaNs
    and infinities. By default `rtol` is the type's, and `atol` is `rtol` times the array's scale.
    """

    rtol: float | None = None
    atol: float | None = None

    def mismatch(self, actual: np.ndarray, expected: np.ndarray) -> str | None:
        """How two arrays differ, with the worst element, or None if they agree."""
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"it is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
        with np.errstate(all="ignore"):
            got, want = (array.astype(np.float64).ravel() for array in (actual, expected))
            error = np.abs(got - want)
            if expected.dtype.name in DEFAULT_RTOL:
                allowed = self._allowed(want, expected.dtype)
                same = (got == want) | (np.isnan(got) & np.isnan(want))
                wrong = ~(same | (np.isfinite(error) & (error <= allowed)))
            else:
                allowed, wrong = np.zeros_like(want), (actual != expected).ravel()
            if not wrong.any():
                return None
            # argmax takes a NaN for the greatest, and it is the worst.
            worst = np.argmax(np.where(wrong, error - allowed, -np.inf))
        index = [int(n) for n in np.unravel_index(worst, expected.shape)]
        values = f"{actual.flat[worst]!s}, where the interpreter has {expected.flat[worst]!s}"
        values += f" (tolerance {allowed[worst]:.3g})" if allowed[worst] else ""
        if not index:
            return f"it is {values}"
        return f"{wrong.sum()} of {wrong.size} elements are off; the worst, {index}, is {values}"

    def _allowed(self, want: np.ndarray, dtype: np.dtype) -> np.ndarray:
        finite = np.isfinite(want)
        rtol = DEFAULT_RTOL[dtype.name] if self.rtol is None else self.rtol
        atol = rtol * _scale(want[finite], dtype) if self.atol is None else self.atol
        return np.where(finite, atol + rtol * np.abs(want), 0.0)


def _scale(values: np.ndarray, dtype: np.dtype) -> float:
    """The root mean square, but no less than where the type starts to lose precision."""
    least = float(float_limits(dtype).smallest_normal)
    peak = np.abs(values).max(initial=least)
    return max(least, peak * np.sqrt(np.square(values / peak).sum() / max(values.size, 1)))
