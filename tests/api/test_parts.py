"""A program of many nests is compiled in parts, and its alike nests are lowered once."""

import gc
import threading
from itertools import pairwise

import numpy as np
import pytest

import plait
from plait import te
from plait.lowering import in_parts
from plait.lowering.to_scf import functions
from plait.runtime import jit

LAYERS = 12


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", "off")
    monkeypatch.setattr(in_parts, "FIRST_PART_OPS", 1)
    monkeypatch.setattr(in_parts, "MOST_PART_OPS", 100)


def calls_of(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def network(widths, rows=40):
    x = y = te.placeholder((rows, widths[0]), name="x")
    weights = []
    for n, (inputs, outputs) in enumerate(pairwise(widths)):
        weights.append(te.placeholder((inputs, outputs), name=f"w{n}"))
        y = product(y, weights[-1], f"layer{n}")
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(t.shape, np.float32) for t in (x, *weights)]
    return te.module([x, *weights], [y]), arrays


def product(a, b, name):
    k = te.reduce_axis((0, b.shape[0]), name="k")
    return te.compute(
        (a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], k), name=name
    )


def steps(changes, size="8"):
    """One result for each op and constant, applied to an argument of its own."""
    tensor = f"tensor<{size}xf32>"
    lines = [
        f"""%r{n} = linalg.map ins(%a{n} : {tensor}) outs(%a{n} : {tensor}) (%x: f32, %y: f32) {{
              %c = arith.constant {constant} : f32
              %ok = arith.cmpf ord, %x, %x : f32
              {'cf.assert %ok, "not a number"' if op == "divf" else ""}
              %z = arith.{op} %x, %c : f32
              linalg.yield %z : f32 }}"""
        for n, (op, constant) in enumerate(changes)
    ]
    numbers, types = range(len(changes)), ", ".join([tensor] * len(changes))
    return "\n".join(
        [
            f"func.func @main({', '.join(f'%a{n}: {tensor}' for n in numbers)}) -> ({types}) {{",
            *lines,
            f"return {', '.join(f'%r{n}' for n in numbers)} : {types} }}",
        ]
    )


@pytest.mark.parametrize("auto", [True, False])
def test_parts_give_the_bits_of_the_whole(monkeypatch, auto):
    module, arrays = network(range(30, 30 + LAYERS))
    generated = calls_of(monkeypatch, jit, "generate")
    kernel = plait.compile(module, auto=auto, threads=2)
    assert len(generated) > 2
    monkeypatch.setattr(in_parts, "FEWEST_NESTS", 1000)
    whole = plait.compile(module, auto=auto, threads=2)
    assert kernel.schedule == whole.schedule
    assert kernel(*arrays).tobytes() == whole(*arrays).tobytes()
    assert len(kernel.profile(*arrays, repeat=1)) == len(whole.profile(*arrays, repeat=1))
    assert kernel.source("llvm").count("\ndefine ") == whole.source("llvm").count("\ndefine ")
    assert "layer5" in kernel.source("asm")


def test_parts_come_back_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_CACHE", "on")
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))
    text, arrays = steps([("mulf", n + 0.5) for n in range(LAYERS)]), [np.ones(8, "f")] * LAYERS
    expected = plait.compile(text)(*arrays)
    generated = calls_of(monkeypatch, jit, "generate")
    np.testing.assert_array_equal(plait.compile(text)(*arrays), expected)
    assert not generated


def test_alike_nests_are_lowered_once(monkeypatch):
    lowered = calls_of(monkeypatch, functions, "fingerprint")
    plait.compile(steps([("mulf", 2.0)] * LAYERS))
    assert len(lowered) == 1


@pytest.mark.parametrize("size", ["8", "?"])
def test_nests_that_differ_a_little_stay_apart(size):
    text = steps([(op, c) for op in ("mulf", "addf") for c in (0.0, -0.0, 1.0, 0.0, 1.0)], size)
    lengths = [8 if size == "8" else 3 + n for n in range(10)]
    arrays = [np.linspace(-n, n, length, dtype="f") for n, length in enumerate(lengths)]
    for ours, expected in zip(plait.compile(text)(*arrays), plait.interpret(text)(*arrays)):
        assert ours.tobytes() == expected.tobytes()


def test_a_failed_check_tells_its_own_place():
    text = steps([("divf", 2.0)] * LAYERS)
    kernel = plait.compile(text)
    lines = [n for n, line in enumerate(text.splitlines(), 1) if "cf.assert" in line]
    for failing, line in enumerate(lines):
        arrays = [np.full(8, np.nan if n == failing else 1, "f") for n in range(LAYERS)]
        with pytest.raises(plait.CallError, match=rf":{line}:\d+: error: .*not a number"):
            kernel(*arrays)


def test_an_error_in_a_part_reaches_the_caller(monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(jit, "generate", fail)
    with pytest.raises(MemoryError):
        plait.compile(steps([("mulf", n + 0.5) for n in range(LAYERS)]))
    assert gc.isenabled()


def test_it_compiles_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    kernel = plait.compile(steps([("mulf", n + 0.5) for n in range(LAYERS)]), threads=1)
    assert kernel(*[np.ones(8, "f")] * LAYERS)[3][0] == 3.5
