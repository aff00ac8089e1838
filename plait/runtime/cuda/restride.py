"""Copies between arrays of any layout on a card, with the kernel in restride.ll."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from math import prod

from plait.runtime import ptx
from plait.runtime.cuda.arrays import View
from plait.runtime.cuda.card import Card
from plait.runtime.cuda.context import Context, Queue
from plait.targets.device_code import DeviceCode, DeviceKernel

_NAME = "plait_restride"
_WORDS = 7 + 48 * 3
"""An array that fits in memory has no more than 48 axes longer than 1."""
_THREADS, _MOST_BLOCKS = 256, 65536


def restride(queue: Queue, destination: View, source: View, spare: int = 0) -> None:
    """Each element is also shifted left by `spare` bits, and back."""
    count, dtype = prod(source.shape), source.dtype
    if not count:
        return
    every = zip(source.shape, destination.steps(), source.steps())
    axes = [axis for axis in every if axis[0] != 1] or [(1, 0, 0)]
    words = [destination.address, source.address, count, dtype.itemsize, spare]
    words += [dtype.kind == "i", len(axes), *(n % 2**64 for axis in axes[::-1] for n in axis)]
    words += [0] * (_WORDS - len(words))
    grid = min(-(-count // _THREADS), _MOST_BLOCKS), 1, 1
    _loaded(queue.context).launch(_NAME, grid, (_THREADS, 1, 1), 0, words, queue.own)


@cache
def _loaded(context: Context) -> Card:
    text = files("plait.runtime.cuda").joinpath("restride.ll").read_text()
    code = DeviceCode(text, {_NAME: DeviceKernel(_NAME, _WORDS, False, 0)}, ())
    target = context.driver.target(context.card)
    return Card(ptx.optimize(text, target).ptx, code, target)
