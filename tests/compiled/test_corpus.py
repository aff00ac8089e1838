"""Compiled programs compute what the interpreter does, fail where it does, and are valid MLIR."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
from corpus import CASES, FAILING, PASSING

import plait

PATHS = list(dict.fromkeys(case.path for case in CASES))


@cache
def compiled(path):
    return plait.compile(path)


@pytest.mark.parametrize("case", PASSING, ids=str)
def test_agrees_with_the_interpreter_however_scheduled(case):
    # A kernel keeps its globals from call to call, so each case needs its own.
    kernel, plain = (plait.compile(case.path, auto=auto) for auto in (True, False))
    case.assert_agrees(kernel)
    case.assert_agrees(plain)
    for got, want in zip(case.outcome(kernel), case.outcome(plain), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("case", FAILING, ids=str)
def test_a_failed_check_is_a_call_error(case):
    with pytest.raises(plait.CallError) as failure:
        compiled(case.path)(*case.arguments())
    assert case.failure in failure.value.diagnostic.message


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_last_level_parses_back(path):
    text = compiled(path).source("mlir")
    assert str(plait.parse(text)).strip() == text.strip()


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_upstream_accepts_the_last_level():
    text = "\n// -----\n".join(compiled(path).source("mlir") for path in PATHS)
    command = ["mlir-opt-22", "--split-input-file"]
    upstream = subprocess.run(command, input=text, text=True, capture_output=True)
    assert upstream.returncode == 0, upstream.stderr
