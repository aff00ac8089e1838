"""Programs of 16-bit floats at any size, and a comparison of a kernel with the interpreter."""

from pathlib import Path
from string import Template

import numpy as np

import plait
from plait import te

ARCHITECTURES = ["sm_80", "sm_90a"]


def exported(name, half="f16", **sizes):
    """One of PyTorch's exports."""
    text = (Path(__file__).parent / "half_programs" / f"{name}.mlir.in").read_text()
    return Template(text).substitute(sizes).replace("f16", half)


def convolution(n, c, f, h, w, stride=1):
    derived = {"ph": h + 2, "pw": w + 2, "oh": (h - 1) // stride + 1, "ow": (w - 1) // stride + 1}
    return exported("convolution", n=n, c=c, f=f, h=h, w=w, stride=stride, **derived)


def inputs_for(kernel, size=None):
    random = np.random.default_rng(0)
    shapes = ([n or size for n in each.shape] for each in kernel.parameters)
    return [random.standard_normal(s).astype(p.dtype) for s, p in zip(shapes, kernel.parameters)]


def assert_close(kernel, source, inputs=None):
    """To a few units in the last place of the result's largest element."""
    inputs = inputs or inputs_for(kernel)
    found, expected = kernel(*inputs), plait.interpret(source)(*inputs)
    unit = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 1e-5)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=unit * scale)


def product(m, n, depth, element="f16", wide="f32"):
    a, b = te.placeholder((m, depth), element, "a"), te.placeholder((depth, n), element, "b")
    k = te.reduce_axis((0, depth), name="k")
    c = te.compute(
        (m, n), lambda i, j: te.sum(a[i, k].astype(wide) * b[k, j].astype(wide), axis=k), name="c"
    )
    return te.module([a, b], [c])


def tiled(module, unit=(16, 8, 16), numerics="relaxed", cached="ab"):
    """A schedule that lacks only `tensorize`, its loop for that, and that over runs of terms."""
    s = plait.Schedule(module, numerics=numerics)
    blocks, tile = s.tile(["c.i", "c.j"], [2 * unit[0], 32])
    (warps, once), own = s.tile(tile, [unit[0], 32])
    runs, run = s.split("c.k", 32)
    s.reorder(runs, *own)
    repeats, inner = s.tile([*own, run], unit)
    for loop, axis in zip([*blocks, warps, once], ["block.y", "block.x", "thread.y", "thread.z"]):
        s.bind(loop, axis)
    s.cache_write("c", once)
    for loop in repeats:
        s.unroll(loop)
    for name in cached:
        s.cache_read(name, runs, "shared")
    return s, inner[0], runs
