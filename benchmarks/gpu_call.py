"""Times the host's side of a call on device arrays, in turns with PyTorch's `add` of them.

With `--no-card` the driver is one that does nothing, and the tensors are the host's, posing as a
card's. That times all of plait's own work, but not the driver's: pushing and popping the context,
and each launch. PyTorch's `add` then launches nothing either, and only shows the machine's speed.
"""

import argparse
import ctypes
import sys
import time
from collections.abc import Callable
from itertools import count
from statistics import median
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock, patch

import torch

import plait
from plait import te
from plait.runtime.cuda.driver import driver

CALLS, TURNS = 200, 25
"""A turn has few enough calls that the driver's queue of launches never fills."""


class Posing(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda, get_device = True, staticmethod(int)


def install_idle_driver() -> None:
    """What a call uses of it is a built-in function, as PyCUDA's own are."""
    api, addresses = MagicMock(Error=OSError, MemoryError=MemoryError), count(2**50, 2**30)
    card, function = api.Device.return_value, SimpleNamespace(_launch_kernel="".format)
    api.Device.count.return_value, api.Context.get_device.return_value = 1, card
    card.compute_capability.return_value, card.get_attribute.return_value = (8, 0), 100_000
    card.retain_primary_context.return_value = SimpleNamespace(push=int, pop=int)
    api.mem_alloc = lambda size: next(addresses)
    api.module_from_buffer.return_value.get_function.return_value = function
    sys.modules |= {"pycuda": SimpleNamespace(driver=api), "pycuda.driver": api}
    torch._C._cuda_getCurrentRawStream = int
    with patch.object(ctypes, "CDLL"):
        driver()


def addition(size: Any) -> plait.Kernel:
    x, y = (te.placeholder((size,), name=name) for name in "xy")
    total = te.compute((size,), lambda i: x[i] + y[i], name="total")
    return plait.compile(te.module([x, y], [total]), target="cuda")


def scaling() -> plait.Kernel:
    x, a = te.placeholder((1024,), name="x"), te.var("a", "f32")
    return plait.compile(
        te.module([x, a], [te.compute((1024,), lambda i: a * x[i])]), target="cuda"
    )


def microseconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    wait()
    start = time.thread_time()
    for _ in range(CALLS):
        call()
    return 1e6 * (time.thread_time() - start) / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-card", action="store_true")
    if no_card := parser.parse_args().no_card:
        install_idle_driver()
    plain = [torch.ones(1024, device="cpu" if no_card else "cuda") for _ in range(3)]
    x, y, out = (each.as_subclass(Posing) if no_card else each for each in plain)
    static, dynamic, scaled = addition(1024), addition(te.var("n")), scaling()
    result, wait = static(x, y), int if no_card else torch.cuda.synchronize
    calls = {
        "two tensors": lambda: static(x, y),
        "two tensors, and out=": lambda: static(x, y, out=out),
        "two earlier results": lambda: static(result, result),
        "two tensors of dynamic size": lambda: dynamic(x, y),
        "a tensor and a scalar": lambda: scaled(x, 2.0),
    }
    for name, call in calls.items():
        contenders = call, lambda: torch.add(plain[0], plain[1])
        turns = [[microseconds(each, wait) for each in contenders] for _ in range(TURNS)]
        ours, theirs = map(median, zip(*turns))
        print(f"{name:30}{ours:7.1f} µs{ours / theirs:7.1f} times PyTorch's {theirs:.1f} µs")


if __name__ == "__main__":
    main()
