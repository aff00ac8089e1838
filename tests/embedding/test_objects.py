"""Object files, linked by a C compiler with nothing but libm and pthreads."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from corpus import FAILING, PASSING
from samples import dense, normal

import plait
from plait import te
from plait.cli.main import main

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gcc(*words):
    subprocess.run(["gcc", "-Wall", "-Werror", "-pedantic", *words, "-lm", "-lpthread"], check=True)


def through_c(source):
    """A function like the kernel, which follows only what the header's comments promise."""
    made, kernel = plait.compile_object(source, "model"), plait.compile(source, auto=False)
    Path("model.o").write_bytes(made.code)
    Path("model.h").write_text(made.header)
    gcc("-shared", "-Wl,--no-undefined", "model.o", "-o", "model.so")
    gcc("-fsyntax-only", "-xc", "model.h")
    library = ctypes.CDLL(str(Path("model.so").resolve()))
    library.model_message.restype = ctypes.c_char_p

    def call(*arguments):
        words, outs = [], []
        for each, array in zip(kernel.parameters, arguments):
            if each.kind == "scalar":
                bits = array if each.element in ("f32", "f64") else array.view(f"i{array.itemsize}")
                words.append(np.ctypeslib.as_ctypes_type(bits.dtype)(bits.item()))
            else:
                words.append(ctypes.c_void_p(array.ctypes.data))
            words += (ctypes.c_int64(n) for n, size in zip(array.shape, each.shape) if size is None)
        for each in kernel.results:
            count = each.shape.count(None)
            outs.append(
                np.empty((1 + count, 1), np.int64) if count else np.empty(each.shape, each.dtype)
            )
            words += (ctypes.c_void_p(a.ctypes.data) for a in (outs[-1] if count else outs[-1:]))
        if status := library.model(*words):
            raise RuntimeError(library.model_message(status).decode())
        return tuple(map(_result, kernel.results, outs))

    return call


def _result(declared, out):
    if None not in declared.shape:
        return out
    address, *sizes = out.ravel().tolist()
    shape = [sizes.pop(0) if size is None else size for size in declared.shape]
    data = ctypes.string_at(address, int(np.prod(shape)) * declared.dtype.itemsize)
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return np.frombuffer(data, declared.dtype).reshape(shape)


@pytest.mark.parametrize("case", PASSING[::3], ids=str)
def test_the_c_function_computes_what_the_interpreter_does(case):
    case.assert_agrees(through_c(case.path))


@pytest.mark.parametrize("case", FAILING[::6], ids=str)
def test_a_failed_check_is_a_status_with_a_message(case):
    with pytest.raises(RuntimeError, match=re.escape(case.failure)):
        through_c(case.path)(*case.arguments())


@pytest.mark.parametrize("dtype", ["uint5", "f16", "bf16", "f64"])
def test_narrow_types_cross_as_they_do_in_python(dtype):
    x = te.placeholder((te.var("n"),), dtype, name="x")
    module = te.module([x], [te.compute(x.shape, lambda i: x[i] * 3, name="y", dtype=dtype)])
    kernel = plait.compile(module)
    values = np.arange(31).astype(kernel.parameters[0].dtype)
    assert through_c(module)(values)[0].tobytes() == kernel(values).tobytes()


def test_the_guide_s_program_gives_the_jit_s_bits():
    page = (ROOT / "docs" / "c.md").read_text()
    Path("main.c").write_text(re.search(r"(?s)```c\n(.*?)```", page)[1])
    assert main(["compile", str(ROOT / "examples/cnn.mlir"), "--emit", "obj", "-o", "cnn.o"]) == 0
    Path("other.o").write_bytes(plait.compile_object(dense(300, 300, 300), "other").code)
    gcc("main.c", "cnn.o", "other.o", "-o", "classify")
    kernel = plait.compile(ROOT / "examples/cnn.mlir")
    images = normal(*kernel.parameters[0].shape)
    done = subprocess.run(["./classify"], input=images.tobytes(), capture_output=True, check=True)
    assert done.stdout == kernel(images).tobytes()


def test_no_name_corrupts_the_header():
    Path("odd.mlir").write_text("""
      func.func @"a */ b\\0A#error"(%int: f32, %0: f32, %a.b: f32, %a_b: f32, %NULL: f32) -> f32 {
        return %int : f32
      }""")
    words = ["compile", "odd.mlir", "--entry", "a */ b\n#error", "--emit", "obj", "-o", "2 *.o"]
    assert main(words) == 0
    assert "int plait_2_a_b_error_(" in Path("2 *.h").read_text()
    gcc("-fsyntax-only", "-xc", "2 *.h")
    for name in ("main", "a b", "free", "plait_call"):
        assert main([*words, "--name", name]) == 1


def test_a_failure_changes_neither_file():
    Path("dense.mlir").write_text(str(dense()))
    Path("model.o").write_text("before")
    Path("model.h").mkdir()
    assert main(["compile", "dense.mlir", "--emit", "obj", "-o", "model.o"]) == 1
    assert Path("model.o").read_text() == "before"


def test_a_name_or_a_target_that_is_no_string_is_refused():
    with pytest.raises(plait.PlaitError, match="None cannot be the name"):
        plait.compile_object(dense(), None)
    with pytest.raises(plait.TargetError, match="unknown target None"):
        plait.compile_object(dense(), "f", target=None)


def test_it_cross_compiles():
    code = plait.compile_object(dense(), "f", target="cpu:aarch64-linux-gnu:neoverse-n1").code
    assert (code[:4], code[18]) == (b"\x7fELF", 183)  # EM_AARCH64
