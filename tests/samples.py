"""Small programs that the tests of schedules share, and the comparison that they all make."""

from pathlib import Path

import numpy as np
import pytest
from fuzz.trial import outcome

import plait
from plait import te
from plait.support import remarks
from plait.targets import host

CASES = Path(__file__).parent / "cases"

AVX512 = "cpu:x86_64-unknown-linux-gnu:skylake-avx512"
AVX2 = "cpu:x86_64-unknown-linux-gnu:haswell"
ZEN = "cpu:x86_64-unknown-linux-gnu:znver1"
needs_avx2 = pytest.mark.skipif(not {"avx2", "fma", "f16c"} <= host().features, reason="no AVX2")


def normal(*shape, dtype=np.float32):
    values = np.random.default_rng(sum(shape)).standard_normal(shape) * 4
    return values.astype(dtype)


def blur(rows=20, columns=37):
    image = te.placeholder((rows + 2, columns + 2), name="image")
    across = te.compute(
        (rows + 2, columns),
        lambda y, x: image[y, x] + image[y, x + 1] + image[y, x + 2],
        name="across",
    )
    out = te.compute(
        (rows, columns),
        lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) / 9,
        name="out",
    )
    return te.module([image], [out])


def dense(m=13, n=35, k=11, dtype="f32"):
    """A product and a ReLU."""
    a, b = te.placeholder((m, k), dtype, name="a"), te.placeholder((k, n), dtype, name="b")
    r = te.reduce_axis((0, k), name="k")
    product = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r), name="product")
    relu = te.compute((m, n), lambda i, j: te.maximum(product[i, j], 0), name="relu")
    return te.module([a, b], [relu])


def window(size=23, taps=3, stride=1, dilation=1):
    out = (size - (taps - 1) * dilation - 1) // stride + 1
    image, weight = (
        te.placeholder((size, size), name="image"),
        te.placeholder((taps, taps), name="w"),
    )
    r, s = te.reduce_axis((0, taps), name="r"), te.reduce_axis((0, taps), name="s")

    def value(y, x):
        cell = image[y * stride + r * dilation, x * stride + s * dilation]
        return te.sum(cell * weight[r, s], axis=[r, s])

    return te.module([image, weight], [te.compute((out, out), value, name="conv")])


def arguments_for(kernel, size=9):
    shapes = ([size if n is None else n for n in p.shape] for p in kernel.parameters)
    return [normal(*shape, dtype=p.dtype) for shape, p in zip(shapes, kernel.parameters)]


def assert_same_bits(schedule, sizes=(9,), auto=False, **options):
    """Compile a schedule, and compare it with its program unscheduled. Returns the kernel."""
    plain = plait.compile(schedule._module, auto=False)
    kernel = plait.compile(schedule, auto=auto, **options)
    calls = [arguments_for(kernel, size) for size in sizes]
    assert outcome(kernel, calls) == outcome(plain, calls)
    return kernel


def scheduled(module, sizes=(9,)):
    """The kernel for two threads. No plan may have been refused."""
    heard = []
    with remarks.listening(heard.append):
        kernel = assert_same_bits(plait.Schedule(module), sizes, auto=True, threads=2)
    assert not [remark for remark in heard if "plan" in remark.message]
    return kernel
