"""Every kind of program gives the CPU's bits on the simulator, and lowers to valid MLIR."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
from corpus import CASES, FAILING, PASSING

import plait

PATHS = list(dict.fromkeys(case.path for case in CASES))


@cache
def simulated(path):
    return plait.compile(path, target="cuda-sim")


@pytest.mark.parametrize("case", PASSING, ids=str)
def test_the_simulator_has_the_bits_of_a_cpu(case):
    # A kernel keeps its globals from call to call, so each case needs its own.
    gpu, cpu = plait.compile(case.path, target="cuda-sim"), plait.compile(case.path, auto=False)
    for got, want in zip(case.outcome(gpu), case.outcome(cpu), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("case", FAILING, ids=str)
def test_a_failed_check_is_a_call_error(case):
    with pytest.raises(plait.CallError) as failure:
        simulated(case.path)(*case.arguments())
    assert case.failure in failure.value.diagnostic.message


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_last_level_parses_back(path):
    text = simulated(path).source("mlir")
    assert str(plait.parse(text)).strip() == text.strip()


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_upstream_accepts_the_last_level():
    text = "\n// -----\n".join(simulated(path).source("mlir") for path in PATHS)
    command = ["mlir-opt-22", "--split-input-file"]
    upstream = subprocess.run(command, input=text, text=True, capture_output=True)
    assert upstream.returncode == 0, upstream.stderr
