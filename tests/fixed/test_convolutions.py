"""Two convolution layers in fixed48_14 keep every bit under line and window buffers."""

import numpy as np
import pytest
from fixed_reference import assert_runs_to
from numpy.lib.stride_tricks import sliding_window_view

import plait
from plait import te

DTYPE = "fixed48_14"
SHAPES = {"image": (2, 2, 11, 11), "w1": (3, 2, 3, 3), "w2": (2, 3, 3, 3)}


def layer(source, w, name):
    (batch, channels, height, width), (filters, _, size, _) = source.shape, w.shape
    c, r, s = (te.reduce_axis((0, n), axis) for n, axis in zip((channels, size, size), "crs"))
    return te.compute(
        (batch, filters, height - size + 1, width - size + 1),
        lambda n, f, y, x: te.sum(source[n, c, y + r, x + s] * w[f, c, r, s], axis=[c, r, s]),
        name=name,
        dtype=DTYPE,
    )


def network():
    image, w1, w2 = (te.placeholder(shape, DTYPE, name) for name, shape in SHAPES.items())
    conv2 = layer(layer(image, w1, "conv1"), w2, "conv2")

    def leaky(n, f, y, x):
        value = conv2[n, f, y, x]
        return te.maximum(value, value >> 3)

    return te.module([image, w1, w2], [te.compute(conv2.shape, leaky, name="leaky")])


def reference_layer(x, w):
    """On arrays of Python integers."""
    patches = sliding_window_view(x, w.shape[2:], axis=(2, 3))
    terms = patches[:, None] * w[None, :, :, None, None] >> 14
    return (terms.sum(axis=(2, 5, 6)) + 2**47) % 2**48 - 2**47


@pytest.fixture(scope="module")
def data():
    """Values over the whole range, so that products need 96 bits and sums wrap."""
    random = np.random.default_rng(0)
    inputs = [random.integers(-(2**47), 2**47, shape) for shape in SHAPES.values()]
    image, w1, w2 = (array.astype(object) for array in inputs)
    conv2 = reference_layer(reference_layer(image, w1), w2)
    return inputs, np.maximum(conv2, conv2 >> 3).astype(np.int64)


def test_without_a_schedule(data):
    assert_runs_to(network(), data[0], {"leaky": data[1]})


@pytest.mark.parametrize("auto", [False, True])
def test_line_and_window_buffers_under_a_fused_consumer(data, auto):
    s = plait.Schedule(network())
    s.compute_at("conv2", "leaky.x")
    lines = s.reuse_at("conv1", "conv2.y")
    window = s.reuse_at(lines, "conv2.x")
    image_lines = s.reuse_at("image", "conv1.y")
    image_window = s.reuse_at(image_lines, "conv1.x")
    kernel = plait.compile(s, auto=auto)

    np.testing.assert_array_equal(kernel(*data[0]), data[1], strict=True)
    names = ["conv2", lines, window, image_lines, image_window]
    sizes = [np.prod(kernel.report.buffers[name]) for name in names]
    assert sizes == [1, 3 * 3 * 9, 3 * 3 * 3, 2 * 3 * 11, 2 * 3 * 3]
