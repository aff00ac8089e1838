"""The code for a register tile whose last vector is only partly used."""

import re

import pytest
from samples import assert_same_bits, dense

import plait
from plait import te

AVX512 = "cpu:x86_64-unknown-linux-gnu:skylake-avx512"


def pointwise(channels):
    x, w = te.placeholder((3, 40, 13, 13), name="x"), te.placeholder((channels, 40), name="w")
    k = te.reduce_axis((0, 40), name="k")
    shape = (3, channels, 13, 13)
    conv = te.compute(
        shape, lambda n, c, i, j: te.sum(x[n, k, i, j] * w[c, k], axis=k), name="conv"
    )
    return te.module([x, w], [conv])


def loops_of_products(kernel):
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", kernel.source("asm"), re.M)
    found = [body for _, body in loops if "vfmadd" in body]
    assert found
    return found


@pytest.mark.parametrize("channels", [37, 88])
def test_its_accumulators_stay_in_registers(channels):
    assert_same_bits(plait.Schedule(pointwise(channels)), auto=True)
    for body in loops_of_products(plait.compile(pointwise(channels), target=AVX512, threads=2)):
        assert not re.search(r"vmov\w+\t%zmm\d+, [^%]", body)


def test_a_panel_s_unwritten_cells_are_not_multiplied():
    text = plait.compile(dense(900, 37, 50), target=AVX512, threads=2).source("mlir")
    factors = set(re.findall(r"%\w+", " ".join(re.findall(r"math\.fma (.*), %\w+ :", text))))
    assert factors & set(re.findall(r"(%\w+) = arith\.select", text))
