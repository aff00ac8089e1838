"""tensorize, pipeline and the directives that prepare for them, by hand."""

import re

import numpy as np
import pytest
from gpu.halves import assert_close, convolution, exported, inputs_for, product, tiled
from ptxas import assemble

import plait
from plait import ScheduleError, te
from plait.cli.opt import main as plait_opt
from plait.explain import explain
from plait.explain.text import text

MMA, WGMMA = "mma.m16n8k16.f16", "wgmma.m64n32k16.f16"


def refusal(action, *arguments, **options):
    with pytest.raises(ScheduleError) as caught:
        action(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "unit, intrinsic, cached, depth",
    [
        ((16, 8, 16), MMA, "", 0),
        ((16, 8, 16), MMA, "b", 3),
        ((64, 32, 16), WGMMA, "ab", 0),
        ((64, 32, 16), f"{WGMMA}.rs", "ab", 1),
        ((64, 32, 16), f"{WGMMA}.rs", "b", 2),
    ],
)
def test_operands_come_from_wherever_they_are(unit, intrinsic, cached, depth):
    s, loop, runs = tiled(module := product(70, 41, 104), unit, cached=cached)
    s.tensorize(loop, intrinsic)
    if depth:
        s.pipeline(runs, depth)
    for auto in (False, True):
        assert_close(kernel := plait.compile(s, target="cuda-sim:sm_90a", auto=auto), module)
        assert "mma" in kernel.source("ptx")
    assemble(kernel.source("ptx"))


@pytest.mark.parametrize("suffix, fences", [("", 1), (".rs", 2)])
def test_a_fence_stands_between_the_threads_reads_and_the_next_box(suffix, fences):
    s, loop, runs = tiled(product(128, 32, 256), (64, 32, 16))
    s.tensorize(loop, WGMMA + suffix)
    s.pipeline(runs, 1)
    code = plait.compile(s, target="cuda:sm_90a", auto=False).source("mlir")
    assert "cp.async.bulk.tensor" in code and code.count("fence.proxy.async") == fences


def other_product(element):
    a, b = te.placeholder((32, 64), "f16", "a"), te.placeholder((64, 64), "f16", "b")
    k = te.reduce_axis((0, 32), name="k")
    c = te.compute((32, 32), lambda i, j: element(a, b, i, j, k), name="c")
    return te.module([a, b], [c])


def wide(value):
    return value.astype("f32")


@pytest.mark.parametrize(
    "module, unit, difference",
    [
        (
            product(32, 32, 32),
            (16, 16, 16),
            "c.j.inner.inner.inner makes 16 trips, and the intrinsic 8",
        ),
        (product(32, 32, 32), (16, 8, 8), "makes 8 trips, and the intrinsic 16"),
        (product(32, 32, 32, "bf16"), (16, 8, 16), "a load of bf16 from a_shared where the"),
        (product(32, 32, 32, "f32"), (16, 8, 16), "where the intrinsic has arith.extf giving f32"),
        (
            other_product(lambda a, b, i, j, k: te.max(wide(a[i, k]) * wide(b[k, j]), axis=k)),
            (16, 8, 16),
            "it has arith.maximumf giving f32 where the intrinsic has math.fma",
        ),
        (
            other_product(lambda a, b, i, j, k: te.sum(wide(a[i, 2 * k]) * wide(b[k, j]), axis=k)),
            (16, 8, 16),
            "the third loop does not step through one dimension of a_shared by 1",
        ),
    ],
)
def test_a_nest_that_differs_is_refused_with_the_first_difference(module, unit, difference):
    s, loop, _ = tiled(module, unit)
    before = str(s)
    message = refusal(s.tensorize, loop, MMA)
    assert f"the nest is not {MMA}" in message and difference in message
    assert str(s) == before


def test_an_instruction_may_not_add_terms_that_the_nest_does_not():
    s = plait.Schedule(product(16, 8, 48), numerics="relaxed")
    once, _ = s.split("c.i", 16)
    s.bind(once, "block.x")
    runs, run = s.split("c.k", 24)
    steps, _ = s.split(run, 16)
    s.reorder(runs, steps, "c.i.inner", "c.j")
    s.cache_write("c", once)
    for name in "ab":
        s.cache_read(name, once, "shared")
    assert "stops short of a whole instruction" in refusal(s.tensorize, "c.i.inner", MMA)


def test_other_mistakes_are_refused():
    s, loop, runs = tiled(product(64, 32, 128), numerics="strict")
    assert 'numerics="relaxed"' in refusal(s.tensorize, loop, MMA)
    assert MMA in refusal(s.tensorize, loop, "mma.m16n8k16.fp16")
    assert "from 1 to 64" in refusal(s.pipeline, runs, 0)
    assert "no shared cache to load ahead" in refusal(s.pipeline, loop, 1)
    s.pipeline(runs, 1)
    assert "is pipelined already" in refusal(s.split, runs, 2)
    s, loop, _ = tiled(product(64, 32, 128), (64, 32, 16), cached="a")
    assert "reads b from shared memory" in refusal(s.tensorize, loop, WGMMA)


@pytest.mark.parametrize(
    "target, message",
    [
        ("cuda:sm_80", f"{WGMMA} needs sm_90a, and the target is sm_80"),
        ("cuda:sm_90", "needs sm_90a"),
        ("cpu", "which a CPU does not have"),
    ],
)
def test_an_intrinsic_that_the_target_lacks_is_refused(target, message):
    s, loop, _ = tiled(product(64, 32, 32), (64, 32, 16))
    s.tensorize(loop, WGMMA)
    assert message in refusal(plait.compile, s, target=target)


def test_a_pipeline_too_deep_for_shared_memory_is_refused():
    s, loop, runs = tiled(product(64, 32, 4096))
    s.tensorize(loop, MMA)
    s.pipeline(runs, 50)
    message = refusal(plait.compile, s, target="cuda:sm_80")
    assert "bytes of shared memory" in message and "keeps 51 trips' caches" in message


def test_a_cache_of_what_the_loop_writes_is_not_loaded_ahead():
    s = plait.Schedule("""
        func.func @main(%a: memref<9x32xf32>) {
          affine.for %i = 0 to 8 { affine.for %j = 0 to 32 {
            %x = affine.load %a[%i, 31 - %j] : memref<9x32xf32>
            affine.store %x, %a[%i + 1, %j] : memref<9x32xf32>
          } }
          return
        }""")
    s.bind("a.j", "thread.x")
    s.cache_read("a", "a.i", "shared")
    assert "a.i writes a, from which it is filled" in refusal(s.pipeline, "a.i", 1)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90a"])
@pytest.mark.parametrize("sizes", [(64, 64, 128), (37, 29, 101)])
def test_the_f32_product_is_double_buffered_and_keeps_its_bits(architecture, sizes):
    module = product(*sizes, "f32")
    kernel = plait.compile(module, target=f"cuda-sim:{architecture}")
    assert ("cp.async" in kernel.source("ptx")) == (architecture != "sm_75")
    inputs = inputs_for(kernel)
    assert np.array_equal(kernel(*inputs), plait.compile(module)(*inputs))


def test_the_large_f32_product_has_vector_loads_and_no_spills():
    ptx = plait.compile(product(4096, 4096, 4096, "f32"), target="cuda:sm_80").source("ptx")
    assert "cp.async.cg" in ptx and re.search(r"ld\.shared\.v[24]", ptx)
    assert [(usage.spills, usage.stack) for usage in assemble(ptx).values()] == [(0, 0)]


def declared(name, depth, element, wide, types):
    """An mma.sync of another shape, whose registers each hold several adjacent terms."""
    packed = 4 if element == "i8" else 2
    plait.declare_intrinsic(
        name,
        product(16, 8, depth, element, wide),
        layouts={
            "a": lambda lane, n: (
                lane // 4 + n // packed % 2 * 8,
                n // (2 * packed) * 4 * packed + lane % 4 * packed + n % packed,
            ),
            "b": lambda lane, n: (
                n // packed * 4 * packed + lane % 4 * packed + n % packed,
                lane // 4,
            ),
            "c": lambda lane, n: (lane // 4 + n // 2 * 8, lane % 4 * 2 + n % 2),
        },
        ptx=f"mma.sync.aligned.m16n8k{depth}.row.col.{types} {{c}}, {{a}}, {{b}}, {{c}};",
    )


@pytest.mark.parametrize(
    "depth, element, wide, types, numerics",
    [(8, "f16", "f32", "f32.f16.f16.f32", "relaxed"), (32, "i8", "i32", "s32.s8.s8.s32", "strict")],
)
def test_a_user_declares_an_intrinsic(depth, element, wide, types, numerics):
    declared(name := f"mine.{element}", depth, element, wide, types)
    s, loop, runs = tiled(module := product(40, 24, 80, element, wide), (16, 8, depth), numerics)
    s.tensorize(loop, name)
    s.pipeline(runs, 1)
    kernel = plait.compile(s, target="cuda-sim", auto=False)
    inputs = [(4 * each).astype(np.int8).astype(each.dtype) for each in inputs_for(kernel)]
    assert np.array_equal(kernel(*inputs), plait.interpret(module)(*inputs))
    assert f"m16n8k{depth}" in kernel.source("ptx") and assemble(kernel.source("ptx"))


def test_a_faulty_declaration_is_refused():
    assert "has that name" in refusal(declared, MMA, 16, "f16", "f32", "f32.f16.f16.f32")
    layouts = dict.fromkeys("abc", lambda lane, n: (0, 0))
    message = refusal(plait.declare_intrinsic, "x", product(16, 8, 16), layouts=layouts, ptx="")
    assert "cannot declare x: the layout of c must hold each element once" in message


def test_as_product_keeps_the_bits_unless_it_reorders_the_terms():
    source, name = convolution(2, 3, 4, 5, 6, stride=2), "conv_2d_nchw_fchw0"
    s = plait.Schedule(source)
    n, f, y, x, *terms = s.loops(name)
    assert 'numerics="relaxed"' in refusal(s.as_product, name, [f], [n, y, x], terms[::-1])
    assert "must not move along the rows" in refusal(s.as_product, name, [f, n], [y], terms)
    assert "each of the reduction loops" in refusal(s.as_product, name, [f], [y], terms[1:])
    made, left, right = s.as_product(name, [f], [n, y, x], terms)
    kernel = plait.compile(s, auto=False)
    assert [kernel.report.buffers[each] for each in (made, left, right)] == [
        (4, 18),
        (4, 27),
        (18, 27),
    ]
    inputs = inputs_for(kernel)
    assert np.array_equal(kernel(*inputs), plait.compile(source)(*inputs))


@pytest.mark.parametrize("stage", ["batch_matmul1", "generic9"])
def test_an_online_softmax_runs_on_a_cpu_too(stage):
    source = exported("attention", b=2, m=13, n=29, d=8)
    assert 'numerics="relaxed"' in refusal(plait.Schedule(source).online_softmax, stage, 4, 8)
    s = plait.Schedule(source, numerics="relaxed")
    assert "exponential over a sum" in refusal(s.online_softmax, "batch_matmul0", 4, 8)
    s.online_softmax(stage, 4, 8)
    kernel = plait.compile(s)
    assert (2, 13, 29) not in kernel.report.buffers.values()
    assert "batch_matmul1" in kernel.report.reordered
    assert_close(kernel, source)


def test_a_quotient_of_other_exponentials_is_no_softmax():
    source = exported("attention", b=2, m=13, n=29, d=8).replace("ins(%14 :", "ins(%13 :")
    s = plait.Schedule(source, numerics="relaxed")
    assert "lacks a sum of its exponentials" in refusal(s.online_softmax, "batch_matmul1", 4, 8)


@pytest.mark.parametrize("level", ["lower-to-loops", "lower-to-scf{target=cuda:sm_90a}"])
def test_each_level_parses_back(level, tmp_path, capsys):
    source = exported("attention", b=2, m=70, n=150, d=16)
    kernel = plait.compile(source, target="cuda:sm_90a", numerics="relaxed")
    (first := tmp_path / "first.mlir").write_text(
        source.replace("  return", f"{kernel.schedule}return")
    )
    plait_opt([str(first), "-p", level, "-o", str(second := tmp_path / "second.mlir")])
    plait_opt([str(second), "-p", "lower-to-ptx{target=cuda:sm_90a}"])
    ptx = capsys.readouterr().out
    assert ptx.count("wgmma.mma_async") == kernel.source("ptx").count("wgmma.mma_async")
    assert "cp.async.bulk.tensor" in ptx and assemble(ptx)


def test_explain_shows_the_tiles_and_counts_their_traffic():
    told = text(explain(product(64, 64, 256), target="cuda:sm_80", numerics="relaxed"))
    assert "shared memory, swizzled" in told and "each lane's registers" in told
    assert re.search(
        r"c_left_shared in shared memory, ldmatrix: \d+ requests, 0 bank conflicts", told
    )
    assert re.search(r"a in global memory, cp.async.cg: \d+ requests, 0 uncoalesced", told)
