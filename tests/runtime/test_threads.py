"""The pool runs shares at once, and survives sleep, other callers, fork and exit."""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from backend import build

from plait.lowering.distribute import distribute_parallel
from plait.lowering.plan_memory import plan_memory

PASSES = [partial(distribute_parallel, threads=3), plan_memory]

# No iteration ends until all three have begun, so this needs three threads.
MEETING = """func.func @main(%arrived: memref<1xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %three = arith.constant 3 : i64
  %patience = arith.constant 2000000000 : index
  scf.parallel (%i) = (%c0) to (%c3) step (%c1) {
    %before = memref.atomic_rmw addi %one, %arrived[%c0] : (i64, memref<1xi64>) -> i64
    %waited = scf.while (%spins = %c0) : (index) -> index {
      %patient = arith.cmpi slt, %spins, %patience : index
      cf.assert %patient, "the others never came"
      %seen = memref.atomic_rmw addi %zero, %arrived[%c0] : (i64, memref<1xi64>) -> i64
      %waiting = arith.cmpi slt, %seen, %three : i64
      scf.condition(%waiting) %spins : index
    } do {
    ^bb0(%spins: index):
      %next = arith.addi %spins, %c1 : index
      scf.yield %next : index
    }
  }
  return
}"""

THROUGH_ARENA = """func.func @main(%a: memref<50000xi64>, %r: memref<50000xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 50000 : index
  %t = memref.alloc() : memref<50000xi64>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %x = memref.load %a[%i] : memref<50000xi64>
    memref.store %x, %t[%i] : memref<50000xi64>
  }
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %x = memref.load %t[%i] : memref<50000xi64>
    memref.store %x, %r[%i] : memref<50000xi64>
  }
  memref.dealloc %t : memref<50000xi64>
  return
}"""


def meeting():
    kernel = build(MEETING, "memref:1xi64", "", passes=PASSES)

    def meet():
        arrived = np.zeros(1, np.int64)
        kernel(arrived)
        return arrived[0]

    return meet


def test_workers_sleep_when_idle_and_wake_for_work():
    meet = meeting()
    assert meet() == 3
    time.sleep(0.05)
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.05
    assert meet() == 3


def test_calls_from_several_threads_do_not_share_an_arena():
    kernel = build(THROUGH_ARENA, "50000xi64", "50000xi64", passes=PASSES)

    def echoes(value):
        x = np.full(50000, value)
        return all(np.array_equal(kernel(x), x) for _ in range(200))

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(echoes, range(4)))


def test_the_arena_is_reused():
    size = 1 << 23
    text = THROUGH_ARENA.replace("50000", str(size))
    kernel = build(text, f"{size}xi64", f"{size}xi64", passes=PASSES)
    x, out = np.ones(size, np.int64), np.zeros(size, np.int64)
    kernel(x, out=out)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(5):
        kernel(x, out=out)
    # Even in huge pages, a fresh arena would take 32 faults a call.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 100


def test_a_forked_child_has_a_pool_and_both_exit_cleanly():
    script = """
import os, sys
from test_threads import meeting
meet = meeting()
meet()
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
sys.exit(0 if meet() == 3 else 1)
"""
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [here, here.parent]))}
    command = [sys.executable, "-W", "ignore", "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
