"""GPU schedules written by hand: what they compute on the simulator, and what is refused."""

import re

import numpy as np
import pytest

import plait
from plait import te


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def simulated(schedule):
    return plait.compile(schedule, target="cuda-sim", auto=False)


def product(m, n, depth):
    a, b = te.placeholder((m, depth), name="a"), te.placeholder((depth, n), name="b")
    k = te.reduce_axis((0, depth), name="k")
    return te.module(
        [a, b], [te.compute((m, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")]
    )


def rows(shape, dtype="f32", fold=te.sum):
    x, k = te.placeholder(shape, dtype, name="x"), te.reduce_axis((0, shape[1]), name="k")
    return te.module([x], [te.compute(shape[:1], lambda i: fold(x[i, k], axis=k), name="total")])


def doubled(*shape, dtype="f32"):
    x = te.placeholder(shape, dtype, name="x")
    return te.module([x], [te.compute(shape, lambda *i: x[i] + x[i], name="y")])


def tiled_product(m, n, depth):
    s = plait.Schedule(product(m, n, depth))
    (down, across), inner = s.tile(["c.i", "c.j"], [16, 32])
    (y, x), own = s.tile(inner, [2, 4])
    runs, run = s.split("c.k", 8)
    s.reorder(runs, run, *own)
    for loop, axis in ((down, "block.y"), (across, "block.x"), (y, "thread.y"), (x, "thread.x")):
        s.bind(loop, axis)
    s.cache_write("c", x)
    return s, runs


@pytest.mark.parametrize("sizes", [(32, 64, 16), (37, 61, 53), (1, 1, 1)])
def test_shared_caches_cover_the_block_and_keep_every_bit(sizes):
    s, runs = tiled_product(*sizes)
    caches = [s.cache_read(name, runs, "shared") for name in "ab"]
    kernel, (m, n, depth) = simulated(s), sizes
    inputs = normal(m, depth), normal(depth, n)
    assert np.array_equal(kernel(*inputs), plait.compile(product(*sizes), auto=False)(*inputs))
    if m > 1:
        assert [kernel.report.buffers[name] for name in caches] == [(16, 8), (8, 32)]
        assert kernel.report.grids == [((2, -(-m // 16), 1), (8, 8, 1))]


def test_a_run_of_terms_has_two_barriers():
    s, runs = tiled_product(32, 64, 64)
    for name in "ab":
        s.cache_read(name, runs, "shared")
    assert simulated(s).source("mlir").count("gpu.barrier") == 2


def test_a_cache_can_be_bound_to_the_axes_that_are_around_it():
    s, runs = tiled_product(37, 61, 53)
    cache = s.cache_read("b", runs, "shared")
    vectors, lanes = s.split(f"{cache}.d1", 4)
    s.bind(f"{cache}.d0", "thread.y")
    s.bind(vectors, "thread.x")
    s.vectorize(lanes)
    a, b = normal(37, 53), normal(53, 61)
    assert np.array_equal(simulated(s)(a, b), plait.compile(product(37, 61, 53))(a, b))


def test_the_order_of_binding_and_caching_does_not_matter():
    texts = []
    for bind_first in (True, False):
        s = plait.Schedule(product(8, 32, 16))
        steps = [
            lambda s=s: (s.bind("c.i", "block.x"), s.bind("c.j", "thread.x")),
            lambda s=s: s.cache_read("b", s.split("c.k", 4)[0], "shared"),
        ]
        for step in steps if bind_first else reversed(steps):
            step()
        texts.append(str(s))
    assert texts[0] == texts[1] and "f32[4, 32], shared" in texts[0]


def test_one_block_reduces_each_row_through_one_shared_buffer():
    s = plait.Schedule(rows((5, 257), "i32"))
    partial = s.rfactor(s.split("total.k", 128)[1])
    s.compute_at(partial, "total.i")
    turns, threads = s.loops(partial)[1:]
    s.reorder(threads, turns)
    s.bind(threads, "thread.x")
    kernel, x = simulated(s), np.random.default_rng(0).integers(-999, 999, (5, 257), np.int32)
    assert np.array_equal(kernel(x), x.sum(axis=1, dtype=np.int32))
    assert kernel.report.grids == [((1, 1, 1), (128, 1, 1))]
    text = kernel.source("mlir")
    assert text.count("memref<128xi32, #gpu.address_space<workgroup>>)") == 1
    # A trip waits for the last one's reads, writes, waits for those writes, and reads.
    events = re.findall(r"gpu\.barrier|memref\.store .* %total_partial|load %total_partial", text)
    kinds = "".join(event[0] for event in events)
    assert re.fullmatch("g[ml]+gl+", kinds), events


def test_absent_lanes_do_not_count_as_zero():
    s = plait.Schedule(rows((3, 11), fold=te.max), numerics="relaxed")
    s.bind("total.i", "block.x")
    s.bind("total.k", "thread.x")
    kernel, x = simulated(s), -1 - np.abs(normal(3, 11))
    assert kernel.report.grids == [((3, 1, 1), (11, 1, 1))]
    assert "gpu.shuffle" in kernel.source("mlir")
    assert np.array_equal(kernel(x), x.max(axis=1))


@pytest.mark.parametrize("dtype", ["i64", "i8"])
@pytest.mark.parametrize("axes", [("thread.y", "thread.x"), ("thread.x", "thread.y")])
@pytest.mark.parametrize("count, threads", [(1, 33), (3, 11), (7, 16), (4, 64), (5, 100), (9, 3)])
def test_threads_share_terms_in_a_block_of_any_shape(dtype, axes, count, threads):
    s = plait.Schedule(rows((20, 130), dtype))
    blocks, own = s.split("total.i", count)
    s.bind(blocks, "block.x")
    s.bind(own, axes[0])
    s.bind(s.split("total.k", threads)[1], axes[1])
    x = np.random.default_rng(0).integers(-99, 99, (20, 130)).astype(dtype.replace("i", "int"))
    assert np.array_equal(simulated(s)(x), x.sum(axis=1, dtype=x.dtype))


def test_sharing_float_terms_needs_relaxed_numerics_and_is_reported():
    with pytest.raises(plait.ScheduleError, match="relaxed"):
        plait.Schedule(rows((2, 64))).bind("total.k", "thread.x")
    s = plait.Schedule(rows((2, 64)), numerics="relaxed")
    s.bind("total.k", "thread.x")
    assert simulated(s).report.reordered == ["total"]


def test_offsets_past_31_bits_have_64():
    count = 2**31 + 2**20
    x = te.placeholder((count,), "i8", name="x")
    far = te.compute((513,), lambda i: x[i * 2**22 + 5] + 1, name="far")
    data = np.zeros(count, np.int8)
    data[5 :: 2**22] = np.arange(513) % 100
    kernel = plait.compile(te.module([x], [far]), target="cuda-sim")
    assert np.array_equal(kernel(data), np.arange(513) % 100 + 1)

    def ptx(count):
        return plait.compile(doubled(count, dtype="i8"), target="cuda:sm_90").source("ptx")

    # Below 2^32 an offset may be worked out in 32 bits, as long as it is widened with no sign.
    assert not re.search(r"cvt\.s64\.s32|m(ul|ad)\.wide\.s32", ptx(count))
    block = re.search(r"(%r\d+), %ctaid\.x", text := ptx(2**33))[1]
    assert re.search(rf"(m(ul|ad)\.wide|cvt\.u64)\.u32\s+%rd\d+, {block}\b", text)


def test_a_grid_that_the_call_sizes_may_outgrow_its_axis():
    s = plait.Schedule(doubled(te.var("n")))
    s.bind("y.i0", "block.y")
    kernel, x = simulated(s), normal(70_000)
    assert kernel.report.grids == [((1, None, 1), (1, 1, 1))]
    assert np.array_equal(kernel(x), x + x)
    assert kernel(x[:0]).shape == (0,)


def test_an_independent_loop_outside_the_blocks_is_in_the_launch():
    s = plait.Schedule(doubled(3, 4, 5))
    s.bind("y.i1", "block.x")
    s.bind("y.i2", "thread.x")
    kernel, x = simulated(s), normal(3, 4, 5)
    assert "scf.for" not in kernel.source("mlir").partition("func.func")[2]
    assert np.array_equal(kernel(x), x + x)


def test_a_dependent_loop_outside_the_blocks_is_on_the_host():
    s = plait.Schedule(product(4, 5, 6))
    s.reorder("c.k", "c.i", "c.j")
    s.bind("c.i", "block.x")
    kernel, inputs = simulated(s), (normal(4, 6), normal(6, 5))
    assert "scf.for" in kernel.source("mlir").partition("func.func")[2]
    assert np.array_equal(kernel(*inputs), plait.compile(product(4, 5, 6))(*inputs))


def test_aligned_vectors_are_one_load():
    for width, expected in ((64, True), (63, False)):
        s = plait.Schedule(doubled(8, width))
        threads, lanes = s.split("y.i1", 4)
        s.bind("y.i0", "block.x")
        s.bind(threads, "thread.x")
        s.vectorize(lanes)
        kernel, x = simulated(s), normal(8, width)
        assert np.array_equal(kernel(x), x + x)
        assert bool(re.search(r"ld\.global\S*\.v[24]", kernel.source("ptx"))) == expected


def test_a_failed_check_stops_the_kernels_after_it():
    table, at = te.placeholder((8, 40), name="table"), te.placeholder((5,), "i64", name="at")
    module = te.module([table, at], [te.compute((5, 40), lambda i, j: table[at[i], j], name="y")])
    kernel, x = plait.compile(module, target="cuda-sim"), normal(8, 40)
    with pytest.raises(plait.CallError, match="out of range"):
        kernel(x, np.array([0, 1, 8, 2, 3]))
    assert np.array_equal(kernel(x, np.arange(5)), x[:5])


def refusal(schedule, *steps):
    """The last step must be refused, and leave the schedule as it was."""
    for name, *arguments in steps[:-1]:
        getattr(schedule, name)(*arguments)
    before = str(schedule)
    with pytest.raises(plait.ScheduleError) as caught:
        getattr(schedule, steps[-1][0])(*steps[-1][1:])
    assert str(schedule) == before
    return str(caught.value)


@pytest.mark.parametrize(
    "steps, message",
    [
        ([("bind", "c.i", "blockIdx.x")], "did you mean 'block.x'"),
        ([("bind", "c.k", "block.x")], "rfactor gives each block"),
        ([("bind", "c.i", "thread.x"), ("bind", "c.j", "thread.x")], "inside c.i, which is bound"),
        ([("bind", "c.i", "thread.x"), ("bind", "c.i", "thread.y")], "bound to thread.x already"),
        ([("bind", "c.j", "thread.x"), ("vectorize", "c.i")], "inside the vector loop c.i"),
        ([("bind", "c.j", "thread.x"), ("peel", "c.j", 1)], "both peeled and bound"),
        ([("cache_read", "a", "c", "shared")], "lasts for one launch"),
        ([("cache_read", "a", "c.i", "local_")], "did you mean 'local'"),
        (
            [("bind", "c.j", "block.x"), ("cache_read", "a", "c.i", "shared")],
            "outside the blocks of c.j",
        ),
        (
            [("bind", "c.i", "block.x"), ("cache_read", "a", "c.i"), ("bind", "c.j", "block.y")],
            "a_local is in the same launch as c.j, but outside it",
        ),
        ([("bind", "c.j", "thread.x"), ("cache_write", "c", "c.j", "shared")], "has its own part"),
        (
            [
                ("bind", "c.j", "thread.x"),
                ("cache_read", "b", "c.k", "shared"),
                ("cache_read", "b", "b_shared.d1", "shared"),
            ],
            "inside the loops that fill b_shared",
        ),
    ],
)
def test_refusals(steps, message):
    assert message in refusal(plait.Schedule(product(8, 8, 8)), *steps)


def test_a_race_is_refused_with_two_iterations():
    text = """func.func @main(%a: memref<64xf32>) {
      affine.for %i = 1 to 64 {
        %0 = affine.load %a[%i - 1] : memref<64xf32>
        affine.store %0, %a[%i] : memref<64xf32>
      }
      return
    }"""
    found = refusal(plait.Schedule(text), ("bind", "a.i", "thread.x"))
    assert re.search(r"depend on each other.*at \(i=\d+\).*at \(i=\d+\)", found, re.DOTALL)


@pytest.mark.parametrize(
    "shape, steps, message",
    [
        ((2000,), [("bind", "y.i0", "thread.x")], "2,000 threads, and the limit is 1,024"),
        ((100,), [("bind", "y.i0", "thread.z")], "100 threads along z, and the limit is 64"),
        ((70_000,), [("bind", "y.i0", "block.y")], "70,000 blocks along y, .* is 65,535"),
        ((te.var("n"),), [("bind", "y.i0", "thread.x")], "no constant extent"),
        (
            (2, 50_000),
            [("bind", "y.i0", "block.x"), ("cache_read", "x", "y.i0", "shared")],
            "200,000 bytes of shared memory, and the limit on sm_80 is 166,912",
        ),
        ((4,), [], "no loop of y is bound"),
    ],
)
def test_limits(shape, steps, message):
    s = plait.Schedule(doubled(*shape))
    for name, *arguments in steps:
        getattr(s, name)(*arguments)
    with pytest.raises(plait.ScheduleError, match=message):
        simulated(s)


def test_a_stage_may_be_left_to_one_thread():
    s = plait.Schedule(doubled(4))
    s.sequential("y")
    assert simulated(s).report.grids == [((1, 1, 1), (1, 1, 1))]


def test_a_cpu_refuses_what_it_would_have_to_ignore():
    for step in (("bind", "y.i0", "thread.x"), ("cache_read", "x", "y.i0", "shared")):
        s = plait.Schedule(doubled(4, 4))
        getattr(s, step[0])(*step[1:])
        with pytest.raises(plait.ScheduleError, match="which a CPU does not have"):
            plait.compile(s)


def test_the_automatic_mapping_gives_no_threads_to_a_loop_around_a_shared_cache():
    x = te.placeholder((32, 8), name="x")
    twice = te.compute((32, 8), lambda i, j: x[i, j] * 2, name="twice")
    out = te.compute((32, 8), lambda i, j: twice[i, j] + twice[i, 7 - j], name="out")
    s = plait.Schedule(te.module([x], [out]))
    blocks, inner = s.split("out.i", 16)
    s.bind(blocks, "block.x")
    s.compute_at("twice", inner)
    s.cache_read("twice", "out.j", "shared")
    given = normal(32, 8)
    result = plait.compile(s, target="cuda-sim")(given)
    assert np.array_equal(result, given * 2 + given[:, ::-1] * 2)


@pytest.mark.parametrize("dtype", ["i32", "f32", "f16"])
def test_a_block_with_no_term_leaves_the_result_alone(dtype):
    x = te.placeholder((te.var("n"), 0, 8), dtype, name="x")
    k, empty, j = (te.reduce_axis((0, n), name=name) for n, name in zip(x.shape, "kej"))
    total = te.compute((2,), lambda i: te.sum(x[k, empty, j], axis=[k, empty, j]), name="total")
    s = plait.Schedule(te.module([x], [total]), numerics="relaxed")
    s.bind("total.k", "block.x")
    s.bind(s.fuse("total.e", "total.j"), "thread.x")
    kernel = simulated(s)
    assert kernel(np.ones((3, 0, 8), kernel.parameters[0].dtype)).tolist() == [0, 0]
