"""The disk cache gives back the kernel that a compile would, or else nothing."""

import subprocess
import sys
import time

import numpy as np
import pytest
from samples import dense, normal

import plait
from plait.api import pipeline
from plait.support import disk_cache, remarks

SCALED = """func.func @main(%x: tensor<40xf32>) -> tensor<40xf32> {{
  %scale = arith.constant dense<{}> : tensor<40xf32>
  %y = arith.mulf %x, %scale : tensor<40xf32>
  return %y : tensor<40xf32>
}}"""
ONES = np.ones(40, np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    plait.compile(SCALED.format(1.0))(ONES)  # The runtime's own code is loaded, and so not stored.
    monkeypatch.delenv("PLAIT_CACHE")
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    made, built = [], pipeline.built
    monkeypatch.setattr(pipeline, "built", lambda plan: made.append(plan) or built(plan))
    return made


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_hit_is_the_same_kernel_with_the_same_remarks(target, compiles):
    heard, inputs = [[], []], (normal(13, 11), normal(11, 35))
    kernels = []
    for own in heard:
        with remarks.listening(own.append):
            kernels.append(plait.compile(str(dense()), target=target))
    first, second = kernels
    assert len(compiles) == 1 and heard[0] == heard[1] != []
    assert np.array_equal(first(*inputs), second(*inputs))
    assert (first.schedule, first.report) == (second.schedule, second.report)
    assert (first.loops, first.source("mlir")) == (second.loops, second.source("mlir"))
    assert first.source("llvm") == second.source("llvm")


def test_all_that_affects_the_code_is_in_the_key(compiles):
    text = SCALED.format(2.0)
    split = plait.Schedule(text)
    split.split(split.loops(split.stages[-1])[0], 8)
    variants = [
        (text, {}),
        (SCALED.format(3.0), {}),
        (text, {"numerics": "relaxed"}),
        (text, {"auto": False}),
        (text, {"threads": 7}),
        (text, {"target": "cpu:aarch64-linux-gnu:neoverse-n1"}),
        (plait.Schedule(text), {}),
        (split, {}),
    ]
    for source, options in variants * 2:
        plait.compile(source, **options)
    assert len(compiles) == len(variants)
    assert (plait.compile(SCALED.format(3.0))(ONES) == 3).all()


def test_an_edited_file_is_compiled_again(tmp_path):
    for scale in (2.0, 5.0):
        (path := tmp_path / "scale.mlir").write_text(SCALED.format(scale))
        assert (plait.compile(path)(ONES) == scale).all()


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]]
)
def test_a_damaged_entry_costs_a_recompile(damage, folder, compiles):
    plait.compile(SCALED.format(2.0))
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert all((plait.compile(SCALED.format(2.0))(ONES) == 2).all() for _ in range(2))
    assert len(compiles) == 2


def test_an_entry_under_another_name_is_not_taken(folder):
    plait.compile(SCALED.format(2.0))
    [first] = folder.iterdir()
    plait.compile(SCALED.format(3.0))
    [second] = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert (plait.compile(SCALED.format(3.0))(ONES) == 3).all()


def test_a_cache_that_cannot_be_written_is_no_failure(folder):
    folder.write_text("a file in the folder's place")
    assert (plait.compile(SCALED.format(2.0))(ONES) == 2).all()


def test_it_can_be_switched_off(folder, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", "off")
    plait.compile(SCALED.format(2.0))
    assert not folder.exists()


def test_the_entries_used_last_stay_within_the_limit(folder, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_MB", "1")
    folder.mkdir()
    (own := folder / "notes.txt").write_text("not an entry")
    for key in "abc":
        disk_cache.store(key, bytes(400_000))
        time.sleep(0.02)  # A file's time is only as fine as the kernel's tick.
        disk_cache.load("a")
    assert [key for key in "abc" if disk_cache.load(key)] == ["a", "c"] and own.exists()


def test_processes_share_it_and_a_hit_imports_no_compiler(folder):
    script = f"""import sys, numpy, plait
assert plait.compile({SCALED.format(4.0)!r})(numpy.ones(40, "f4")).sum() == 160
print("islpy" in sys.modules)"""

    def start():
        return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)

    assert [process.wait() for process in [start() for _ in range(3)]] == [0, 0, 0]
    assert start().communicate()[0] == "False\n"
    assert not list(folder.glob("draft-*"))
