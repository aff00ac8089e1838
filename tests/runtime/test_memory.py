"""Large blocks are used again once they are let go, and not before."""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from backend import build

from plait.runtime import buffers

SIZE = 1 << 20

# Fills a buffer of dynamic size with one value, and copies it to a dynamic and a static result.
FILLS = f"""func.func @main(%a: memref<?xi64>, %n: index, %r: memref<{SIZE}xi64>)
    -> (memref<?xi64>, index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = memref.load %a[%c0] : memref<?xi64>
  %t = memref.alloc(%n) : memref<?xi64>
  %d = memref.alloc(%n) : memref<?xi64>
  scf.for %i = %c0 to %n step %c1 {{
    memref.store %x, %t[%i] : memref<?xi64>
  }}
  scf.for %i = %c0 to %n step %c1 {{
    %y = memref.load %t[%i] : memref<?xi64>
    memref.store %y, %d[%i] : memref<?xi64>
    memref.store %y, %r[%i] : memref<{SIZE}xi64>
  }}
  memref.dealloc %t : memref<?xi64>
  return %d, %n : memref<?xi64>, index
}}"""


@pytest.fixture(scope="module")
def fills():
    return build(FILLS, "?xi64", f"?xi64 {SIZE}xi64")


def test_results_and_dynamic_buffers_stop_faulting(fills):
    x = np.ones(SIZE, np.int64)
    fills(x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        fills(x)
    # Even in huge pages, fresh memory would take 12 faults a call.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 60


@pytest.mark.parametrize("keep", [lambda y: y[5:].T, memoryview, np.from_dlpack])
def test_a_view_keeps_a_result_s_memory_from_later_calls(fills, keep):
    kept = [keep(y) for y in fills(np.full(SIZE, 7))]
    for value in range(3):
        fills(np.full(SIZE, value))
    assert all((np.asarray(view) == 7).all() for view in kept)


def test_threads_never_get_the_same_block(fills):
    def echoes(value):
        x = np.full(SIZE // 64 + value, value)
        return all((y[: len(x)] == value).all() for _ in range(100) for y in fills(x))

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(echoes, range(4)))


def test_only_the_latest_blocks_are_kept():
    def mapped():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[0]) * resource.getpagesize() >> 20

    before = mapped()
    blocks = [buffers.empty((100 << 20,), buffers.BYTE) for _ in range(10)]
    blocks.append(buffers.empty((300 << 20,), buffers.BYTE))
    del blocks
    assert mapped() - before < 270
