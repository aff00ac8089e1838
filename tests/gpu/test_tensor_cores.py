"""The automatic schedules for tensor cores: their code for a card, and their simulated results."""

import re

import numpy as np
import pytest
from gpu.halves import ARCHITECTURES, assert_close, convolution, exported, inputs_for
from ptxas import assemble

import plait
from plait import te
from plait.support import remarks

pytestmark = pytest.mark.parametrize("architecture", ARCHITECTURES)
INSTRUCTIONS = {"sm_80": "mma.sync.aligned", "sm_90a": "wgmma.mma_async"}


def simulated(source, architecture):
    kernel = plait.compile(source, target=f"cuda-sim:{architecture}", numerics="relaxed")
    assert INSTRUCTIONS[architecture] in kernel.source("mlir")
    return kernel


LARGE = {
    "matmul": exported("matmul", m=4096, n=4096, k=4096),
    "linear_gelu": exported("linear_gelu", m=8192, n=4096, k=4096),
    "convolution": convolution(64, 128, 128, 56, 56),
    "attention": exported("attention", b=64, m=2048, n=2048, d=64),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_kernels_keep_to_their_registers(name, architecture):
    kernel = plait.compile(LARGE[name], target=f"cuda:{architecture}", numerics="relaxed")
    ptx = kernel.source("ptx")
    wanted = {"sm_80": ["ldmatrix", "cp.async.cg"], "sm_90a": ["cp.async.bulk.tensor", "mbarrier"]}
    assert all(word in ptx for word in [INSTRUCTIONS[architecture], *wanted[architecture]])
    assert {(usage.spills, usage.stack) for usage in assemble(ptx).values()} == {(0, 0)}
    assert kernel.report.launches == (3 if name == "convolution" else 1)
    assert kernel.report.reordered
    if name == "attention":
        assert max(np.prod(shape) for shape in kernel.report.buffers.values()) <= 128 * 64


SMALL = {
    "matmul": exported("matmul", m=128, n=64, k=320),
    "ragged matmul": exported("matmul", m=70, n=88, k=200),
    "odd matmul": exported("matmul", m=37, n=51, k=139),
    "bf16 matmul": exported("matmul", "bf16", m=40, n=24, k=24),
    "linear_gelu": exported("linear_gelu", m=64, n=128, k=192),
    "odd linear_gelu": exported("linear_gelu", m=67, n=45, k=133),
    "convolution": convolution(2, 16, 32, 8, 8),
    "odd convolution": convolution(3, 5, 19, 7, 9),
    "strided convolution": convolution(1, 24, 20, 11, 9, stride=2),
    "attention": exported("attention", b=2, m=128, n=192, d=64),
    "ragged attention": exported("attention", b=2, m=70, n=150, d=40),
    "odd attention": exported("attention", b=1, m=9, n=11, d=7),
}


@pytest.mark.parametrize("name", SMALL)
def test_small_kernels_match_the_interpreter_with_no_bank_conflict(name, architecture):
    kernel = simulated(SMALL[name], architecture)
    assert_close(kernel, SMALL[name])
    counts = kernel.traffic(*inputs_for(kernel))
    assert sum(each.conflicts for each in counts if each.kernel == counts[-1].kernel) == 0
    assert "attention" not in name or kernel.report.launches == 1


def test_the_largest_tiles_match_the_interpreter(architecture):
    large = plait.compile(LARGE["matmul"], target=f"cuda:{architecture}", numerics="relaxed")
    source = exported("matmul", m=136, n=264, k=328)
    schedule = plait.Schedule(source)
    schedule.apply(large.schedule)
    assert_close(simulated(schedule, architecture), source)


@pytest.mark.parametrize("name", ["matmul", "ragged matmul", "linear_gelu", "convolution"])
def test_results_are_stored_in_pieces_of_16_bytes(name, architecture):
    ptx = simulated(SMALL[name], architecture).source("ptx").rpartition(".entry")[2]
    assert set(re.findall(r"st\.global\.(\S+)", ptx)) in ({"v4.b32"}, {"v2.b64"})


def test_large_operands_with_odd_rows_are_padded_first(architecture):
    kernel = simulated(source := exported("matmul", m=515, n=261, k=517), architecture)
    assert kernel.report.launches == 3
    assert ("cp.async.bulk.tensor" in kernel.source("ptx")) == (architecture == "sm_90a")
    assert_close(kernel, source)


def wide(value):
    return value.astype("f32")


def test_a_batch_of_transposed_operands(architecture):
    a, b = te.placeholder((3, 72, 40), "f16", "a"), te.placeholder((56, 72), "f16", "b")
    k = te.reduce_axis((0, 72), name="k")
    c = te.compute((3, 56, 40), lambda n, j, i: te.sum(wide(a[n, k, i]) * wide(b[j, k]), axis=k))
    assert_close(simulated(module := te.module([a, b], [c]), architecture), module)


def test_kernels_that_differ_only_in_their_tensor_maps_stay_apart(architecture):
    square = te.placeholder((256, 256), "f16", "square")
    flat = te.placeholder((128, 512), "f16", "flat")
    b = te.placeholder((256, 64), "f16", "b")

    def corner_product(a):
        k = te.reduce_axis((0, 256), name="k")
        return te.compute((128, 64), lambda i, j: te.sum(wide(a[i, k]) * wide(b[k, j]), axis=k))

    module = te.module([square, flat, b], [corner_product(square), corner_product(flat)])
    kernel = simulated(module, architecture)
    *arrays, right = inputs = inputs_for(kernel)
    for found, left in zip(kernel(*inputs), arrays):
        np.testing.assert_allclose(found, left[:128, :256].astype("f8") @ right, atol=1e-3)


def test_sizes_that_the_call_decides(architecture):
    m, n, depth = te.var("m"), te.var("n"), te.var("depth")
    a, b = te.placeholder((m, depth), "f16", "a"), te.placeholder((depth, n), "f16", "b")
    k = te.reduce_axis((0, depth), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(wide(a[i, k]) * wide(b[k, j]), axis=k))
    kernel = simulated(module := te.module([a, b], [c]), architecture)
    for size in (1, 72, 131):
        assert_close(kernel, module, inputs_for(kernel, size))


def test_sums_of_halves_are_kept_in_f32(architecture):
    a, b = te.placeholder((24, 40), "f16", "a"), te.placeholder((40, 16), "f16", "b")
    k = te.reduce_axis((0, 40), name="k")
    c = te.compute((24, 16), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    kernel = simulated(te.module([a, b], [c]), architecture)
    x, y = inputs_for(kernel)
    np.testing.assert_allclose(kernel(x, y), x.astype("f8") @ y.astype("f8"), rtol=1e-3, atol=1e-4)


def masked_attention(rows, width, narrow="f16"):
    """The queries, keys and values are slices of one array."""
    qkv, mask = te.placeholder((rows, 3 * width), "f16", "qkv"), te.placeholder((rows, rows))
    k = te.reduce_axis((0, width), name="k")
    p, q, r = (te.reduce_axis((0, rows), name=name) for name in "pqr")
    scores = te.compute(
        mask.shape, lambda i, j: te.sum(wide(qkv[i, k]) * wide(qkv[j, width + k]), axis=k)
    )
    logits = te.compute(mask.shape, lambda i, j: scores[i, j] * 0.25 + mask[i, j])
    top = te.compute((rows,), lambda i: te.max(logits[i, p], axis=p))
    powers = te.compute(mask.shape, lambda i, j: te.exp(logits[i, j] - top[i]))
    total = te.compute((rows,), lambda i: te.sum(powers[i, q], axis=q))
    weights = te.compute(mask.shape, lambda i, j: (powers[i, j] / total[i]).astype(narrow))
    out = te.compute(
        (rows, width),
        lambda i, d: te.sum(wide(weights[i, r]) * wide(qkv[r, 2 * width + d]), axis=r),
    )
    return te.module([qkv, mask], [te.compute((width, rows), lambda d, i: out[i, d].astype("f16"))])


def test_attention_honours_infinities_and_nan(architecture):
    kernel = simulated(module := masked_attention(136, 16), architecture)
    qkv, mask = inputs_for(kernel)
    mask[np.tril_indices(136, -1)] = -np.inf  # The last rows see nothing in their first tiles.
    mask[3], mask[5, 70], mask[7, 100] = -np.inf, np.inf, np.nan
    assert kernel.report.launches == 1
    assert np.isnan(kernel(qkv, mask)).all(axis=0).nonzero()[0].tolist() == [3, 5, 7]
    assert_close(kernel, module, [qkv, mask])


@pytest.mark.parametrize("narrow", ["f16", "f32"])
def test_only_weights_of_16_bits_get_an_approximate_exponential(narrow, architecture):
    schedule = plait.Schedule(masked_attention(32, 16, narrow), numerics="relaxed")
    schedule.online_softmax(schedule.stages[-2], 16, 16)
    ptx = plait.compile(schedule, target=f"cuda:{architecture}").source("ptx")
    assert ("ex2.approx" in ptx) == (narrow == "f16")


def test_strict_numerics_name_the_flag(architecture):
    heard = []
    with remarks.listening(heard.append):
        kernel = plait.compile(SMALL["bf16 matmul"], target=f"cuda-sim:{architecture}")
    [remark] = [each for each in heard if "tensor cores" in each.message]
    assert "--numerics relaxed" in remark.notes[0].message
    inputs = inputs_for(kernel)
    assert np.array_equal(kernel(*inputs), plait.compile(SMALL["bf16 matmul"])(*inputs))


@pytest.mark.parametrize("name", ["ragged matmul", "strided convolution", "ragged attention"])
def test_schedules_replay_from_their_text(name, architecture):
    kernel, schedule = simulated(SMALL[name], architecture), plait.Schedule(SMALL[name])
    schedule.apply(kernel.schedule)
    again = plait.compile(schedule, target=f"cuda-sim:{architecture}", auto=False)
    assert again.source("mlir") == kernel.source("mlir")
