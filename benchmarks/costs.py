"""What a compile costs in time, with an empty cache and a warm one, and what a model holds."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from benchmarks.speed import prepare
from benchmarks.workloads import Workload

_TURNS = 5
_CHILD = """
import gc, json, os, sys, time
from pathlib import Path
from unittest import mock
import numpy as np
import plait
from plait.runtime.native import return_freed_memory

def resident():
    gc.collect(), return_freed_memory()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

def compiled(path):
    start = time.perf_counter()
    kernel = plait.compile(Path(path), numerics="relaxed")
    return kernel, time.perf_counter() - start

def call(kernel):
    kernel(*(np.ones(each.shape, each.dtype) for each in kernel.parameters))

first, *paths = sys.argv[1:]
with mock.patch.dict(os.environ, PLAIT_CACHE="off"):
    call(compiled(first)[0])
for path in paths:
    before = resident()
    kernel, seconds = compiled(path)
    call(kernel)
    print(json.dumps([seconds, resident() - before]))
"""
"""In a process that has compiled another program, so that imports do not count."""


def report(workloads: Mapping[str, Workload]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        weights = {}
        for name, workload in workloads.items():
            job = prepare(name, workload)
            Path(folder, name).write_text(job.source)
            weights[name] = sum(x.nbytes for x in job.module.state_dict().values())
        first = Path(__file__).parents[1] / "examples" / "matmul.mlir"

        def run(*names: str, cache: int = 0) -> list[list[float]]:
            env = os.environ | {"PLAIT_CACHE": "on", "PLAIT_CACHE_DIR": f"{folder}/cache{cache}"}
            command = [sys.executable, "-c", _CHILD, first, *names]
            return [
                *map(json.loads, subprocess.check_output(command, cwd=folder, env=env).splitlines())
            ]

        print("| Program | Cold, s | Warm, s | Weights, MB | Warm growth, MB | Cold growth, MB |")
        print("|---|--:|--:|--:|--:|--:|")
        kernels = [name for name in workloads if not weights[name]]
        cold, warm = (median(seconds for seconds, _ in run(*kernels)) for _ in range(2))
        print(f"| Median of {len(kernels)} kernels | {cold:.2f} | {warm:.3f} | | | |")
        for name in filter(weights.get, workloads):
            turns = [run(name, cache=n)[0] + run(name, cache=n)[0] for n in range(_TURNS)]
            cold, grown, warm, held = map(median, zip(*turns))
            sizes = " | ".join(f"{size / 1e6:.1f}" for size in (weights[name], held, grown))
            print(f"| {name} | {cold:.2f} | {warm:.3f} | {sizes} |")
    print()
