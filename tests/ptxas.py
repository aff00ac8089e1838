"""Assembles PTX with the ptxas of NVIDIA's `nvidia-cuda-nvcc-cu12` wheel, which needs no card."""

import os
import re
import struct
import subprocess
import tempfile
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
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
    """What each kernel uses, by its symbol."""
    _, *reports = _run(ptx, os.devnull).split("Compiling entry function '")
    return {report.partition("'")[0]: _usage(report) for report in reports}


def parameter_offsets(ptx):
    """Where the only kernel looks for each parameter, by the cubin's KPARAM_INFO records."""
    with tempfile.NamedTemporaryFile() as cubin:
        _run(ptx, cubin.name)
        records = re.findall(rb"\x04\x17\x0c\0{5}(.{4})", Path(cubin.name).read_bytes(), re.DOTALL)
    return [offset for _, offset in sorted(struct.unpack("<HH", each) for each in records)]


def _run(ptx, output):
    """The test is skipped where there is no ptxas."""
    try:
        program = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    except PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvcc-cu12 is not installed")
    architecture = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    command = [program, "-v", "-arch", architecture, "-o", output, "-"]
    done = subprocess.run(command, input=ptx, capture_output=True, text=True)
    # That wgmma instructions are serialized is told only as a "Potential Performance Loss".
    assert done.returncode == 0 and not re.search("warning|Loss", done.stderr), done.stderr
    return done.stderr


def _usage(report):
    """A kernel's report goes on to the functions that it calls."""

    def total(pattern):
        return sum(map(int, re.findall(rf"(\d+) {pattern}", report)))

    return Usage(
        total("registers"), total("bytes spill"), total("bytes stack frame"), total("bytes smem")
    )
