"""What hand-written kernels compute: on the simulator, against the interpreter and NumPy."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from gpu.written import agreed, launch, main, mapped, mapping, scattered, simulated
from numpy.testing import assert_array_equal

SAMPLES = Path(__file__).parent / "cases"
DTYPES = {
    **{"i1": bool, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64},
    **{"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64},
    "index": np.int64,
}


def sample(name, *arguments):
    return agreed((SAMPLES / f"{name}.mlir").read_text(), *arguments)[-1]


def test_the_samples_on_ragged_shapes():
    a, b = scattered(19, 33, dtype="f"), scattered(33, 17, dtype="f")
    assert_array_equal(sample("saxpy", 2.0, a.ravel(), a.ravel()), 3 * a.ravel())
    assert_array_equal(sample("block_reduce", a, np.zeros(19, "f")), a.sum(axis=1))
    a, b = scattered(37, 53, dtype="f"), scattered(53, 61, dtype="f")
    assert_array_equal(sample("tiled_matmul", a, b, np.zeros((37, 61), "f")), a @ b)


def test_every_id_and_size():
    axial = "thread_id block_id global_id block_dim grid_dim"
    axial += " cluster_id cluster_dim cluster_block_id cluster_dim_blocks"
    ops = [f"{name} {axis}" for name in axial.split() for axis in "xyz"]
    ops += ["lane_id", "subgroup_id : index", "num_subgroups : index", "subgroup_size : index"]
    stores = " ".join(
        f"%v{n} = gpu.{op} memref.store %v{n}, %out[%c{n}, %bz, %by, %bx, %tz, %ty, %tx] : TYPE"
        for n, op in enumerate(ops)
    )
    text = main("(%out: TYPE)", launch(stores, grid=(2, 3, 4), block=(5, 4, 2)))
    shape = len(ops), 4, 3, 2, 2, 4, 5
    type_ = f"memref<{'x'.join(map(str, shape))}xindex>"
    [out] = agreed(text.replace("TYPE", type_), np.zeros(shape, np.int64))
    assert_array_equal(out[:6], np.indices(shape[1:])[::-1])


@pytest.mark.parametrize(
    "op",
    [
        "shuffle xor %x, %i3, %i32",
        "shuffle up %x, %i2, %i32",
        "shuffle down %x, %i4, %i32",
        "shuffle idx %x, %i16, %i32",
        "shuffle down %x, %i4, %i16",
        "rotate %x, 3, 8",
    ],
)
def test_an_exchange_in_a_ragged_block(op):
    body = f"""%v, %ok = gpu.{op} : i32 %n = arith.subi %i0, %x : i32
        %y = arith.select %ok, %v, %n : i32"""
    y = mapped(body, np.arange(1, 44, dtype=np.int32))
    assert y.min() < 0 < y.max()


def test_broadcasts():
    body = """%a = gpu.subgroup_broadcast %x, specific_lane %i3 : i32
        %b = gpu.subgroup_broadcast %t, first_active_lane : index
        %c = arith.index_cast %b : index to i32
        %y = arith.addi %a, %c : i32"""
    x, first = scattered(40), np.arange(40) // 32 * 32
    assert_array_equal(mapped(body, x), x[first + 3] + first)


@pytest.mark.parametrize(
    "kind, element, block, reduce",
    [
        ("maxsi", "i32", (11,), np.max),
        ("maximumf", "f16", (33,), np.max),
        ("minnumf", "bf16", (7, 3, 5), np.min),
        ("add", "f64", (1024,), np.sum),
        ("mul", "i64", (1,), np.prod),
        ("xor", "i8", (100,), np.bitwise_xor.reduce),
        ("and", "i1", (70,), np.all),
    ],
)
def test_all_reduce_counts_no_absent_thread(kind, element, block, reduce):
    x = (-1 - abs(scattered(2, np.prod(block)))).astype(DTYPES[element])
    body = f"%y = gpu.all_reduce {kind} %x uniform {{}} : ({element}) -> {element}"
    y = mapped(body, x.ravel(), element, block, grid=2)
    assert_array_equal(y, reduce(x, axis=1).repeat(x.shape[1]))


def test_all_reduce_with_a_body_in_a_loop_in_a_block_of_any_size():
    body = """%n = memref.dim %x, %c1 : memref<5x?xf32>""" + launch(
        """scf.for %row = %c0 to %c5 step %c1 {
          %v = memref.load %x[%row, %tx] : memref<5x?xf32>
          %sum = gpu.all_reduce %v { ^bb0(%a: f32, %b: f32):
            %s = arith.addf %a, %b : f32 gpu.yield %s : f32 } : (f32) -> f32
          memref.store %sum, %x[%row, %tx] : memref<5x?xf32>
        }""",
        block="%n",
    )
    for size in (3, 257):
        x = np.random.default_rng(size).random((5, size), np.float32)
        [y] = agreed(main("(%x: memref<5x?xf32>)", body), x)
        np.testing.assert_allclose(y, x.sum(axis=1, keepdims=True) + 0 * x, 1e-5)


@pytest.mark.parametrize(
    "cluster, bits", [("", 31), ("cluster(size = 8)", 7), ("cluster(size = 4, stride = 2)", 6)]
)
def test_subgroup_reduce(cluster, bits):
    x, t = scattered(45), np.arange(45)
    y = mapped(f"%y = gpu.subgroup_reduce add %x {cluster} : (i32) -> i32", x)
    assert y.tolist() == [x[t & ~bits == n & ~bits].sum() for n in t]


def test_each_kind_of_a_kernels_own_memory():
    header = """dynamic_shared_memory_size %i64
        workgroup(%tile: shared<2x4xi32>) private(%own: private<2xi32>)"""
    body = """%opposite = arith.subi %c7, %tx : index
        %row, %column = affine.delinearize_index %tx into (2, 4) : index, index
        linalg.fill ins(%x : i32) outs(%own : private<2xi32>)
        %a = memref.load %own[%row] : private<2xi32>
        %slot = memref.alloca() : memref<i32>
        memref.store %a, %slot[] : memref<i32>
        %b = memref.load %slot[] : memref<i32>
        memref.store %b, %tile[%row, %column] : shared<2x4xi32>
        gpu.barrier
        %flat = memref.collapse_shape %tile [[0, 1]] : shared<2x4xi32> into shared<8xi32>
        %c = memref.load %flat[%opposite] : shared<8xi32>
        %bytes = gpu.dynamic_shared_memory : shared<?xi8>
        %words = memref.view %bytes[%c32][] : shared<?xi8> to shared<8xi32>
        memref.store %c, %words[%tx] : shared<8xi32>
        gpu.barrier
        %d = memref.load %words[%row] : shared<8xi32>
        %global = memref.get_global @scratch : memref<8xi32, 3>
        %local = memref.alloc() : shared<8xi32>
        memref.store %d, %global[%tx] : memref<8xi32, 3>
        memref.store %x, %local[%tx] : shared<8xi32>
        gpu.barrier
        %e = memref.load %global[%opposite] : memref<8xi32, 3>
        %f = memref.load %local[%opposite] : shared<8xi32>
        %y = arith.subi %e, %f : i32"""
    beside = 'memref.global "private" @scratch : memref<8xi32, 3>'
    x = scattered(3, 8)
    y = mapped(body, x.ravel(), block=8, grid=3, header=header, beside=beside)
    assert_array_equal(y.reshape(3, 8), x[:, [6, 7]].repeat(4, axis=1) - x[:, ::-1])


def test_dynamic_shared_memory_of_a_size_that_the_call_decides():
    body = """%n = memref.dim %x, %c0 : memref<?xf32>
        %words = arith.index_cast %n : index to i32 %size = arith.muli %words, %i4 : i32"""
    kernel = """%bytes = gpu.dynamic_shared_memory : shared<?xi8>
        %all = memref.view %bytes[%c0][%sx] : shared<?xi8> to shared<?xf32>
        %v = memref.load %x[%tx] : memref<?xf32>
        memref.store %v, %all[%tx] : shared<?xf32>
        gpu.barrier
        %w = affine.load %all[symbol(%n) - 1 - %tx] : shared<?xf32>
        memref.store %w, %x[%tx] : memref<?xf32>"""
    body += launch(kernel, block="%n", header="dynamic_shared_memory_size %size")
    x = scattered(77, dtype="f")
    assert_array_equal(agreed(main("(%x: memref<?xf32>)", body), x)[0], x[::-1])


@pytest.mark.parametrize(
    "kind, element, reduce",
    [
        ("addi", "i32", np.add),
        ("addi", "index", np.add),
        ("addf", "f32", np.add),
        ("maximumf", "f16", np.maximum),
        ("mins", "i8", np.minimum),
        ("muli", "i64", np.multiply),
        ("ori", "i1", np.logical_or),
    ],
)
def test_a_histogram_by_way_of_workgroup_memory(kind, element, reduce):
    kernel = """%v = memref.load %x[%bx, %tx] : memref<3x40xE>
        %bin = arith.remui %tx, %c8 : index
        %first = arith.cmpi ult, %tx, %c8 : index
        scf.if %first { memref.store %v, %bins[%tx] : shared<8xE> }
        gpu.barrier
        scf.if %first {} else {
          %a = memref.atomic_rmw KIND %v, %bins[%bin] : (E, shared<8xE>) -> E
        }
        gpu.barrier
        scf.if %first {
          %part = memref.load %bins[%tx] : shared<8xE>
          %a = memref.atomic_rmw KIND %part, %y[%tx] : (E, memref<8xE>) -> E
        }"""
    body = launch(kernel, 3, 40, "workgroup(%bins: shared<8xE>)")
    text = main("(%x: memref<3x40xE>, %y: memref<8xE>)", body)
    x, y = scattered(3, 40, dtype=DTYPES[element]), np.ones(8, DTYPES[element])
    _, total = agreed(text.replace("KIND", kind).replace("E", element), x, y)
    assert_array_equal(total, reduce(y, reduce.reduce(x.reshape(-1, 8))))


def test_an_atomic_with_a_body():
    kernel = """%v = memref.load %x[%bx, %tx] : memref<4x50xi32>
        %old = memref.generic_atomic_rmw %y[%c0] : memref<1xi32> { ^bb0(%held: i32):
          %size = math.absi %v : i32 %most = arith.maxsi %held, %size : i32
          memref.atomic_yield %most : i32 }"""
    text = main("(%x: memref<4x50xi32>, %y: memref<1xi32>)", launch(kernel, 4, 50))
    x = scattered(4, 50)
    assert agreed(text, x, np.int32([0]))[1] == abs(x).max()


CONTROL = {
    "narrow loop": """%y = scf.for %k = %i0 to %x step %i3 iter_args(%a = %i0) -> i32 : i32 {
        %s = arith.addi %a, %k : i32 scf.yield %s : i32 }""",
    "while": """%rest, %y = scf.while (%a = %x, %n = %i0) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %a, %i0 : i32 scf.condition(%more) %a, %n : i32, i32
        } do { ^bb0(%a: i32, %n: i32):
          %h = arith.shrui %a, %i1 : i32 %m = arith.addi %n, %i1 : i32
          scf.yield %h, %m : i32, i32 }""",
    "switch": """%y = scf.index_switch %t -> i32 case 1 { scf.yield %i16 : i32 }
        case 3 { scf.yield %i4 : i32 } default { scf.yield %x : i32 }""",
    "parallel": """%y = scf.parallel (%k) = (%c0) to (%t) step (%c2) init (%x) -> i32 {
        %v = memref.load %in[%k] : memref<?xi32>
        scf.reduce(%v : i32) { ^bb0(%a: i32, %b: i32):
          %s = arith.addi %a, %b : i32 scf.reduce.return %s : i32 } }""",
    "affine": """%y = affine.for %k = max affine_map<(t) -> (0, t - 5)>(%tx)
            to min affine_map<(t) -> (40, t + 3)>(%tx) iter_args(%a = %i0) -> i32 {
          %v = affine.load %in[(%k - 7) mod 40] : memref<?xi32>
          %w = affine.if affine_set<(k) : (k floordiv 3 - 2 >= 0)>(%k) -> i32 {
            affine.yield %v : i32 } else { affine.yield %x : i32 }
          %s = arith.addi %a, %w : i32 affine.yield %s : i32 }""",
    "affine parallel": """%y = affine.parallel (%j, %k) = (0, 1) to (3, 9) step (1, 2)
            reduce ("maxs") -> i32 {
          %v = affine.load %in[(%tx + %j + %k) floordiv 2] : memref<?xi32>
          affine.yield %v : i32 }""",
    "swapped buffers": """%p = memref.alloca() : memref<2xi32> %q = memref.alloca() : memref<2xi32>
        linalg.fill ins(%x : i32) outs(%p : memref<2xi32>)
        memref.copy %p, %q : memref<2xi32> to memref<2xi32>
        %r:2 = scf.for %k = %c0 to %t step %c1 iter_args(%a = %p, %b = %q)
            -> (memref<2xi32>, memref<2xi32>) {
          %v = memref.load %a[%c1] : memref<2xi32> %w = arith.addi %v, %i3 : i32
          memref.store %w, %b[%c1] : memref<2xi32>
          scf.yield %b, %a : memref<2xi32>, memref<2xi32> }
        %y = memref.load %r#0[%c1] : memref<2xi32>""",
    "vectors": """%left = arith.subi %sx, %t : index
        %mask = vector.create_mask %left : vector<4xi1>
        %ones = vector.broadcast %i1 : i32 to vector<4xi32>
        %row = vector.maskedload %in[%t], %mask, %ones
          : memref<?xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
        %other, %valid = gpu.shuffle xor %row, %i1, %i32 : vector<4xi32>
        %pair = gpu.subgroup_reduce add %other cluster(size = 4) : (vector<4xi32>) -> vector<4xi32>
        %scratch = memref.alloca() : memref<2x4xi32>
        vector.store %pair, %scratch[%c1, %c0] : memref<2x4xi32>, vector<4xi32>
        %back = vector.load %scratch[%c1, %c0] : memref<2x4xi32>, vector<4xi32>
        %y = vector.reduction <add>, %back : vector<4xi32> into i32""",
}


@pytest.mark.parametrize("body", CONTROL.values(), ids=CONTROL)
def test_control_that_differs_between_threads(body):
    assert len(set(mapped(body, scattered(40)))) > 3


def test_views_on_the_host_and_in_a_kernel():
    odd, row = (
        "memref<?x4xf32, strided<[12, 2], offset: 1>>",
        "memref<4xf32, strided<[2], offset: ?>>",
    )
    turned = "memref<4x?xf32, strided<[1, 4]>>"
    kernel = f"""%row = memref.subview %odd[%bx, 0] [1, 4] [1, 1] : {odd} to {row}
        %v = memref.load %row[%tx] : {row}
        memref.store %v, %turned[%tx, %bx] : {turned}"""
    body = f"""%n = memref.dim %x, %c0 : memref<?x12xf32>
        %odd = memref.subview %x[0, 1] [%n, 4] [1, 2] : memref<?x12xf32> to {odd}
        %y = memref.alloc(%n) : memref<?x4xf32>
        %turned = memref.transpose %y (i, j) -> (j, i) : memref<?x4xf32> to {turned}
        {launch(kernel, "%n", 4)}
        return %y : memref<?x4xf32>"""
    x = scattered(5, 12, dtype="f")
    _, y = agreed(main("(%x: memref<?x12xf32>) -> memref<?x4xf32>", body), x)
    assert_array_equal(y, x[:, 1:9:2])


DEVICE = """
  func.func private @total(%x: f32) -> f32 { return %x : f32 }
  func.func private @run(%x: memref<?xf32>, %y: memref<f32>, %n: index) {
    %one = arith.constant 1 : index
    gpu.launch_func @device::@add blocks in (%one, %one, %one) threads in (%n, %one, %one)
      args(%x : memref<?xf32>, %y : memref<f32>)
    return
  }
  gpu.module @device {
    memref.global constant @scale : memref<f32> = dense<2.0>
    func.func private @scaled(%x: f32) -> f32 {
      %scale = memref.get_global @scale : memref<f32>
      %factor = memref.load %scale[] : memref<f32>
      %y = arith.mulf %x, %factor : f32
      return %y : f32
    }
    func.func @total(%x: f32) -> f32 {
      %y = func.call @scaled(%x) : (f32) -> f32
      %sum = gpu.all_reduce add %y {} : (f32) -> f32
      return %sum : f32
    }
    gpu.func @add(%x: memref<?xf32>, %y: memref<f32>) kernel {
      %t = gpu.thread_id x
      %own = memref.load %x[%t] : memref<?xf32>
      %sum = func.call @total(%own) : (f32) -> f32
      %old = memref.atomic_rmw addf %sum, %y[] : (f32, memref<f32>) -> f32
      gpu.return
    }
  }
  gpu.module @unused { gpu.func @add() kernel { gpu.return } }"""


def test_calls_copies_and_tokens():
    body = """%n = memref.dim %host, %c0 : memref<?xf32>
        %begun = gpu.wait async
        %x, %made = gpu.alloc async [%begun] (%n) : memref<?xf32>
        %y = gpu.alloc () : memref<f32>
        %copied = gpu.memcpy async [%made] %x, %host : memref<?xf32>, memref<?xf32>
        %filled = scf.for %k = %c0 to %c2 step %c1 iter_args(%last = %copied) -> !gpu.async.token {
          %next = gpu.memset async [%last] %y, %start : memref<f32>, f32
          scf.yield %next : !gpu.async.token
        }
        gpu.wait [%filled]
        func.call @run(%x, %y, %n) : (memref<?xf32>, memref<f32>, index) -> ()
        %done = gpu.launch_func async [%begun] @device::@add blocks in (%c1, %c1, %c1)
          threads in (%c2, %c1, %c1) args(%x : memref<?xf32>, %y : memref<f32>)
        %freed = gpu.dealloc async [%done] %x : memref<?xf32>
        gpu.wait [%freed]
        %back = memref.alloca() : memref<f32>
        gpu.memcpy %back, %y : memref<f32>, memref<f32>
        %sum = memref.load %back[] : memref<f32>
        %same = func.call @total(%sum) : (f32) -> f32
        return %same : f32"""
    text = main("(%host: memref<?xf32>, %start: f32) -> f32", body, DEVICE)
    assert agreed(text, np.float32([1, 2, 3, 4]), 0.5)[-1] == 0.5 + 4 * 20 + 2 * 6


def test_a_launchs_body_calls_a_function_of_the_hosts():
    beside = """func.func private @cube(%x: f32) -> f32 {
        %a = arith.mulf %x, %x : f32 %b = arith.mulf %a, %x : f32 return %b : f32 }"""
    body = (
        "%a = func.call @cube(%x) : (f32) -> f32 %b = math.tanh %a : f32 %y = math.floor %b : f32"
    )
    y = mapped(body, np.float32([-2, -0.5, 0.5]), "f32", beside=beside)
    assert y.tolist() == [-1, -1, 0]


def test_the_host_loops_until_a_kernel_says_stop():
    kernel = """%v = memref.load %x[%tx] : memref<9xi32> %h = arith.shrui %v, %i1 : i32
        memref.store %h, %x[%tx] : memref<9xi32>
        %old = memref.atomic_rmw ori %h, %left[] : (i32, memref<i32>) -> i32"""
    body = f"""%left = memref.alloc() : memref<i32>
        %any = memref.cast %left : memref<i32> to memref<*xi32>
        gpu.host_register %any : memref<*xi32>
        %trips = scf.while (%n = %c1) : (index) -> index {{
          memref.store %i0, %left[] : memref<i32>
          {launch(kernel, block=9)}
          %bits = memref.load %left[] : memref<i32> %more = arith.cmpi ne, %bits, %i0 : i32
          scf.condition(%more) %n : index
        }} do {{ ^bb0(%n: index): %m = arith.addi %n, %c1 : index scf.yield %m : index }}
        return %trips : index"""
    x, trips = agreed(main("(%x: memref<9xi32>) -> index", body), np.arange(9, dtype=np.int32) * 9)
    assert (x.any(), trips) == (False, 7)


def test_a_host_loop_swaps_the_buffers_of_a_stencil():
    kernel = """%l = affine.load %a[%tx] : memref<34xf32>
        %r = affine.load %a[%tx + 2] : memref<34xf32>
        %s = arith.addf %l, %r : f32 affine.store %s, %b[%tx + 1] : memref<34xf32>"""
    body = f"""%other = gpu.alloc () : memref<34xf32>
        memref.copy %x, %other : memref<34xf32> to memref<34xf32>
        %last:2 = scf.for %k = %c0 to %steps step %c1 iter_args(%a = %x, %b = %other)
            -> (memref<34xf32>, memref<34xf32>) {{
          {launch(kernel, block=32)}
          scf.yield %b, %a : memref<34xf32>, memref<34xf32>
        }}
        return %last#0 : memref<34xf32>"""
    x = scattered(34, dtype="f")
    text = main("(%x: memref<34xf32>, %steps: index) -> memref<34xf32>", body)
    result = agreed(text, x, 3)[-1]
    for _ in range(3):
        x[1:-1] = x[:-2] + x[2:]
    assert_array_equal(result, x)


def test_scalars_of_every_type_reach_a_kernel():
    signature = ", ".join(f"%v{e}: {e}, %m{e}: memref<1x{e}>" for e in DTYPES)
    stores = " ".join(f"memref.store %v{e}, %m{e}[%c0] : memref<1x{e}>" for e in DTYPES)
    given = [each for d in DTYPES.values() for each in (np.array(-3).astype(d), np.zeros(1, d))]
    after = agreed(main(f"({signature})", launch(stores)), *given)
    assert [each[0] for each in after[1::2]] == given[::2]


def test_a_mutable_global_lasts_from_call_to_call():
    body = """%count = memref.get_global @count : memref<i32>
        %y = memref.atomic_rmw addi %x, %count[] : (i32, memref<i32>) -> i32"""
    kernel = simulated(mapping(body, beside="memref.global @count : memref<i32> = dense<5>"))
    seen = np.zeros(3, np.int32)
    for call in range(3):
        kernel(np.int32([2]), seen[call:])
    assert seen.tolist() == [5, 7, 9]


def test_printf(capsys):
    body = launch('gpu.printf "%ld: %.1f\\n", %tx, %x : index, f32', block=2)
    simulated(main("(%x: f32)", body))(1.5)
    assert capsys.readouterr().out == "0: 1.5\n1: 1.5\n"


def test_the_report_and_an_empty_grid():
    kernel = simulated((SAMPLES / "block_reduce.mlir").read_text())
    assert (kernel.report.launches, kernel.written) == (1, (1,))
    assert kernel.report.grids == [((None, 1, 1), (128, 1, 1))]
    assert kernel(np.zeros((0, 5), "f"), np.zeros(0, "f")) is None
