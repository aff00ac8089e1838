"""Regenerates the math library's polynomials and constants: `python tools/fit_math.py`.

Needs mpmath. Each polynomial minimises the largest weighted error on its interval. Coefficients
are rounded lowest first and the rest are fitted again, so that they absorb the rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import wrap

import numpy as np
from mpmath import mp, mpf

mp.prec = 300
OUTPUT = Path(__file__).parents[1] / "plait/lowering/llvm/math/coefficients.py"
PRECISION = {32: 24, 64: 53}
NODES = 400
TURN_BITS = 1216


@dataclass
class Fit:
    """P(v) is close to `target(v)`; `weight(v)` turns its error into that of the final result."""

    meaning: str
    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    interval: tuple[float, float]
    degrees: dict[int, int]


def of_root(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t: mpf) -> mpf:
    a = 3 * (1 + t) / (1 - t)
    return mp.erfc(a) * mp.exp(a * a) * (a + 0.5)


FITS = {
    "EXP": Fit(
        "exp(r) = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        (-0.6932, 0.6932),
        {32: 6, 64: 12},
    ),
    "EXPM1": Fit(
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.3466, 0.3466),
        {32: 4, 64: 10},
    ),
    "LOG": Fit(
        "2 atanh(s) = 2s + s^3 P(s^2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        (0, 0.02944),
        {32: 2, 64: 6},
    ),
    "LOG_PRECISE": Fit(
        "2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z * z / 2,
        (0, 0.02944),
        {64: 7},
    ),
    "SIN": Fit(
        "sin(r) = r + r^3 P(r^2)",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        (0, 0.63),
        {32: 2, 64: 5},
    ),
    "COS": Fit(
        "cos(r) = 1 + r^2 P(r^2)",
        of_root(lambda r: (mp.cos(r) - 1) / r**2),
        of_root(lambda r: r**2 / mp.cos(r)),
        (0, 0.63),
        {32: 3, 64: 6},
    ),
    "ATAN": Fit(
        "atan(q) = q + q^3 P(q^2)",
        of_root(lambda q: (mp.atan(q) - q) / q**3),
        of_root(lambda q: q**3 / mp.atan(q)),
        (0, 1),
        {32: 7, 64: 19},
    ),
    "ERF": Fit(
        "erf(x) = x + x P(x^2)",
        of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)),
        (0, 1),
        {32: 5, 64: 11},
    ),
    "ERFC_ROOT": Fit(
        "erfc(a) = P(a)^6, to a small absolute error",
        lambda a: mp.root(mp.erfc(a), 6),
        lambda a: 6 * mp.root(mp.erfc(a), 6) ** 5,
        (1, 4),
        {32: 6},
    ),
    "ERFC": Fit(
        "erfc(a) = exp(-a^2) P(t) / (a + 1/2), where t = (a - 3) / (a + 3)",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        (-0.72, 0.81),
        {32: 9, 64: 21},
    ),
}

# Each constant, and how many floats are summed to give it.
CONSTANTS = {
    "LN2": (mp.ln2, 2),
    "LOG2_E": (1 / mp.ln2, 2),
    "LOG10_2": (mp.log10(2), 2),
    "LOG10_E": (1 / mp.ln10, 2),
    "TWO_THIRDS": (mpf(2) / 3, 2),
    "HALF_PI": (mp.pi / 2, 3),
}


def rounded(value: mpf, width: int) -> float:
    with mp.workprec(PRECISION[width]):
        return float(+value)


def split(value: mpf, count: int, width: int) -> list[float]:
    parts: list[float] = []
    for _ in range(count):
        parts.append(rounded(value - mp.fsum(parts), width))
    return parts


def without(vector: np.ndarray, basis: list[np.ndarray]) -> np.ndarray:
    """The part of `vector` that is orthogonal to an orthonormal basis."""
    for unit in basis:
        vector = vector - unit * mp.fdot(unit, vector)
    return vector


def minimax(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Lawson's iteration: least squares, with weight moved to where the error is large."""
    weights = np.ones(len(target))
    for _ in range(200):
        root = np.sqrt(weights / weights.sum())
        solution = np.linalg.lstsq(matrix * root[:, None], target * root)[0]
        weights = root**2 * np.abs(target - matrix @ solution)
    return solution


def solve(fit: Fit, width: int) -> tuple[list[float], float]:
    """The coefficients, lowest first, and the largest weighted error that they leave."""
    low, high = fit.interval
    chebyshev = [mp.sinpi(mpf(2 * i + 1) / (4 * NODES)) ** 2 for i in range(NODES)]
    nodes = low + (high - low) * np.array(chebyshev)
    weights = np.array([abs(fit.weight(v)) for v in nodes])
    residual = weights * np.array([fit.target(v) for v in nodes])
    columns = [weights * nodes**power for power in range(fit.degrees[width] + 1)]

    # Highest power first, so that dropping the last vector drops the lowest power from the span.
    basis: list[np.ndarray] = []
    for column in reversed(columns):
        direction = without(column, basis)
        basis.append(direction / mp.norm(list(direction)))

    coefficients = []
    for column in columns:
        # Doubles suffice for the small step from the least-squares fit to the minimax one.
        step = minimax(np.array(basis, float).T, without(residual, basis).astype(float))
        unit = basis.pop()
        exact = (mp.fdot(unit, residual) + step[-1]) / mp.fdot(unit, column)
        coefficients.append(rounded(exact, width))
        residual = residual - column * coefficients[-1]
    return coefficients, float(max(abs(residual)))


def table(name: str, rows: dict[int, list[float]]) -> list[str]:
    lines = [f"{name} = {{"]
    for width, row in rows.items():
        text = ", ".join(str(np.dtype(f"float{width}").type(value)) for value in row)
        lines += wrap(f"{width}: ({text}),", 100, initial_indent=" " * 4, subsequent_indent=" " * 9)
    return [*lines, "}", ""]


def main() -> None:
    lines = [
        '"""Polynomials (lowest power first) and constants (as sums), by the width of the float.',
        "",
        "Generated by tools/fit_math.py.",
        '"""',
        "",
        "# fmt: off",
    ]
    for name, fit in FITS.items():
        solved = {width: solve(fit, width) for width in fit.degrees}
        errors = ", ".join(f"{error:.1e} in f{width}" for width, (_, error) in solved.items())
        lines += [f"# {fit.meaning}", f"# P on {list(fit.interval)}; error {errors}"]
        lines += table(name, {width: row for width, (row, _) in solved.items()})
    for name, (value, count) in CONSTANTS.items():
        lines += table(name, {width: split(value, count, width) for width in PRECISION})
    with mp.workprec(2 * TURN_BITS):
        digits = f"{int(mp.ldexp(1 / (2 * mp.pi), TURN_BITS)):x}"
    lines += ["# 1 / (2 pi), in fixed point", f"TURN_BITS = {TURN_BITS}", "TURNS_PER_RADIAN = int("]
    lines += ["\n".join(f'    "{chunk}"' for chunk in wrap(digits, 76)) + ",", "    16,", ")"]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
