"""Whole programs against their stored results."""

import numpy as np
import pytest
from fuzz.programs import CASES

import plait


def expectations(path):
    with np.load(path.with_suffix(".npz")) as data:
        return dict(data)


@pytest.mark.parametrize("numerics", ["strict", "relaxed"])
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_stored_case_gives_its_stored_results(path, numerics):
    data, kernel = expectations(path), plait.compile(path, numerics=numerics)
    arguments = [data[f"arg{n}"] for n in range(len(kernel.parameters))]
    returned = kernel(*arguments)
    results = returned if isinstance(returned, tuple) else [returned] * (returned is not None)
    found = {f"out{n}": result for n, result in enumerate(results)}
    found |= {f"after{n}": argument for n, argument in enumerate(arguments)}
    for key in (key for key in data if key.startswith(("out", "after"))):
        assert found[key].dtype == data[key].dtype
        np.testing.assert_allclose(found[key], data[key], data["rtol"], data["atol"])
