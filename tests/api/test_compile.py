"""`plait.compile` and the kernel that it returns."""

import gc
import sys

import numpy as np
import pytest
from samples import blur, dense, normal

import plait
from plait import te


def test_the_source_is_never_modified():
    module = blur()
    text, s = str(module), plait.Schedule(module)
    s.split("out.y", 4)
    nest = str(s)
    plait.compile(module)
    plait.compile(s, numerics="relaxed")
    assert (str(module), str(s), s.numerics) == (text, nest, "strict")


def test_every_kind_of_source_gives_the_same_result(tmp_path):
    path, image = tmp_path / "blur.mlir", normal(22, 39)
    path.write_text(str(blur()))
    sources = [blur(), str(blur()), path, plait.Schedule(path)]
    results = [
        make(source)(image) for source in sources for make in (plait.compile, plait.interpret)
    ]
    assert all(np.array_equal(result, results[0]) for result in results)


def test_out_and_strided_arguments():
    kernel, out = plait.compile(dense()), np.empty((13, 35), np.float32)
    a, b = normal(11, 13).T, normal(11, 70)[:, ::2]
    assert kernel(a, b, out=out) is out
    assert np.array_equal(out, kernel(a.copy(), b.copy()))


def test_a_wrong_argument_is_named():
    with pytest.raises(plait.CallError, match="argument 'b'"):
        plait.compile(dense())(normal(13, 11), normal(11, 34))


def test_the_last_level_parses_back():
    text = plait.compile(dense(40, 70, 30)).source("mlir")
    assert str(plait.parse(text)).count("math.fma") == text.count("math.fma") > 0


@pytest.mark.parametrize(
    "options, error, reason",
    [
        ({"entry": "mian"}, plait.VerifyError, "did you mean 'main'"),
        ({"numerics": "fast"}, plait.ScheduleError, '"strict" or "relaxed"'),
        ({"target": "tpu"}, plait.TargetError, "unknown target"),
        ({"threads": 0}, plait.TargetError, "threads must be from 1"),
    ],
)
def test_bad_options(options, error, reason):
    with pytest.raises(error, match=reason):
        plait.compile(blur(), **options)


def test_what_is_no_source_is_refused():
    with pytest.raises(plait.PlaitError, match="not bytes"):
        plait.compile(b"module {}")


def test_a_compile_leaves_the_process_s_settings_as_they_were():
    before = sys.getswitchinterval(), gc.isenabled()
    x = te.placeholder((8,))
    plait.compile(te.module([x], [te.compute((8,), lambda i: -x[i])]))
    assert (sys.getswitchinterval(), gc.isenabled()) == before
