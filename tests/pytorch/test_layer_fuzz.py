"""A few of the layer fuzzer's seeds, and a planted fault that it must notice."""

import pytest

pytest.importorskip("torch_mlir")

from layer_fuzz.comparison import difference

from plait.nest.expr import constant
from plait.transforms.directives import zeros

TRANSPOSED_CONVOLUTION = 109


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_network_keeps_its_results(seed):
    assert difference(seed) == ""


def test_a_wrong_rewrite_is_caught(monkeypatch):
    monkeypatch.setattr(zeros, "identity", lambda op, element: constant(0.5, element))
    assert difference(TRANSPOSED_CONVOLUTION).startswith("relaxed")
