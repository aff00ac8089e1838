"""Schedules a seed's program for several machines, and runs it on one."""

from random import Random

import numpy as np
from differential.engines import cpu_target
from differential.guards import guarded_copy, guarding

import plait
from plait.autoschedule import complete_schedule
from plait.targets import resolve
from series_fuzz.stages import generate

_OTHERS = (
    "cpu:x86_64-unknown-linux-gnu:x86-64",
    "cpu:x86_64-unknown-linux-gnu:x86-64-v3",
    "cpu:x86_64-unknown-linux-gnu:x86-64-v4",
    "cpu:aarch64-unknown-linux-gnu:neoverse-n1",
    "cuda-sim",
)


def difference(seed):
    """What is wrong, or "" if the automatic schedule keeps every bit."""
    random, values = Random(seed), np.random.default_rng(seed)
    module, shapes = generate(random)
    for target in _OTHERS:
        schedule = plait.Schedule(module, numerics=random.choice(("strict", "relaxed")))
        complete_schedule(schedule._scheduling, resolve(target))
    arguments = [values.standard_normal(shape, np.float32) / 4 for shape in shapes]
    expected = plait.compile(module, auto=False)(*arguments)
    target, threads, at_end = (
        cpu_target(random),
        random.choice((1, 2, 3, 8)),
        random.random() < 0.75,
    )
    with guarding(at_end, True):
        kernel = plait.compile(module, target=target, threads=threads)
        result = kernel(*(guarded_copy(array, at_end) for array in arguments))
        is_same = np.array_equal(result, expected, equal_nan=True)
    return "" if is_same else f"other values on {target}, with {threads} threads"
