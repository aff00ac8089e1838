"""`plait compile`, and the command line that it shares with `plait run`."""

import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest

import plait
from plait.cli import build
from plait.support.diagnostics import Diagnostic
from plait.support.remarks import emit

SQUARE = """
func.func @main(%x: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %y = arith.mulf %x, %x : tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}
"""


@pytest.fixture
def compile_(plait_command):
    return partial(plait_command, "compile")


def launch(*words, text="", before=""):
    code = f"import sys\n{before}\nfrom plait.cli.main import main\nsys.exit(main())"
    command = [sys.executable, "-c", code, *words]
    return subprocess.run(command, input=text, capture_output=True, text=True)


@pytest.mark.parametrize(
    "words, expected",
    [
        ("", "arith.mulf"),
        ("--emit llvm", "fmul"),
        ("--emit asm --target cpu:x86_64-linux-gnu:haswell", "vmulps"),
        ("--emit asm --target cpu:aarch64-linux-gnu:generic", "fmul"),
        ("--emit schedule", "sched.vectorize"),
        ("--emit schedule --numerics relaxed", 'sched.numerics "relaxed"'),
        ("--emit schedule --threads 4", "sched.parallel"),
        ("--emit loops", "vectorized"),
    ],
)
def test_each_level_is_printed(compile_, words, expected):
    done = compile_(SQUARE, words)
    assert (done.status, done.err) == (0, "")
    assert expected in done.out


def test_options_hold_the_scheduler_back(compile_):
    assert "parallel" not in compile_(SQUARE, "--emit loops --threads 1").out
    assert "vectorized" not in compile_(SQUARE, "--emit loops --no-auto").out


def test_an_emitted_schedule_replays(compile_):
    replayed = SQUARE + compile_(SQUARE, "--emit schedule").out
    assert compile_(replayed, "--no-auto --emit loops") == compile_(SQUARE, "--emit loops")


def test_the_output_file_gets_text_that_parses(compile_):
    assert compile_(SQUARE.replace("@main", "@square"), "--entry square -o out.mlir").out == ""
    assert "@square" in str(plait.parse(Path("out.mlir").read_text()))


@pytest.mark.parametrize(
    "text, words, message",
    [
        (SQUARE.replace("%x, %x", "%x, %z"), "", "program.mlir:3:23: error: "),
        (SQUARE + 'sched.split "y.d7", 4', "", "program.mlir:6:1: error: "),
        (SQUARE, "--entry mian", "did you mean 'main'?"),
        (SQUARE, "--target tpu", "unknown target 'tpu'"),
    ],
)
def test_a_failure_keeps_the_output_file(compile_, text, words, message):
    Path("out").write_text("old")
    done = compile_(text, f"-o out {words}")
    assert (done.status, Path("out").read_text()) == (1, "old")
    assert message in done.err


def test_remarks_are_printed_on_request_and_warnings_always(compile_, monkeypatch):
    def talkative(*arguments):
        emit(Diagnostic("a thought", severity="remark"))
        emit(Diagnostic("a worry", severity="warning"))
        return plait.compile(*arguments)

    monkeypatch.setattr(build, "compile", talkative)
    assert compile_(SQUARE).err == "warning: a worry\n"
    assert compile_(SQUARE, "--remarks").err.startswith("remark: a thought\nwarning: a worry\n")


def test_the_program_can_come_from_standard_input():
    assert "check: ok" in launch("run", "-", "--check", text=SQUARE).stdout
    assert launch("compile", "-", text="}").stderr.startswith("<stdin>:1:1: error: ")


@pytest.mark.parametrize(
    "words, expected",
    [
        ("--help", "compile  Compile a function"),
        ("run --help", "--check"),
        ("compile --help", "--emit"),
        ("--version", f"plait {version('plait')}"),
    ],
)
def test_help_does_not_load_the_compiler(words, expected):
    unimportable = "sys.modules.update(numpy=None, xdsl=None, llvmlite=None, lark=None)"
    done = launch(*words.split(), before=unimportable)
    assert done.returncode == 0
    assert expected in done.stdout
