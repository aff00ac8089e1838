"""Runs a program on each engine, and compares every bit with the interpreter's."""

from functools import cache
from random import Random

import numpy as np
from card import mirror_if_wanted

import plait
from differential import upstream
from differential.guards import guarded_copy, guarding
from plait.targets import host

mirror_if_wanted()

_AVX2 = [f"cpu:x86_64-unknown-linux-gnu:{core}" for core in ("x86-64-v3", "znver1")]


def _outcome(function, arguments):
    returned = function(*arguments)
    results = returned if isinstance(returned, tuple) else [returned] * (returned is not None)
    return [np.array(each) for each in (*results, *arguments)]


def _copies(program):
    return [array.copy() for array in program.arguments.values()]


def cpu_target(random):
    """This host, or at times a narrower one whose code it can run."""
    is_narrow = random.random() < 0.3 and {"avx2", "fma", "f16c"} <= host().features
    return random.choice(_AVX2) if is_narrow else "cpu"


def on_cpu(program, seed):
    random = Random(f"cpu {seed}")
    at_end, apart = random.random() < 0.75, random.random() < 0.75
    with guarding(at_end, apart):
        kernel = plait.compile(str(program), target=cpu_target(random))
        return _outcome(kernel, [guarded_copy(a, at_end) for a in program.arguments.values()])


def on_simulator(program, seed):
    return _outcome(plait.compile(str(program), target="cuda-sim"), _copies(program))


def on_upstream(program, seed):
    """None if upstream cannot compile it, or needs routines for bf16 that differ by platform."""
    if "bf16" in str(program):
        return None
    try:
        return _outcome(upstream.compile(str(program)), _copies(program))
    except upstream.OracleError:
        return None


ENGINES = {"cpu": on_cpu, "simulator": on_simulator, "upstream": on_upstream}


@cache
def available():
    return [name for name in ENGINES if name != "upstream" or upstream.is_installed()]


def difference(program, engine, seed):
    """Empty if the engine agrees with the interpreter, and None if it does not take the program."""
    expected = _outcome(plait.interpret(str(program)), _copies(program))
    if (found := ENGINES[engine](program, seed)) is None:
        return None
    names = [*(v for v in program.outputs if v.kind == "tensor"), *program.arguments]
    for name, ours, theirs in zip(names, found, expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"{name} is {ours.dtype}{ours.shape}, and not {theirs.dtype}{theirs.shape}"
        bits = f"u{ours.itemsize}"
        with np.errstate(invalid="ignore"):
            wrong = (ours.view(bits) != theirs.view(bits)) & ((ours == ours) | (theirs == theirs))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            return f"{name}{list(at)} is {ours[at]!r}, and the interpreter has {theirs[at]!r}"
    return ""
