"""A profile names each nest, and counts its work."""

import pytest
from samples import dense, normal

import plait
from plait import te
from plait.cli.main import main


def test_each_nest_has_its_time_operations_and_traffic():
    [timing] = plait.compile(dense(20, 48, 30)).profile(normal(20, 30), normal(30, 48))
    assert timing.stages == ("product", "relu")
    assert timing.flops == 20 * 48 * (2 * 30 + 1)
    assert timing.bytes == 4 * (20 * 30 + 30 * 48 + 20 * 48)
    assert 0 < timing.seconds < 1


def test_dynamic_sizes_come_from_the_arguments():
    x = te.placeholder((te.var("n"),), name="x")
    kernel = plait.compile(te.module([x], [te.compute(x.shape, lambda i: x[i] * x[i], name="y")]))
    assert [(t.flops, t.bytes) for t in kernel.profile(normal(77))] == [(77, 8 * 77)]


def test_a_gpu_kernel_is_refused():
    with pytest.raises(plait.TargetError, match="only a kernel for a CPU"):
        plait.compile(dense(), target="cuda-sim").profile(normal(13, 11), normal(11, 35))


def test_the_command_prints_a_table(tmp_path, capsys):
    (path := tmp_path / "dense.mlir").write_text(str(dense()))
    assert main(["run", str(path), "--profile"]) == 0
    out = capsys.readouterr().out
    assert all(word in out for word in ("GFLOP/s", "GB/s", "product", "relu"))
