"""The programs in `programs/`, with inputs for each, and their results by the interpreter.

Each file has a `@main`. Its inputs are random, with every dynamic size 6, except as comments say:

    // INPUTS: n=3, x=(4, 5), at=[0, 2], bins=range(8), rows=((7,), range(4))
    // FAILS: "dimension 0 of 'x'", n=9

A number or a list is the argument itself, a tuple its shape, and a range what its integers are
drawn from. Each `INPUTS` line is one call, and each `FAILS` line one that must raise a `CallError`
with that text in its message.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plait.interpreter import interpret
from plait.parser import parse

FOLDER = Path(__file__).parent / "programs"
DYNAMIC_SIZE = 6


@dataclass(frozen=True)
class Case:
    path: Path
    number: int
    given: dict
    failure: str | None = None

    def __str__(self):
        return f"{self.path.stem}-{self.number}"

    def module(self):
        return parse(self.path.read_text(), self.path.name)

    def arguments(self):
        """Fresh arrays, the same each time."""
        parameters = interpret(self.module(), "main").parameters
        assert self.given.keys() <= {parameter.name for parameter in parameters}
        random = np.random.default_rng(self.number)
        return [_argument(p, self.given.get(p.name), random) for p in parameters]

    def outcome(self, function):
        """The results of a call, followed by the arguments as it leaves them."""
        arguments = self.arguments()
        returned = function(*arguments)
        results = returned if isinstance(returned, tuple) else [returned] * (returned is not None)
        return [*map(np.asarray, results), *arguments]

    def assert_agrees(self, function):
        expected = self.outcome(interpret(self.module(), "main"))
        for got, want in zip(self.outcome(function), expected, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if want.dtype.kind in "ib":
                np.testing.assert_array_equal(got, want)
            else:
                tolerance = {2: 2e-2, 4: 1e-5, 8: 1e-12}[want.itemsize]
                np.testing.assert_allclose(
                    got.astype(np.float64), want.astype(np.float64), tolerance, tolerance
                )


def _argument(parameter, given, random):
    if isinstance(given, int | float | list):
        return np.array(given, parameter.dtype)
    shape, choices = tuple(DYNAMIC_SIZE if n is None else n for n in parameter.shape), range(-9, 10)
    if isinstance(given, range):
        choices = given
    elif given and isinstance(given[-1], range):
        shape, choices = given
    elif given:
        shape = given
    if parameter.dtype.kind in "ib":
        choices = range(2) if parameter.dtype.kind == "b" else choices
        return np.array(random.integers(choices.start, choices.stop, shape), parameter.dtype)
    return np.array(random.standard_normal(shape), parameter.dtype)


def _cases(path):
    def call(failure=None, /, **given):
        return given, failure

    lines = (line.partition(":") for line in path.read_text().splitlines())
    calls = [
        eval(f"call({text})", {"call": call})
        for head, _, text in lines
        if head in ("// INPUTS", "// FAILS")
    ]
    return [Case(path, number, *call) for number, call in enumerate(calls or [({}, None)])]


def cases_in(folder):
    return [case for path in sorted(folder.glob("*.mlir")) for case in _cases(path)]


CASES = cases_in(FOLDER)
PASSING = [case for case in CASES if case.failure is None]
FAILING = [case for case in CASES if case.failure is not None]
