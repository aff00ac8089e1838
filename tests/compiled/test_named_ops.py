"""Each named linalg op compiles to what the interpreter computes, on tensors and on memrefs."""

import numpy as np
import pytest
from named_ops import configurations, function, shapes

import plait
from plait.dialects.linalg_named import NAMED_OPS


def assert_agrees(kernel, reference, sizes):
    """Small integers make every sum exact, so only the math functions need the tolerance."""
    outcomes = []
    for run in (kernel, reference):
        random = np.random.default_rng(0)
        arguments = [
            np.array(random.integers(parameter.dtype != bool, 5, shape)).astype(parameter.dtype)
            for parameter, shape in zip(kernel.parameters, sizes)
        ]
        result = run(*arguments)
        outcomes.append(arguments[-1] if result is None else result)
    np.testing.assert_allclose(*outcomes, rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", NAMED_OPS)
def test_static_tensors(name):
    (types, syntax), sizes = configurations(name)[0], shapes(name, (3, 17, 2, 5))
    text = f"func.func @main{function(name, types, sizes, syntax)}"
    assert_agrees(plait.compile(text), plait.interpret(text), sizes)


@pytest.mark.parametrize(("number", "name"), list(enumerate(NAMED_OPS)))
def test_dynamic_memrefs(number, name):
    choices = configurations(name)
    types, syntax = choices[number % len(choices)]
    unknown = [["?"] * len(shape) for shape in shapes(name)]
    text = f"func.func @main{function(name, types, unknown, syntax, 'memref')}"
    # Tiles over deeper nests, with every size unknown, take seconds each to compile.
    kernel = plait.compile(text, auto=len(NAMED_OPS[name].loops) <= 5)
    reference = plait.interpret(text)
    for extents in [(0, 2, 2, 2), (2, 2, 0), (1, 1), (2, 19, 3, 2)]:
        assert_agrees(kernel, reference, shapes(name, extents))
