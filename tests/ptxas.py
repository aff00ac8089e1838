"""Assembles PTX with the ptxas of NVIDIA's `nvidia-cuda-nvcc-cu12` wheel, which needs no card."""

import os
import re
import subprocess
from importlib.metadata import PackageNotFoundError, distribution
from typing import NamedTuple

import pytest


class Usage(NamedTuple):
    registers: int
    spills: int
    """Bytes stored and loaded."""
    stack: int
    shared: int
    """Static bytes."""


def assemble(ptx):
    """What each kernel uses, by its symbol. The test is skipped where there is no ptxas."""
    try:
        program = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    except PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvcc-cu12 is not installed")
    architecture = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    command = [program, "-v", "-arch", architecture, "-o", os.devnull, "-"]
    done = subprocess.run(command, input=ptx, capture_output=True, text=True)
    # That wgmma instructions are serialized is told only as a "Potential Performance Loss".
    assert done.returncode == 0 and not re.search("warning|Loss", done.stderr), done.stderr
    _, *reports = done.stderr.split("Compiling entry function '")
    return {report.partition("'")[0]: _usage(report) for report in reports}


def _usage(report):
    """A kernel's report goes on to the functions that it calls."""

    def total(pattern):
        return sum(map(int, re.findall(rf"(\d+) {pattern}", report)))

    return Usage(
        total("registers"), total("bytes spill"), total("bytes stack frame"), total("bytes smem")
    )
