"""Times what surrounds a kernel's work: the call, starting threads, and fresh memory.

Each row has NumPy beside it, doing the same work in the same run.
"""

import resource
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

import plait
from plait import te


def addition(size: int, threads: int = 1) -> plait.Kernel:
    a, b = te.placeholder((size,), name="a"), te.placeholder((size,), name="b")
    schedule = plait.Schedule(te.module([a, b], [te.compute((size,), lambda i: a[i] + b[i], "c")]))
    shares, rest = schedule.split("c.i", size // threads)
    schedule.vectorize(schedule.split(rest, 16)[1])
    schedule.parallel(shares)
    return plait.compile(schedule, auto=False, threads=threads)


def microseconds(call: Callable[[], object], calls: int = 200) -> float:
    def batch() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    return 1e6 * median(batch() for _ in range(25))


def faults(call: Callable[[], object], calls: int = 20) -> float:
    call()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(calls):
        call()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) / calls


def row(label: str, measure: Callable[..., float], kernel: plait.Kernel, **out: np.ndarray) -> None:
    x = np.ones(kernel.parameters[0].shape, np.float32)
    ours, numpy = (measure(partial(function, x, x, **out)) for function in (kernel, np.add))
    print(f"{label:48}{ours:10.1f}{numpy:10.1f}")


def main() -> None:
    print(f"{'adding two arrays':48}{'plait':>10}{'NumPy':>10}")
    tiny, shared, large = addition(64), addition(64, threads=2), addition(1 << 24)
    row("64 elements, µs", microseconds, tiny)
    row("64 elements with out=, µs", microseconds, tiny, out=np.empty(64, np.float32))
    row("64 elements on two threads, µs", microseconds, shared)
    row("4,096 elements, µs", microseconds, addition(1 << 12))
    row("64 MiB, page faults in a call", faults, large)
    row("64 MiB, ms", lambda call: microseconds(call, 1) / 1e3, large)

    shared(*np.ones((2, 64), np.float32))
    start = time.process_time()
    time.sleep(1)
    print(f"CPU time in the idle second after a call: {1e3 * (time.process_time() - start):.1f} ms")


if __name__ == "__main__":
    main()
