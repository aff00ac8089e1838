"""Where a convolution's padding is made, and how many channels a depthwise one takes at once."""

import re

import pytest
from samples import AVX2, AVX512, scheduled

import plait
from plait import te


def schedule_of(module, target=AVX512, threads=2):
    return plait.compile(module, target=target, threads=threads).schedule


def convolution(channels=16, side=15, filters=70, stride=1, is_shared=False):
    x = te.placeholder((channels, side, side), name="x")
    w = te.placeholder((filters, channels, 3, 3), name="w")
    c, i, j = (te.reduce_axis((0, n), name=name) for name, n in zip("cij", (channels, 3, 3)))

    def cell(c, row, column):
        inside = te.all(row >= 1, row <= side, column >= 1, column <= side)
        return te.if_then_else(inside, x[c, row - 1, column - 1], 0.0)

    padded = te.compute((channels, side + 2, side + 2), cell, name="padded")

    def result(f, row, column):
        term = padded[c, stride * row + i, stride * column + j] * w[f, c, i, j]
        return te.sum(term, axis=[c, i, j])

    shape = filters, -(-side // stride), -(-side // stride)
    names = ["y", "z"][: 1 + is_shared]
    return te.module([x, w], [te.compute(shape, result, name=name) for name in names])


PADS_IN_TASKS = 'sched.compute_at "padded"'


@pytest.mark.parametrize("stride, filters", [(1, 70), (2, 128)])
def test_each_task_pads_a_small_argument_for_itself(stride, filters):
    module = convolution(filters=filters, stride=stride)
    assert PADS_IN_TASKS in schedule_of(module)
    assert PADS_IN_TASKS not in schedule_of(module, threads=1)
    assert PADS_IN_TASKS not in schedule_of(module, AVX2)
    scheduled(module)


def test_a_large_image_is_padded_once():
    assert PADS_IN_TASKS not in schedule_of(convolution(channels=64, side=128))


def test_an_image_that_two_convolutions_read_is_padded_once():
    module = convolution(is_shared=True)
    assert PADS_IN_TASKS not in schedule_of(module)
    scheduled(module)


def channels_last(channels, side=11, is_weighted=True, has_epilogue=False):
    x = te.placeholder((side + 2, side + 2, channels), name="x")
    w = te.placeholder((3, 3, channels), name="w")
    i, j = te.reduce_axis((0, 3), name="i"), te.reduce_axis((0, 3), name="j")

    def result(row, column, c):
        term = x[row + i, column + j, c]
        return te.sum(term * w[i, j, c] if is_weighted else term, axis=[i, j])

    sums = te.compute((side, side, channels), result, name="sums" if has_epilogue else "y")
    halved = te.compute(sums.shape, lambda row, column, c: sums[row, column, c] / 2, name="y")
    return te.module([x, w], [halved if has_epilogue else sums])


@pytest.mark.parametrize("has_epilogue", [False, True])
def test_a_depthwise_window_takes_many_channels_in_pieces(has_epilogue):
    module = channels_last(601, has_epilogue=has_epilogue)
    assert 'sched.split "y.c", 160' in schedule_of(module)
    scheduled(module)


@pytest.mark.parametrize(
    "channels, side, is_weighted", [(200, 11, True), (601, 11, False), (601, 128, True)]
)
def test_pixels_stay_whole_if_short_or_unweighted_or_from_memory(channels, side, is_weighted):
    schedule = schedule_of(channels_last(channels, side, is_weighted))
    assert re.findall(r'sched.split "y.c", (\d+)', schedule) == ["16"]
