"""Control flow, memory and vector ops give the right values, and tiles the right instructions."""

import re

import numpy as np
import pytest
from backend import HASWELL, ICELAKE, NEOVERSE, build, skip_unless_runnable

from plait.support.errors import VerifyError

INDICES = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))


def tile(rows, vectors, lanes):
    """C[rows, width] = A[k, rows]ᵀ B[k, width], accumulated in a buffer on the stack."""
    width, vector = vectors * lanes, f"vector<{lanes}xf32>"
    sums = f"memref<{rows * width}xf32>"

    def each(body):
        return f"""scf.for %i = %c0 to %c{rows} step %c1 {{
          scf.for %j = %c0 to %width step %lanes {{
            %row = arith.muli %i, %width : index
            %at = arith.addi %row, %j : index
            {body}
          }} {{plait.unroll}}
        }} {{plait.unroll}}"""

    update = f"""
        %ak = arith.muli %k, %c{rows} : index
        %ai = arith.addi %ak, %i : index
        %bk = arith.muli %k, %width : index
        %bj = arith.addi %bk, %j : index
        %x = memref.load %a[%ai] : memref<?xf32>
        %xs = vector.broadcast %x : f32 to {vector}
        %ys = vector.load %b[%bj] : memref<?xf32>, {vector}
        %old = vector.load %sums[%at] : {sums}, {vector}
        %new = math.fma %xs, %ys, %old : {vector}
        vector.store %new, %sums[%at] : {sums}, {vector}"""
    copy = f"""%sum = vector.load %sums[%at] : {sums}, {vector}
        vector.store %sum, %c[%at] : {sums}, {vector}"""
    text = f"""
    func.func @main(%a: memref<?xf32>, %b: memref<?xf32>, %n: index, %m: index, %c: {sums}) {{
      {INDICES}
      %width = arith.constant {width} : index
      %lanes = arith.constant {lanes} : index
      %zero = arith.constant dense<0.0> : {vector}
      %sums = memref.alloca() : {sums}
      {each(f"vector.store %zero, %sums[%at] : {sums}, {vector}")}
      scf.for %k = %c0 to %n step %c1 {{ {each(update)} }}
      {each(copy)}
      return
    }}"""
    return text, f"?x{rows}xf32 ?x{width}xf32", f"{rows}x{width}xf32"


def loop_with(assembly, mnemonic):
    blocks = re.split(r"^\.LBB\w+:", assembly, flags=re.M)
    (block,) = (block for block in blocks if mnemonic in block)
    return re.split(r"^\s+(?:j\w+|b\.\w+)\s", block, flags=re.M)[0]


@pytest.mark.parametrize(
    ("target", "shape", "register"), [(ICELAKE, (6, 4, 16), "zmm"), (HASWELL, (6, 2, 8), "ymm")]
)
def test_a_tile_stays_in_registers(target, shape, register):
    loop = loop_with(build(*tile(*shape), target).assembly(), "vfmadd")
    sums = re.findall(rf"vfmadd231ps.*%({register}\d+)$", loop, re.M)
    assert len(sums) == len(set(sums)) == shape[0] * shape[1]
    assert "%rsp" not in loop and "%rbp" not in loop
    assert not re.search(r"vmov\w+\s+%[yz]mm", loop)


def test_a_tile_stays_in_registers_on_aarch64():
    loop = loop_with(build(*tile(6, 4, 4), NEOVERSE).assembly(), "fmla")
    assert loop.count("fmla") == 24
    assert "[sp" not in loop


@pytest.mark.parametrize("target", ["cpu", HASWELL])
def test_a_tile_computes_the_product(target):
    skip_unless_runnable(target)
    a, b = (np.arange(9 * n, dtype=np.float32).reshape(9, n) for n in (6, 16))
    np.testing.assert_array_equal(build(*tile(6, 2, 8), target)(a, b), a.T @ b)


def test_other_loops_are_neither_unrolled_nor_vectorized():
    text = f"""func.func @main(%a: memref<8xf32>, %r: memref<8xf32>) {{
      {INDICES}
      scf.for %i = %c0 to %c8 step %c1 {{
        %x = memref.load %a[%i] : memref<8xf32>
        %y = arith.mulf %x, %x : f32
        memref.store %y, %r[%i] : memref<8xf32>
      }}
      return
    }}"""
    assert re.findall(r"fmul \S+", build(text, "8xf32", "8xf32").llvm()) == ["fmul float"]


def test_while_if_and_calls():
    text = f"""
    func.func private @step(%n: index) -> (index, i1) {{
      {INDICES}
      %low = arith.andi %n, %c1 : index
      %even = arith.cmpi eq, %low, %c0 : index
      %next = scf.if %even -> index {{
        %half = arith.divui %n, %c2 : index
        scf.yield %half : index
      }} else {{
        %triple = arith.muli %n, %c3 : index
        %odd = arith.addi %triple, %c1 : index
        scf.yield %odd : index
      }}
      %more = arith.cmpi ne, %next, %c1 : index
      return %next, %more : index, i1
    }}
    func.func @main(%a: memref<1xindex>, %r: memref<1xindex>) {{
      {INDICES}
      %start = memref.load %a[%c0] : memref<1xindex>
      %last, %steps = scf.while (%n = %start, %k = %c1) : (index, index) -> (index, index) {{
        %next, %more = func.call @step(%n) : (index) -> (index, i1)
        scf.condition(%more) %next, %k : index, index
      }} do {{
      ^bb0(%n: index, %k: index):
        %k1 = arith.addi %k, %c1 : index
        scf.yield %n, %k1 : index, index
      }}
      memref.store %steps, %r[%c0] : memref<1xindex>
      return
    }}"""
    kernel = build(text, "index", "index")
    assert kernel(27) == 111
    assert re.search(r"call .*@plait\.step", kernel.llvm())


@pytest.mark.parametrize(("upper", "total"), [(-5, 100), (1, 100), (2, 101), (9, 112)])
def test_a_loop_carries_values(upper, total):
    text = """func.func @main(%a: memref<1xi64>, %r: memref<1xi64>) {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i64
      %three = arith.constant 3 : i64
      %first = arith.constant 100 : i64
      %n = memref.load %a[%c0] : memref<1xi64>
      %sum = scf.for %i = %one to %n step %three iter_args(%s = %first) -> i64 : i64 {
        %t = arith.addi %s, %i : i64
        scf.yield %t : i64
      }
      memref.store %sum, %r[%c0] : memref<1xi64>
      return
    }"""
    assert build(text, "i64", "i64")(upper) == total


@pytest.mark.parametrize("target", ["cpu", HASWELL])
@pytest.mark.parametrize("element", ["i8", "i32", "i64"])
def test_masked_accesses_touch_only_their_lanes(element, target):
    skip_unless_runnable(target)
    memref, vector, mask = f"memref<7x{element}>", f"vector<7x{element}>", "vector<7xi1>"
    text = f"""func.func @main(%a: {memref}, %r: {memref}, %s: {memref}, %n: memref<1xindex>) {{
      {INDICES}
      %count = memref.load %n[%c0] : memref<1xindex>
      %m = vector.create_mask %count : {mask}
      %nine = arith.constant dense<9> : {vector}
      %far = arith.constant dense<[2, 1, 0, 1000000000, 1000000000, 1000000000, -1000000000]>
        : vector<7xi32>
      memref.prefetch %a[%c0], read, locality<3>, data : {memref}
      %v = vector.maskedload %a[%c4], %m, %nine : {memref}, {mask}, {vector} into {vector}
      vector.store %v, %r[%c0] : {memref}, {vector}
      %g = vector.gather %a[%c1][%far], %m, %nine
        : {memref}, vector<7xi32>, {mask}, {vector} into {vector}
      vector.maskedstore %s[%c0], %m, %g : {memref}, {mask}, {vector}
      vector.scatter %s[%c4][%far], %m, %v : {memref}, vector<7xi32>, {mask}, {vector}
      return
    }}"""
    kernel = build(text, f"7x{element} memref:7x{element} memref:7x{element} index", "", target)
    a = np.arange(7, dtype=f"int{element[1:]}")
    r, s = np.zeros_like(a), np.full_like(a, -1)
    kernel(a, r, s, -(1 << 32) + 2)
    assert (r.tolist(), s.tolist()) == ([9] * 7, [-1] * 7)
    kernel(a, r, s, 3)
    assert (r.tolist(), s.tolist()) == ([4, 5, 6, 9, 9, 9, 9], [3, 2, 1, -1, 6, 5, 4])


def test_lanes_move():
    text = f"""func.func @main(%a: memref<2xindex>, %r: memref<5xindex>) {{
      {INDICES}
      %pair = vector.load %a[%c0] : memref<2xindex>, vector<2xindex>
      %step = vector.step : vector<4xindex>
      %mixed = vector.shuffle %pair, %step [5, 1, 2, 0, 4] : vector<2xindex>, vector<4xindex>
      %at = vector.extract %pair[0] : index from vector<2xindex>
      %x = vector.extract %mixed[%at] : index from vector<5xindex>
      %all = vector.insert %x, %mixed[2] : index into vector<5xindex>
      vector.store %all, %r[%c0] : memref<5xindex>, vector<5xindex>
      return
    }}"""
    assert build(text, "2xindex", "5xindex")(np.array([1, 70])).tolist() == [3, 70, 70, 1, 2]


@pytest.mark.parametrize(
    ("kind", "element", "lanes", "wanted"),
    [
        ("add", "f32", [1e8, 1, -1e8, 1, 1], 2),
        ("maximumf", "f32", [1, 2, 3, 4, 9], 9),
        ("minimumf", "f16", [1, np.nan, 3], np.nan),
        ("minnumf", "f64", [1, np.nan, -3, 2], -3),
        ("mul", "i32", [2, 3, 4, 5, 6, 7], 5040),
        ("maxui", "i8", [1, -1, 5], -1),
        ("or", "i1", [False, False, True], True),
    ],
)
def test_reductions(kind, element, lanes, wanted):
    shape = f"{len(lanes)}x{element}"
    text = f"""func.func @main(%a: memref<{shape}>, %r: memref<1x{element}>) {{
      %c0 = arith.constant 0 : index
      %v = vector.load %a[%c0] : memref<{shape}>, vector<{shape}>
      %x = vector.reduction <{kind}>, %v : vector<{shape}> into {element}
      memref.store %x, %r[%c0] : memref<1x{element}>
      return
    }}"""
    dtype = bool if element == "i1" else f"{element[0]}{int(element[1:]) // 8}"
    np.testing.assert_equal(build(text, shape, element)(np.array(lanes, dtype))[()], wanted)


def test_atomics_lose_no_update():
    text = f"""func.func @main(%sum: memref<1xf32>, %count: memref<1xi32>) {{
      {INDICES}
      %n = arith.constant 100000 : index
      %half = arith.constant 0.5 : f32
      %one = arith.constant 1 : i32
      scf.parallel (%i) = (%c0) to (%n) step (%c1) {{
        %a = memref.atomic_rmw addf %half, %sum[%c0] : (f32, memref<1xf32>) -> f32
        %b = memref.atomic_rmw addi %one, %count[%c0] : (i32, memref<1xi32>) -> i32
      }}
      return
    }}"""
    total, count = np.zeros(1, np.float32), np.zeros(1, np.int32)
    build(text, "memref:1xf32 memref:1xi32", "")(total, count)
    assert (total, count) == (50000, 100000)


def test_a_parallel_body_has_noalias_pointers():
    text = f"""func.func @main(%a: memref<8xf32>, %r: memref<8xf32>) {{
      {INDICES}
      scf.parallel (%i) = (%c1) to (%c8) step (%c3) {{
        %x = memref.load %a[%i] : memref<8xf32>
        memref.store %x, %r[%i] : memref<8xf32>
      }}
      return
    }}"""
    kernel, r = build(text, "8xf32 memref:8xf32", ""), np.zeros(8, np.float32)
    kernel(np.arange(8, dtype=np.float32), r)
    assert r.tolist() == [0, 1, 0, 0, 4, 0, 0, 7]
    assert re.search(r"define .*body.*noalias.*noalias", kernel.llvm())


@pytest.mark.parametrize("name", ["free", "plait_call", "llvm.trap", "a \\22b\\22\\0A; é"])
def test_any_name_will_do(name):
    text = f"""func.func @"{name}"(%r: memref<1xindex>) {{
      {INDICES}
      memref.store %c7, %r[%c0] : memref<1xindex>
      return
    }}"""
    entry = name.replace("\\22", '"').replace("\\0A", "\n")
    assert build(text, "", "index", entry=entry)() == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%t = tensor.empty() : tensor<2xf32>", "cannot compile 'tensor.empty'"),
        ("%m = memref.alloca() : memref<2x2xf32>", "no counterpart of memref<2x2xf32>"),
        ("%m = memref.alloca(%n) : memref<?xf32>", "must have a static size"),
    ],
)
def test_what_is_not_at_this_level_is_refused(line, message):
    with pytest.raises(VerifyError, match=rf"test.mlir:2:.*{message}"):
        build(f"func.func @main(%n: index) {{\n{line}\nreturn\n}}", "", "")
