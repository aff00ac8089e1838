"""GPU programs in the interpreter, against NumPy."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait.interpreter import interpret
from plait.parser import parse
from plait.support.errors import CallError, VerifyError

pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = Path(__file__).parents[1] / "gpu/cases"
SHARED = "#gpu.address_space<workgroup>"


def run(body, values, block=None, grid=(1, 1, 1), header=""):
    """What each thread makes `%y`, from `%x`, its element of `%in`. `%t` numbers the threads."""
    values = np.asarray(values, np.int32)
    sizes = (*grid, *(block or (values.size, 1, 1)))
    numbers = sorted({*sizes, *range(5), 16, 32})
    constants = "".join(
        f"%c{n} = arith.constant {n} : index %i{n} = arith.constant {n} : i32 " for n in numbers
    )
    gx, gy, gz, sx, sy, sz = (f"%c{n}" for n in sizes)
    text = f"""func.func @main(%in: memref<?xi32>, %out: memref<?xi32>) {{ {constants}
      gpu.launch blocks(%bx, %by, %bz) in (%gx = {gx}, %gy = {gy}, %gz = {gz})
          threads(%tx, %ty, %tz) in (%sx = {sx}, %sy = {sy}, %sz = {sz}) {header} {{
        %t = affine.linearize_index [%bz, %by, %bx, %tz, %ty, %tx]
          by (%gz, %gy, %gx, %sz, %sy, %sx) : index
        %x = memref.load %in[%t] : memref<?xi32>
        {body}
        memref.store %y, %out[%t] : memref<?xi32>
        gpu.terminator
      }}
      return
    }}"""
    out = np.zeros_like(values)
    interpret(parse(text, "kernel.mlir"))(values, out)
    return out


def scattered(count):
    return np.random.default_rng(count).integers(-99, 100, count)


def test_saxpy():
    x, y = np.arange(300, dtype=np.float32), np.ones(300, np.float32)
    saxpy = interpret(parse((SAMPLES / "saxpy.mlir").read_text()))
    saxpy(2.0, x, y)
    assert_array_equal(y, 2 * x + 1)
    assert saxpy(2.0, x[:0], y[:0]) is None
    with pytest.raises(CallError, match="index 299 is out of range"):
        saxpy(2.0, x, y[:299])


def test_block_reduce():
    x, sums = np.float32(scattered(5 * 257)).reshape(5, 257), np.zeros(5, np.float32)
    interpret(parse((SAMPLES / "block_reduce.mlir").read_text()))(x, sums)
    assert_array_equal(sums, x.sum(axis=1))


def test_tiled_matmul():
    a, b = np.float32(scattered(37 * 53)), np.float32(scattered(53 * 61))
    a, b, c = a.reshape(37, 53), b.reshape(53, 61), np.zeros((37, 61), np.float32)
    interpret(parse((SAMPLES / "tiled_matmul.mlir").read_text()))(a, b, c)
    assert_allclose(c, a @ b)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("thread_id y", lambda t: t // 6 % 4),
        ("thread_id z", lambda t: t // 24 % 2),
        ("block_id y", lambda t: t // 96),
        ("global_id x", lambda t: t // 48 % 2 * 6 + t % 6),
        ("block_dim y", lambda t: 4),
        ("grid_dim y", lambda t: 3),
        ("cluster_id x", lambda t: t // 48 % 2),
        ("cluster_dim_blocks x", lambda t: 1),
        ("lane_id", lambda t: t % 48 % 32),
        ("subgroup_id : index", lambda t: t % 48 // 32),
        ("num_subgroups : index", lambda t: 2),
        ("subgroup_size : index", lambda t: 32),
    ],
)
def test_ids(op, expected):
    t, body = np.arange(288), f"%id = gpu.{op} %y = arith.index_cast %id : index to i32"
    assert_array_equal(run(body, t, block=(6, 4, 2), grid=(2, 3, 1)), expected(t))


@pytest.mark.parametrize(
    ("op", "source", "width"),
    [
        ("shuffle xor %x, %i3, %i32", lambda lane: lane ^ 3, 32),
        ("shuffle up %x, %i2, %i32", lambda lane: lane - 2, 32),
        ("shuffle down %x, %i4, %i16", lambda lane: lane + 4, 16),
        ("shuffle idx %x, %i16, %i32", lambda lane: 16 + 0 * lane, 32),
        ("rotate %x, 3, 8", lambda lane: (lane + 3) % 8, 8),
    ],
)
def test_exchanges_are_valid_only_within_the_width_and_the_block(op, source, width):
    t = np.arange(43)
    lane = source(t % 32)
    valid = (lane >= 0) & (lane < width) & (t % 32 < width) & (t - t % 32 + lane < t.size)
    body = f"%v, %ok = gpu.{op} : i32 %n = arith.subi %i0, %v : i32"
    got = run(f"{body} %y = arith.select %ok, %v, %n : i32", t + 1)
    assert_array_equal(got, np.where(valid, t - t % 32 + lane + 1, -t - 1))


def where_positive(op):
    return f"""%positive = arith.cmpi sgt, %x, %i0 : i32
        %y = scf.if %positive -> i32 {{ {op} scf.yield %v : i32 }} else {{ scf.yield %x : i32 }}"""


def test_broadcasts():
    t = np.arange(64)
    first = where_positive("%v = gpu.subgroup_broadcast %x, first_active_lane : i32")
    assert run(first, t - 5).tolist() == [*range(-5, 1), *[1] * 26, *[27] * 32]
    chosen = run("%y = gpu.subgroup_broadcast %x, specific_lane %i3 : i32", t)
    assert_array_equal(chosen, t // 32 * 32 + 3)


@pytest.mark.parametrize("count", [1, 11, 100])
def test_all_reduce_counts_no_absent_thread(count):
    x = -1 - abs(scattered(count))
    assert_array_equal(run("%y = gpu.all_reduce maxsi %x {} : (i32) -> i32", x), x.max())
    region = "^bb0(%a: i32, %b: i32): %s = arith.addi %a, %b : i32 gpu.yield %s : i32"
    assert_array_equal(run(f"%y = gpu.all_reduce %x {{ {region} }} : (i32) -> i32", x), x.sum())


def test_subgroup_reduce_takes_the_active_lanes_of_each_cluster():
    x, t = scattered(45), np.arange(45)
    op = "%v = gpu.subgroup_reduce add %x cluster(size = 4, stride = 2) : (i32) -> i32"
    sums = [x[(t & ~6 == n & ~6) & (x > 0)].sum() for n in t]
    assert_array_equal(run(where_positive(op), x), np.where(x > 0, sums, x))


def test_loops_and_switches_that_differ_between_threads():
    x = abs(scattered(40)) + 1
    loop = """%y = scf.for %k = %i0 to %x step %i3 iter_args(%a = %i0) -> i32 : i32 {
        %s = arith.addi %a, %k : i32 scf.yield %s : i32 }"""
    assert run(loop, x).tolist() == [sum(range(0, n, 3)) for n in x]
    triangle = """%y = affine.for %k = 2 to %tx iter_args(%a = %i0) -> i32 {
        %s = arith.addi %a, %x : i32 affine.yield %s : i32 }"""
    assert_array_equal(run(triangle, x), x * np.maximum(np.arange(40) - 2, 0))
    halving = """%rest, %y = scf.while (%a = %x, %n = %i0) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %a, %i0 : i32 scf.condition(%more) %a, %n : i32, i32
        } do { ^bb0(%a: i32, %n: i32):
          %h = arith.shrui %a, %i1 : i32 %m = arith.addi %n, %i1 : i32 scf.yield %h, %m : i32, i32
        }"""
    assert run(halving, x).tolist() == [int(n).bit_length() for n in x]
    switch = """%y = scf.index_switch %t -> i32
        case 1 { scf.yield %i16 : i32 } case 3 { scf.yield %i4 : i32 }
        default { scf.yield %x : i32 }"""
    assert run(switch, [7, 7, 8, 8, 9]).tolist() == [7, 16, 8, 4, 9]


def test_a_loop_stops_before_its_counter_overflows():
    body = """%most = arith.constant 9223372036854775807 : index
        %start = arith.subi %most, %t : index
        %y = scf.for %k = %start to %most step %c4 iter_args(%a = %i0) -> i32 {
          %s = arith.addi %a, %i1 : i32 scf.yield %s : i32 }"""
    assert run(body, [0] * 6).tolist() == [0, 1, 1, 1, 1, 2]


def test_private_memory_is_each_threads_and_workgroup_memory_each_blocks():
    header = f"workgroup(%all: memref<i32, {SHARED}>) private(%own: memref<2xi32, 5>)"
    body = f"""linalg.fill ins(%x : i32) outs(%own : memref<2xi32, 5>)
        %slot = memref.alloca() : memref<i32>
        %mine = memref.load %own[%c1] : memref<2xi32, 5>
        memref.store %mine, %slot[] : memref<i32>
        %again = memref.load %slot[] : memref<i32>
        %old = memref.atomic_rmw addi %again, %all[] : (i32, memref<i32, {SHARED}>) -> i32
        gpu.barrier
        %y = memref.load %all[] : memref<i32, {SHARED}>"""
    x = scattered(12)
    got = run(body, x, block=(4, 1, 1), grid=(3, 1, 1), header=header)
    assert_array_equal(got, x.reshape(3, 4).sum(axis=1).repeat(4))


def test_dynamic_shared_memory_and_a_view_for_each_thread():
    body = f"""%bytes = gpu.dynamic_shared_memory : memref<?xi8, {SHARED}>
        %at = arith.muli %t, %c4 : index
        %own = memref.view %bytes[%at][] : memref<?xi8, {SHARED}> to memref<i32, {SHARED}>
        %all = memref.view %bytes[%c0][] : memref<?xi8, {SHARED}> to memref<4xi32, {SHARED}>
        memref.store %x, %own[] : memref<i32, {SHARED}>
        gpu.barrier
        %opposite = arith.subi %c3, %t : index
        %y = memref.load %all[%opposite] : memref<4xi32, {SHARED}>"""
    assert run(body, [5, 6, 7, 8], header="dynamic_shared_memory_size %i16").tolist() == [
        8,
        7,
        6,
        5,
    ]
    with pytest.raises(CallError, match="covers bytes 4 to 8 of 4"):
        run(body, [5, 6, 7, 8], header="dynamic_shared_memory_size %i4")


def test_vectors():
    v, mask = "vector<4xi32>", "vector<4xi1>"
    body = f"""%left = arith.subi %sx, %t : index
        %mask = vector.create_mask %left : {mask}
        %ones = vector.broadcast %i1 : i32 to {v}
        %row = vector.maskedload %in[%t], %mask, %ones : memref<?xi32>, {mask}, {v} into {v}
        %turned = vector.shuffle %row, %ones [3, 2, 1, 4] : {v}, {v}
        %filled = vector.insert %x, %turned[3] : i32 into {v}
        %squares = arith.muli %filled, %filled : {v}
        %other, %valid = gpu.shuffle xor %squares, %i1, %i32 : {v}
        %pair = gpu.subgroup_reduce add %other cluster(size = 2) : ({v}) -> {v}
        %scratch = memref.alloca() : memref<2x4xi32>
        vector.store %pair, %scratch[%c1, %c0] : memref<2x4xi32>, {v}
        %back = vector.load %scratch[%c1, %c0] : memref<2x4xi32>, {v}
        %lanes = vector.step : vector<4xindex>
        %all = arith.constant dense<true> : {mask}
        %same = vector.gather %scratch[%c1, %c0] [%lanes], %all, %ones
          : memref<2x4xi32>, vector<4xindex>, {mask}, {v} into {v}
        %first = vector.extract %same[%c0] : i32 from {v}
        %y = vector.reduction <add>, %back, %first : {v} into i32"""
    x = scattered(6)
    windows = np.lib.stride_tricks.sliding_window_view(np.append(x, [1, 1, 1]) ** 2, 4)
    each = windows.sum(axis=1) + windows[:, 3]
    assert_array_equal(run(body, x), each.reshape(3, 2).sum(axis=1).repeat(2))
    with pytest.raises(CallError, match="index 6 is out of range"):
        run(f"%v = vector.load %in[%t] : memref<?xi32>, {v} %y = arith.addi %x, %x : i32", x)


def test_a_vector_bitcast_puts_the_first_lane_lowest():
    body = """%whole = vector.broadcast %x : i32 to vector<1xi32>
        %bytes = vector.bitcast %whole : vector<1xi32> to vector<4xi8>
        %second = vector.extract %bytes[1] : i8 from vector<4xi8>
        %y = arith.extui %second : i8 to i32"""
    assert_array_equal(run(body, np.array([0x01020304, -256], np.int32)), [3, 255])


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("gpu.barrier %v = arith.addi %x, %x : i32", "thread 1 reaches it and thread 0 does not"),
        ("%v = gpu.all_reduce add %x {} : (i32) -> i32", "thread 1 reaches it"),
        ("%v, %ok = gpu.shuffle xor %x, %i1, %i32 : i32", "thread 1 reads from thread 0"),
    ],
)
def test_divergence_is_an_error(op, message):
    with pytest.raises(CallError, match=rf"kernel.mlir:8:.*divergent.*{message}"):
        run(where_positive(op), [0, 1, 1, 1])


def test_printf(capsys):
    run('gpu.printf "%ld:%3d\\n", %t, %x : index, i32 %y = arith.addi %x, %x : i32', [7, -8])
    assert capsys.readouterr().out == "0:  7\n1: -8\n"


MODULE = """module attributes {gpu.container_module} {
  func.func @total(%x: f32) -> f32 { return %x : f32 }
  gpu.module @device {
    memref.global constant @scale : memref<f32> = dense<2.0>
    func.func @total(%x: f32) -> f32 {
      %sum = gpu.all_reduce add %x {} : (f32) -> f32
      return %sum : f32
    }
    gpu.func @add(%x: memref<?xf32>, %y: memref<f32>) kernel
        attributes {known_block_size = array<i32: 4, 1, 1>} {
      %t = gpu.thread_id x
      %own = memref.load %x[%t] : memref<?xf32>
      %sum = func.call @total(%own) : (f32) -> f32
      %scale = memref.get_global @scale : memref<f32>
      %old = memref.generic_atomic_rmw %y[] : memref<f32> {
      ^bb0(%held: f32):
        %factor = memref.load %scale[] : memref<f32>
        %next = math.fma %sum, %factor, %held : f32
        memref.atomic_yield %next : f32
      }
      gpu.return
    }
  }
  func.func @main(%host: memref<?xf32>, %start: f32, %n: index) -> memref<f32> {
    %c1 = arith.constant 1 : index
    %begun = gpu.wait async
    %x, %made = gpu.alloc async [%begun] (%n) : memref<?xf32>
    %y = gpu.alloc host_shared () : memref<f32>
    %copied = gpu.memcpy async [%made] %x, %host : memref<?xf32>, memref<?xf32>
    gpu.memset %y, %start : memref<f32>, f32
    %done = gpu.launch_func async [%copied] @device::@add blocks in (%c1, %c1, %c1)
        threads in (%n, %c1, %c1) args(%x : memref<?xf32>, %y : memref<f32>)
    gpu.wait [%done]
    gpu.dealloc %x : memref<?xf32>
    return %y : memref<f32>
  }
  func.func @id() { %t = gpu.thread_id x return }
  func.func @barrier() { gpu.barrier return }
}"""


def test_host_ops_and_a_modules_own_symbols():
    main = interpret(parse(MODULE))
    assert main(np.float32([1, 2, 3, 4]), 0.5, 4) == 80.5
    with pytest.raises(CallError, match=r"block is \(3, 1, 1\), but the kernel states \(4, 1, 1\)"):
        main(np.float32([1, 2, 3]), 0.5, 3)
    with pytest.raises(CallError, match="must agree"):
        main(np.float32([1, 2, 3]), 0.5, 4)


@pytest.mark.parametrize("entry", ["id", "barrier"])
def test_a_threads_op_on_the_host(entry):
    with pytest.raises(CallError, match="runs outside any kernel"):
        interpret(parse(MODULE), entry)()


def test_an_attribution_of_dynamic_size():
    with pytest.raises(VerifyError, match="needs a static shape"):
        run("%y = arith.addi %x, %x : i32", [0], header="workgroup(%a: memref<?xi32, 3>)")
