"""A fault at run time is an exception, after which the kernel and the process go on."""

import ctypes
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from differential.guards import guarded_copy
from leaks import growth_for_each_kernel

import plait
from plait import te
from plait.support.forking import new_lock
from plait.tuning.sandbox import Sandbox

ENGINES = {
    "cpu": plait.compile,
    "simulator": partial(plait.compile, target="cuda-sim"),
    "interpreter": plait.interpret,
}
SIZE = 70_001


def dividing(op):
    return f"""func.func @main(%a: tensor<?xi64>) -> tensor<?xi64> {{
      %r = arith.{op} %a, %a : tensor<?xi64>
      return %r : tensor<?xi64>
    }}"""


def at_each(body):
    """The body has each element `%x` of `%a`, and that as the index `%n`."""
    return f"""func.func @main(%a: memref<?xi64>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %size = memref.dim %a, %c0 : memref<?xi64>
      %b = memref.alloc(%size) : memref<?xi64>
      memref.copy %a, %b : memref<?xi64> to memref<?xi64>
      scf.for %i = %c0 to %size step %c1 {{
        %x = memref.load %a[%i] : memref<?xi64>
        %n = arith.index_cast %x : i64 to index
        {body}
        memref.store %y, %a[%i] : memref<?xi64>
      }}
      return
    }}"""


LOAD = "%y = memref.load %b[%n] : memref<?xi64>"
STORE = "memref.store %x, %b[%n] : memref<?xi64> " + LOAD.replace("%n", "%i")
VIEW = """%v = memref.subview %b[%n][1][1] : memref<?xi64> to memref<1xi64, strided<[1], offset: ?>>
    %y = memref.load %v[%c0] : memref<1xi64, strided<[1], offset: ?>>"""
SCRATCH = """%t = memref.{}(%n) : memref<?xi64>
    memref.store %x, %t[%c0] : memref<?xi64>
    %y = memref.load %t[%c0] : memref<?xi64>"""
GATHER = """func.func @main(%a: tensor<?xi64>) -> tensor<?xi64> {
  %r = linalg.map ins(%a : tensor<?xi64>) outs(%a : tensor<?xi64>) (%x: i64, %unused: i64) {
    %n = arith.index_cast %x : i64 to index
    %y = tensor.extract %a[%n] : tensor<?xi64>
    linalg.yield %y : i64
  }
  return %r : tensor<?xi64>
}"""

DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi".split()
BAD_INDICES = [-1, SIZE, 2**32 + 1, 2**61, -(2**63)]
NO_ROOM = "negative|cannot allocate|too large|out of memory"
FAULTS = {
    **{op: (dividing(op), [0], "division by zero") for op in DIVISIONS},
    "load": (at_each(LOAD), BAD_INDICES, "out of"),
    "store": (at_each(STORE), BAD_INDICES, "out of"),
    "view": (at_each(VIEW), BAD_INDICES, "out of"),
    "gather": (GATHER, BAD_INDICES, "out of"),
    "alloc": (at_each(SCRATCH.format("alloc")), [-1, 2**50, 2**61 + 1], NO_ROOM),
    "alloca": (at_each(SCRATCH.format("alloca")), [-1, 2**50, 2**61 + 1], NO_ROOM),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_located_and_spares_the_next_call(fault, engine):
    text, values, message = FAULTS[fault]
    size = SIZE if engine == "cpu" else 37
    kernel = ENGINES[engine](text)
    for value in values:
        array = guarded_copy(np.ones(size, np.int64))
        array[-2] = value
        with pytest.raises(plait.CallError, match=rf"<string>:\d+:\d+: error: .*({message})"):
            kernel(array)
    result = kernel(array := np.ones(size, np.int64))
    assert (array == 1).all() and (result is None or (result == ("rem" not in fault)).all())


@pytest.mark.parametrize("engine", ENGINES)
def test_the_least_integer_over_minus_one_wraps(engine):
    x, y = te.placeholder((3,), "i64"), te.placeholder((3,), "i64")
    both = [te.compute((3,), lambda i: x[i] // y[i]), te.compute((3,), lambda i: x[i] % y[i])]
    quotient, rest = ENGINES[engine](te.module([x, y], both))(np.full(3, -(2**63)), np.full(3, -1))
    assert (quotient == -(2**63)).all() and not rest.any()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", [str(2**50), "?"])
def test_a_result_too_large_to_allocate(engine, size):
    sizes = "[%n]" * (size == "?")
    kernel = ENGINES[engine](f"""func.func @main(%x: f32, %n: index) -> tensor<{size}xf32> {{
      %r = tensor.splat %x{sizes} : tensor<{size}xf32>
      return %r : tensor<{size}xf32>
    }}""")
    with pytest.raises(plait.CallError, match=NO_ROOM):
        kernel(1.0, 2**50)


def reversing(size=SIZE):
    x = te.placeholder((size,), name="x")
    return te.module([x], [te.compute((size,), lambda i: x[size - 1 - i] + 1)])


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("shift", [0, 1, 99])
def test_an_output_that_overlaps_an_argument_gets_the_right_result(target, shift):
    memory = np.arange(200, dtype=np.float32)
    plait.compile(reversing(100), target=target)(memory[:100], out=memory[shift:][:100])
    assert memory.tolist() == [*range(shift), *range(100, 0, -1), *range(shift + 100, 200)]


def exit_status(action):
    """Of a forked child. An alarm ends one that waits for ever."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1]
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        os._exit(action())
    finally:
        os._exit(2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_other_threads_call_and_compile():
    kernel, x, done = plait.compile(reversing()), np.ones(SIZE, np.float32), threading.Event()
    spare = [plait.compile(reversing(5))]

    def repeat(action):
        while not done.is_set():
            action()

    def child():
        is_right = (kernel(x) == 2).all() and (spare.pop()(x[:5]) == 2).all()
        gc.collect()
        return not is_right

    with ThreadPoolExecutor(2) as others:
        jobs = [partial(kernel, x), lambda: plait.compile(reversing())]
        running = [others.submit(repeat, job) for job in jobs]
        try:
            statuses = [exit_status(child) for _ in range(10)]
        finally:
            done.set()
    assert statuses == [0] * 10 and not any(each.exception() for each in running)


def test_a_lock_that_another_thread_holds_is_free_after_a_fork():
    with ThreadPoolExecutor(1) as other:
        other.submit((lock := new_lock()).acquire).result()
        assert exit_status(lambda: not lock.acquire(blocking=False)) == 0
        assert not lock.acquire(blocking=False)


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_dropped_kernel_gives_its_memory_back(target):
    with closing(Sandbox()) as fresh:
        growth = fresh.call(300, growth_for_each_kernel, str(reversing()), SIZE, target)
    assert (growth < [8000, 20, 0.5, 0.1]).all()
