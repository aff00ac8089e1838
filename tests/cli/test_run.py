"""`plait run`: where inputs come from, and what is printed, checked and saved."""

import re
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import plait

AXPY = """
func.func @main(%alpha: f32, %x: memref<?xf32>, %y: memref<?xf32>) -> index {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xf32>
    %b = affine.load %y[%i] : memref<?xf32>
    %scaled = arith.mulf %alpha, %a : f32
    %sum = arith.addf %scaled, %b : f32
    affine.store %sum, %y[%i] : memref<?xf32>
  }
  return %n : index
}
"""
LOOKUP = """
func.func @main(%table: tensor<SIZExf32>, %indices: tensor<50xindex>) -> tensor<50xf32> {
  %values = tensor.generate {
  ^bb0(%n: index):
    %i = tensor.extract %indices[%n] : tensor<50xindex>
    %value = tensor.extract %table[%i] : tensor<SIZExf32>
    tensor.yield %value : f32
  } : tensor<50xf32>
  return %values : tensor<50xf32>
}
"""
COUNTER = """
memref.global "private" @calls : memref<index> = dense<0>
func.func @main(%table: tensor<SIZExf32>) -> (index, f32) {
  %one = arith.constant 1 : index
  %calls = memref.get_global @calls : memref<index>
  %old = memref.load %calls[] : memref<index>
  %new = arith.addi %old, %one : index
  memref.store %new, %calls[] : memref<index>
  %value = tensor.extract %table[%old] : tensor<SIZExf32>
  return %new, %value : index, f32
}
"""
X, Y = np.float32([1, 2, 3]), np.float32([10, 20, 30])


def identity(type_):
    return f"func.func @main(%x: {type_}) -> {type_} {{ return %x : {type_} }}"


@pytest.fixture
def run(plait_command):
    np.save("x.npy", X)
    np.save("y.npy", Y)
    return partial(plait_command, "run")


def saved(path="out.npz"):
    with np.load(path) as archive:
        return {key: value.tolist() for key, value in archive.items()}


def test_the_report(run):
    done = run(AXPY, "--size 5 --seed 3 --repeat 4 --check")
    assert (done.status, done.err) == (0, "")
    assert re.sub(r"\d+\.\d+ m?s", "T", done.out).splitlines() == [
        "inputs: generated (seed 3, dynamic sizes 5)",
        "out0: index = 5",
        "after2 (%y): memref<?xf32>, shape (5,)",
        "compile time: T",
        "run time: T (the median of 4; the best took T)",
        "check: ok, the outputs match the interpreter's",
    ]


@pytest.mark.parametrize(
    "words",
    [
        "-2 x.npy y.npy",
        "-20e-1 --check x.npy --repeat 3 y.npy",
        "-i -2 x.npy y.npy",
        "--input=-2.0 -i x.npy -i y.npy",
        "named.npz",
        "-i numbered.npz",
        "plain.npz",
    ],
)
def test_every_way_to_give_inputs(run, words):
    np.savez("named.npz", y=Y, x=X, alpha=-2.0, extra=np.array([None]))
    np.savez_compressed("numbered.npz", arg0=np.float32(-2), arg1=X, arg2=Y, x=Y, rtol=0)
    np.savez("plain.npz", -2, X, Y)
    assert run(AXPY, f"{words} -o out.npz").status == 0
    assert saved() == {"out0": 3, "after2": [8, 16, 24]}


@pytest.mark.parametrize(
    "type_, word, shown",
    [
        ("i1", "true", "True"),
        ("i64", "9007199254740993", "9007199254740993"),
        ("i8", "0x10", "16"),
        ("tensor<f32>", "0.1", "0.1"),
        ("f64", "--input=-inf", "-inf"),
    ],
)
def test_scalars_are_numbers(run, type_, word, shown):
    assert f"out0: {type_} = {shown}\n" in run(identity(type_), word).out


def test_byte_order_and_layout_do_not_matter(run):
    np.save("in.npy", np.asfortranarray([[1, 2, 3], [4, 5, 6]], ">f4"))
    assert run(identity("tensor<2x3xf32>"), "in.npy -o out.npy").status == 0
    assert np.load("out.npy").tolist() == [[1, 2, 3], [4, 5, 6]]


def test_bf16_survives_a_round_trip_and_is_never_rounded_to(run):
    values, program = np.array([0.1, -3e38, np.inf], ml_dtypes.bfloat16), identity("tensor<3xbf16>")
    np.save("in.npy", values)
    assert run(program, "in.npy -o once.npy").status == 0
    assert run(program, "once.npy -o twice.npy").status == 0
    np.testing.assert_array_equal(np.load("twice.npy"), values.astype(np.float32), strict=True)
    np.save("inexact.npy", X / 10)
    assert "must have dtype bfloat16, not float32" in run(program, "inexact.npy").err


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64", "i1", "i2", "i48", "index"])
def test_inputs_of_every_type_are_generated(run, element):
    for type_ in (element, f"tensor<?x3x{element}>"):
        assert "check: ok" in run(identity(type_), "--check").out


def test_generated_inputs_follow_the_seed(run):
    for name, seed in zip("abc", (1, 1, 2)):
        run(AXPY, f"--seed {seed} -o {name}.npz")
    assert saved("a.npz") == saved("b.npz") != saved("c.npz")


def test_generated_integers_shrink_to_fit_a_small_table(run):
    assert "integers 1 to 7" in run(LOOKUP.replace("SIZE", "8")).out
    assert "integers 0 to 1" in run(LOOKUP.replace("SIZE", "2"), "--check").out


def test_a_failure_on_generated_inputs_says_so(run):
    done = run(LOOKUP.replace("SIZE", "?"), "--size 0")
    assert done.status == 1
    assert done.err.startswith("program.mlir:6:")
    assert "the inputs were generated" in done.err
    np.save("indices.npy", np.arange(50))
    done = run(LOOKUP.replace("SIZE", "?"), "x.npy indices.npy")
    assert done.status == 1
    assert "generated" not in done.err


def test_a_program_without_arguments_or_results(run):
    assert "check: ok" in run("func.func @main() { return }", "--check -o out.npz").out
    assert saved() == {}


def test_outputs_are_those_of_the_first_call(run):
    assert run(COUNTER.replace("SIZE", "3"), "x.npy --check --repeat 2 -o out.npz").status == 0
    assert saved() == {"out0": 1, "out1": 1.0}


def test_a_program_that_runs_only_once_is_timed_once(run):
    done = run(COUNTER.replace("SIZE", "1"), "--check")
    assert done.status == 0
    assert "the first call; a later one failed" in done.out


@pytest.mark.parametrize(
    "words, message",
    [
        ("x.npy y.npy", "expected 3 inputs, but got 2\nnote: the function takes (alpha: f32, x: "),
        ("2 x.npy doubles.npy", "'y' (memref<?xf32>) must have dtype float32, not float64"),
        ("x.npy x.npy y.npy", "'alpha' (f32) must have shape (), not (3,)"),
        ("2 3 y.npy", "'x' (memref<?xf32>) must be an array"),
        ("1e99 x.npy y.npy", "too large for f32"),
        ("2 x.npy absent.npy", "cannot read 'absent.npy': No such file"),
        ("2 x.npy cut.npy", "cannot read 'cut.npy' as a .npy file"),
        ("2 x.npy garbled.npy", "cannot read 'garbled.npy' as a .npy file"),
        ("2 x.npy program.mlir", "cannot read 'program.mlir' as a .npy file"),
        ("2 x.npy objects.npy", "cannot read 'objects.npy' as a .npy file"),
        ("objects.npz", "cannot read 'objects.npz' as a .npz file"),
        ("cut.npz", "cannot read 'cut.npz' as a .npz file"),
        ("partial.npz", "'partial.npz' has no 'y' for argument 'y'\nnote: it holds 'alpha', 'x'"),
        ("2 partial.npz y.npy", "'partial.npz' must be the only input"),
        ("2 -i x.npy y.npy", "not both ways"),
        ("--size 1000000000000000000000", "generated inputs would be too large"),
        ("--rtol 0.1", "need --check"),
        ("--target cpu:aarch64-apple-darwin:generic", "cannot run code for"),
        ("-o out.npy", "cannot write 2 outputs to 'out.npy'"),
        ("-o out.txt", "must end in .npz or .npy"),
        ("-o absent/out.npz", "cannot write 'absent/out.npz'"),
    ],
)
def test_a_failure_is_a_message_and_keeps_the_output_file(run, words, message):
    np.save("doubles.npy", Y.astype(np.float64))
    np.save("objects.npy", np.array([None]))
    np.savez("objects.npz", 2, X, np.array([None]))
    np.savez("partial.npz", alpha=2, x=X)
    Path("cut.npy").write_bytes(Path("y.npy").read_bytes()[:-4])
    Path("garbled.npy").write_bytes(Path("y.npy").read_bytes().replace(b"(3,)", b"(3,["))
    Path("cut.npz").write_bytes(Path("partial.npz").read_bytes()[:-30])
    Path("out.npz").write_text("old")
    done = run(AXPY, f"-o out.npz {words}")
    assert (done.status, Path("out.npz").read_text()) == (1, "old")
    assert message in done.err


@pytest.mark.parametrize("words", ["--seed -1", "--size 1.5", "--threads 0", "--atol nan"])
def test_a_malformed_option_is_a_usage_error(run, words):
    done = run(AXPY, words)
    assert done.status == 2
    assert f"argument {words.split()[0]}: must be" in done.err


def interpret_instead(monkeypatch, text):
    reference = plait.interpret(text)
    monkeypatch.setattr(plait, "interpret", lambda *_: reference)


def test_a_mismatch_names_the_output_and_its_worst_element(run, monkeypatch):
    interpret_instead(monkeypatch, AXPY.replace("addf %scaled, %b", "addf %a, %b"))
    done = run(AXPY, "2 x.npy y.npy --check -o out.npz")
    assert (done.status, Path("out.npz").exists()) == (1, False)
    assert "after2 (%y): 3 of 3 elements are off; the worst, [2], is 36.0, where the " in done.err
    assert "interpreter has 33.0" in done.err
    assert run(AXPY, "2 x.npy y.npy --check --atol 3").status == 0
    assert run(AXPY, "2 x.npy y.npy --check --rtol 0.1").status == 0


def test_a_write_that_the_kernel_lacks_is_a_mismatch(run, monkeypatch):
    interpret_instead(monkeypatch, AXPY.replace("store %sum, %y", "store %sum, %x"))
    assert "after1 (%x): 3 of 3" in run(AXPY, "2 x.npy y.npy --check").err


def test_a_failure_of_the_interpreter_alone_fails_the_check(run, monkeypatch):
    interpret_instead(monkeypatch, AXPY.replace("load %y[%i]", "load %y[%i + 1]"))
    done = run(AXPY, "--check")
    assert done.status == 1
    assert "the interpreter's failure" in done.err
