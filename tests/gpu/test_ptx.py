"""The PTX of kernels at the last GPU level says what the program does, and ptxas assembles it."""

import re

import pytest
from ptxas import assemble

from plait.dialects.scalars import bit_width
from plait.lowering.llvm.math import FUNCTIONS
from plait.lowering.llvm.nvptx import translate_kernels
from plait.parser import parse
from plait.runtime.ptx import optimize
from plait.support.errors import ScheduleError, VerifyError
from plait.targets import resolve

SHARED = "#gpu.address_space<workgroup>"
BLOCK = "known_block_size = array<i32: 128, 1, 1>"
FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i1", "i8", "i13", "i16", "i32", "i48", "i64"]
INEXACT = r"approx|\.ftz|\.full|\b(add|sub|mul|mad)\.b?f\d|\.extern \.func"


def kernel(parameters, body, attributes="", shared="", name="k"):
    return f"""gpu.func @{name}({parameters}) {shared and f"workgroup({shared})"} kernel
        attributes {{{attributes}}} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %i = gpu.thread_id x
      {body}
      gpu.return
    }}"""


def translate(*kernels, card="sm_80", host=""):
    text = "module attributes {gpu.container_module} { gpu.module @m {\n" + "\n".join(kernels)
    return translate_kernels(parse(f"{text}}}\n{host}}}", "test.mlir"), resolve(f"cuda:{card}"))


def ptx_of(*kernels, card="sm_80", stack=False):
    """The module, which has been assembled with no spills."""
    ptx = optimize(translate(*kernels, card=card).text, resolve(f"cuda:{card}")).ptx
    usages = assemble(ptx)
    assert len(usages) == len(kernels)
    assert not {k: use for k, use in usages.items() if use.spills or (use.stack and not stack)}
    return ptx


def mapping(body, element, result=None, lanes=0, name="k"):
    """A kernel that makes %y of %a and %b. In it, `<f32>` stands for f32 or a vector of it."""
    dialect, result = "vector" if lanes else "memref", result or element

    def value(element):
        return f"vector<{lanes}x{element}>" if lanes else element

    def types(element):
        return f"memref<?x{element}>" + (f", {value(element)}" if lanes else "")

    body = re.sub(r"<(\w+)>", lambda match: value(match[1]), body)
    return kernel(
        f"%p: memref<?x{element}>, %q: memref<?x{element}>, %r: memref<?x{result}>",
        f"""%a = {dialect}.load %p[%i] : {types(element)}
        %b = {dialect}.load %q[%i] : {types(element)}
        {body}
        {dialect}.store %y, %r[%i] : {types(result)}""",
        name=name,
    )


def float_ops(e):
    for name in ("add", "sub", "mul", "div", "rem", "maximum", "minimum", "maxnum", "minnum"):
        yield f"%y = arith.{name}f %a, %b : <{e}>", e
    yield f"%y = arith.negf %a : <{e}>", e
    yield f"%y = arith.cmpf ueq, %a, %b : <{e}>", "i1"
    yield f"%y, %z = math.sincos %a : <{e}>", e
    yield f"%n = arith.fptosi %b : <{e}> to <i32>\n%y = math.fpowi %a, %n : <{e}>, <i32>", e
    operands = dict.fromkeys(["atan2", "copysign", "powf"], "%a, %b")
    operands |= {"fma": "%a, %b, %a", "clampf": "%a to [%b, %b]"}
    others = ("remf", "fpowi", "ipowi", "absi", "ctlz", "cttz", "ctpop")
    for name in (name.removeprefix("math.") for name in FUNCTIONS if not name.endswith(others)):
        result = "i1" if name.startswith("is") else e
        yield f"%y = math.{name} {operands.get(name, '%a')} : <{e}>", result
    for to in FLOATS:
        if bit_width(to) > bit_width(e):
            yield f"%y = arith.extf %a : <{e}> to <{to}>", to
        for mode in ("", "downward", "to_nearest_away") if bit_width(to) < bit_width(e) else ():
            yield f"%y = arith.truncf %a {mode} : <{e}> to <{to}>", to
    for to in INTEGERS:
        yield from ((f"%y = arith.fpto{sign}i %a : <{e}> to <{to}>", to) for sign in "su")


def integer_ops(e):
    signed = [
        f"{name}{sign}" for name in ("min", "max", "shr", "div", "rem", "ceildiv") for sign in "su"
    ]
    for name in ["add", "sub", "mul", "and", "or", "xor", "shl", "floordivs", *signed]:
        yield f"%y = arith.{name}i %a, %b : <{e}>", e
    for name in ("absi %a", "ctlz %a", "cttz %a", "ctpop %a", "ipowi %a, %b"):
        yield f"%y = math.{name} : <{e}>", e
    yield f"%z, %y = arith.addui_extended %a, %b : <{e}>, <i1>", "i1"
    yield f"%z = arith.cmpi slt, %a, %b : <{e}>\n%y = arith.select %z, %b, %a : <i1>, <{e}>", e
    for sign in "su":
        yield f"%z, %y = arith.mul{sign}i_extended %a, %b : <{e}>", e
        yield from ((f"%y = arith.{sign}itofp %a : <{e}> to <{to}>", to) for to in FLOATS)


@pytest.mark.parametrize(
    ("element", "lanes", "card"),
    [
        ("f16", 2, "sm_80"),
        ("bf16", 2, "sm_90"),
        ("f32", 0, "sm_75"),
        ("f64", 0, "sm_90a"),
        ("i1", 3, "sm_75"),
        ("i8", 4, "sm_86"),
        ("i13", 0, "sm_87"),
        ("i16", 2, "sm_90"),
        ("i32", 0, "sm_89"),
        ("i48", 3, "sm_80"),
        ("i64", 0, "sm_75"),
    ],
)
def test_every_op_is_exact_and_needs_no_library_or_stack(element, lanes, card):
    cases = enumerate((float_ops if element in FLOATS else integer_ops)(element))
    kernels = [mapping(text, element, result, lanes, f"k{n}") for n, (text, result) in cases]
    assert not re.search(INEXACT, ptx_of(*kernels, card=card))


@pytest.mark.parametrize(
    ("card", "version"), [("sm_75", "6.3"), ("sm_80", "7.0"), ("sm_90", "7.8"), ("sm_90a", "8.0")]
)
def test_the_version_is_the_first_that_knows_the_card(card, version):
    assert f".version {version}\n.target {card}\n" in ptx_of(kernel("", ""), card=card)


@pytest.mark.parametrize("e", ["f32", "f64"])
def test_each_operation_rounds_once(e):
    body = f"""%m = arith.mulf %a, %b fastmath<nnan, contract> : {e}
    %s = arith.addf %m, %a fastmath<nnan, contract> : {e}
    %d = arith.divf %s, %b : {e}
    %y = math.sqrt %d : {e}"""
    ptx = ptx_of(mapping(body, e))
    assert re.findall(rf"(\w+)\.rn\.{e}", ptx) == ["mul", "add", "div", "sqrt"]
    assert f"fma.rn.{e}" in ptx_of(mapping(f"%y = math.fma %a, %b, %a : {e}", e))


def test_an_extremum_keeps_nans_and_orders_zeros():
    least = mapping("%y = arith.minimumf %a, %b : f32", "f32")
    assert "min.NaN.f32" in ptx_of(least)
    old = ptx_of(least, card="sm_75")
    assert "setp.nan.f32" in old and len(re.findall(r"setp.eq.b32.*-2147483648", old)) == 2


def test_halves_are_converted_in_hardware_where_it_can():
    narrow = {e: mapping(f"%y = arith.truncf %a : f32 to {e}", "f32", e) for e in ("f16", "bf16")}
    assert "cvt.rn.f16.f32" in ptx_of(narrow["f16"], card="sm_75")
    assert "cvt.rn.bf16.f32" in ptx_of(narrow["bf16"])
    assert "bf16" not in ptx_of(narrow["bf16"], card="sm_75")


def test_every_argument_is_one_word():
    elements = ["i1", "i13", "bf16", "f32", "f64", "index"]
    parameters = ", ".join(f"%v{e}: {e}, %m{e}: memref<1x{e}>" for e in elements)
    text = kernel(
        parameters, "\n".join(f"memref.store %v{e}, %m{e}[%c0] : memref<1x{e}>" for e in elements)
    )
    assert re.findall(r"^\t\.param \.(\w+)", ptx_of(text), re.MULTILINE) == ["u64"] * 12
    assert translate(text).kernels["k"].words == 12


def test_symbols_are_valid_and_distinct_whatever_the_names():
    kernels = [kernel("", "", name=f'"{name}"') for name in ("a.b", "a-b", "é %", "vprintf")]
    ptx = ptx_of(*kernels)
    assert all(f".entry {k.symbol}(" in ptx for k in translate(*kernels).kernels.values())


def accesses(ptx):
    return re.findall(r"\b(?:ld|st)\.(?!param)\S+", ptx)


def copy(attributes="", hint="{alignment = 16}"):
    body = f"""%j = arith.muli %i, %c4 : index
    %v = vector.load %x[%j] {hint} : memref<?xf32>, vector<4xf32>
    vector.store %v, %s[%j] {hint} : memref<512xf32, {SHARED}>, vector<4xf32>
    gpu.barrier
    %w = vector.load %s[%c4] {hint} : memref<512xf32, {SHARED}>, vector<4xf32>
    vector.store %w, %y[%j] {hint} : memref<?xf32>, vector<4xf32>"""
    tile = f"%s: memref<512xf32, {SHARED}>"
    return kernel("%x: memref<?xf32>, %y: memref<?xf32>", body, attributes, tile)


def test_accesses_name_their_space_and_width():
    rest = ["st.shared.v4.b32", "ld.shared.v4.b32", "st.global.v4.b32"]
    assert accesses(ptx_of(copy())) == ["ld.global.v4.b32", *rest]
    assert accesses(ptx_of(copy("plait.distinct"))) == ["ld.global.nc.v4.b32", *rest]


def test_a_vector_that_may_be_unaligned_is_read_in_parts():
    ptx = ptx_of(mapping("%y = arith.addf %a, %b : <f32>", "f32", lanes=4))
    assert set(accesses(ptx)) == {"ld.global.b32", "st.global.b32"}


def test_what_another_thread_may_write_is_read_again_after_a_barrier():
    body = """memref.store %i, %y[%i] : memref<?xindex>
    gpu.barrier
    %v = memref.load %y[%i] : memref<?xindex>
    memref.store %v, %z[%i] : memref<?xindex>"""
    ptx = ptx_of(kernel("%y: memref<?xindex>, %z: memref<?xindex>", body, "plait.distinct"))
    assert re.search(r"st\.global.*bar\.sync.*ld\.global\.b64", ptx, re.DOTALL)


def test_a_buffer_written_through_a_loop_is_not_read_only():
    body = """%r:2 = scf.for %t = %c0 to %n step %c1 iter_args(%a = %x, %b = %y)
        -> (memref<?xf32>, memref<?xf32>) {
      %v = memref.load %a[%t] : memref<?xf32>
      memref.store %v, %b[%i] : memref<?xf32>
      scf.yield %b, %a : memref<?xf32>, memref<?xf32>
    }"""
    ptx = ptx_of(kernel("%x: memref<?xf32>, %y: memref<?xf32>, %n: index", body, "plait.distinct"))
    assert set(accesses(ptx)) == {"ld.global.b32", "st.global.b32"}
    assert "nounroll" not in ptx


def test_masked_and_indirect_accesses():
    types = "vector<4xi1>, vector<4xf32>"
    body = f"""%on = vector.create_mask %n : vector<4xi1>
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %at = vector.load %k[%i] : memref<?xi32>, vector<4xi32>
    %own = memref.alloca() : memref<4xf32>
    %v = vector.maskedload %x[%i], %on, %zero {{alignment = 16}}
        : memref<?xf32>, {types} into vector<4xf32>
    vector.store %zero, %own[%c0] : memref<4xf32>, vector<4xf32>
    vector.maskedstore %own[%c0], %on, %v : memref<4xf32>, {types}
    %u = vector.load %own[%c0] : memref<4xf32>, vector<4xf32>
    %g = vector.gather %x[%i][%at], %on, %u
        : memref<?xf32>, vector<4xi32>, {types} into vector<4xf32>
    %e = vector.extract %g[%i] : f32 from vector<4xf32>
    %w = vector.insert %e, %g[%n] : f32 into vector<4xf32>
    vector.scatter %x[%c0][%at], %on, %w : memref<?xf32>, vector<4xi32>, {types}"""
    found = accesses(ptx_of(kernel("%x: memref<?xf32>, %k: memref<?xi32>, %n: index", body)))
    assert sorted(found) == [*["ld.global.b32"] * 12, "ld.global.v4.b32", *["st.global.b32"] * 4]


def test_an_unrolled_tile_stays_in_registers():
    body = """%tile = memref.alloca() : memref<64xf32>
    %c64 = arith.constant 64 : index
    scf.for %t = %c0 to %c64 step %c1 {
      %v = memref.load %x[%t] : memref<?xf32>
      memref.store %v, %tile[%t] : memref<64xf32>
    } {plait.unroll}
    gpu.barrier
    scf.for %t = %c0 to %c64 step %c1 {
      %v = memref.load %tile[%t] : memref<64xf32>
      %row = arith.muli %t, %n : index
      memref.store %v, %x[%row] : memref<?xf32>
    } {plait.unroll}"""
    ptx = ptx_of(kernel("%x: memref<?xf32>, %n: index", body, BLOCK))
    assert "bra" not in ptx and "local" not in ptx and ptx.count("ld.global.v4") == 16
    assert "mul." not in ptx, "strength reduction steps from row to row"


def strided(blocks):
    body = """%block = gpu.block_id x
    %size = gpu.block_dim x
    %c7 = arith.constant 7 : index
    %start = arith.muli %block, %size : index
    %j = arith.addi %start, %i : index
    %row = arith.floordivsi %j, %c7 : index
    %v = memref.load %x[%row] : memref<?xf32>
    memref.store %v, %y[%j] : memref<?xf32>"""
    sizes = f"{BLOCK}, known_grid_size = array<i32: {blocks}, 1, 1>"
    return ptx_of(kernel("%x: memref<?xf32>, %y: memref<?xf32>", body, sizes))


def test_index_arithmetic_is_as_narrow_as_the_launch_allows():
    ptx = strided(1000)
    assert ".reqntid 128, 1, 1" in ptx and "%ntid" not in ptx
    assert "mul.hi.u32" in ptx and "mul.hi.u64" not in ptx


def test_a_buffer_past_32_bits_has_64_bit_offsets():
    ptx = strided(2**26)
    assert "mul.hi.u64" in ptx and not re.search(r"(shl|or|add|mul\.lo|mad\.lo)\.[bsu]32", ptx)


def test_a_kernel_of_unknown_size_can_run_the_largest_block():
    body = "%z = gpu.thread_id z\nmemref.store %z, %x[%i] : memref<?xindex>"
    ptx = ptx_of(kernel("%x: memref<?xindex>", body))
    assert ".maxntid 1024" in ptx and "%tid.z" in ptx


def staged(count):
    tile, view = (f"memref<{size}xf32, {SHARED}>" for size in (count, 4))
    body = f"""%bytes = gpu.dynamic_shared_memory : memref<?xi8, {SHARED}>
    %own = memref.view %bytes[%c0][] : memref<?xi8, {SHARED}> to {view}
    memref.store %v, %own[%c1] : {view}
    memref.store %v, %tile[%i] : {tile}
    memref.store %b, %flags[%i] : memref<3xi8, {SHARED}>
    gpu.barrier
    %w = memref.load %tile[%c0] : {tile}
    %f = memref.load %flags[%c0] : memref<3xi8, {SHARED}>
    %at = arith.index_cast %f : i8 to index
    memref.store %w, %x[%at] : memref<?xf32>"""
    shared = f"%flags: memref<3xi8, {SHARED}>, %tile: {tile}"
    return kernel("%x: memref<?xf32>, %v: f32, %b: i8", body, shared=shared)


@pytest.mark.parametrize(("count", "launch_bytes"), [(12284, 0), (12285, 49168)])
def test_shared_memory_past_48_kib_comes_with_the_launch(count, launch_bytes):
    described, ptx = translate(staged(count)).kernels["k"], ptx_of(staged(count))
    assert (described.shared_bytes, described.launch_bytes) == (launch_bytes or 49152, launch_bytes)
    assert assemble(ptx)[described.symbol].shared == described.shared_bytes - launch_bytes
    assert f"[plait_dynamic_shared+{launch_bytes + 4}]" in ptx


def atomic(kind, element, card="sm_80"):
    types = f"({element}, memref<?x{element}>) -> {element}"
    body = f"%y = memref.atomic_rmw {kind} %b, %p[%c1] : {types}"
    ptx = ptx_of(mapping(body, element), card=card)
    return sorted(re.findall(r"atom\.(?:relaxed\.gpu\.)?global\.(\S+)", ptx))


@pytest.mark.parametrize(
    ("kind", "element", "instructions"),
    [
        ("addi", "i32", ["add.u32"]),
        ("maxs", "i64", ["max.s64"]),
        ("minu", "i32", ["min.u32"]),
        ("xori", "i64", ["xor.b64"]),
        ("assign", "f32", ["exch.b32"]),
        ("addf", "f64", ["add.f64"]),
        ("addf", "f16", ["add.noftz.f16"]),
        ("addf", "f32", ["add.f32", "cas.b32"]),
        ("addf", "bf16", ["cas.b32"]),
        ("maximumf", "f32", ["cas.b32"]),
        ("muli", "i64", ["cas.b64"]),
        ("addi", "i24", ["cas.b32"]),
        ("addi", "i8", ["cas.b32"]),
        ("maxs", "i16", ["cas.b32"]),
        ("ori", "i1", ["cas.b32"]),
    ],
)
def test_an_atomic_is_one_instruction_where_that_is_exact(kind, element, instructions):
    assert atomic(kind, element) == instructions


def test_bf16_is_added_atomically_from_sm_90():
    assert atomic("addf", "bf16", "sm_90") == ["add.noftz.bf16"]


def test_a_threads_own_memory_needs_no_atomics():
    def update(memref):
        body = f"""%own = memref.alloca() : memref<4xi32>
        memref.store %v, %own[%c0] : memref<4xi32>
        %either = arith.select %which, %own, %x : memref<4xi32>
        %old = memref.generic_atomic_rmw {memref}[%c0] : memref<4xi32> {{
        ^bb0(%seen: i32):
          %new = arith.muli %seen, %v : i32
          memref.atomic_yield %new : i32
        }}
        memref.store %old, %x[%c1] : memref<4xi32>"""
        return kernel("%x: memref<4xi32>, %v: i32, %which: i1", body)

    assert "atom" not in ptx_of(update("%own"))
    assert re.search(r"isspacep\.local.*atom\S*cas", ptx_of(update("%either"), stack=True), re.S)


def shuffles(mode, element, width, lanes=0, threads=128):
    body = f"""%offset = arith.constant 1 : i32
    %width = arith.constant {width} : i32
    %y, %valid = gpu.shuffle {mode} %a, %offset, %width : <{element}>"""
    size = f"attributes {{known_block_size = array<i32: {threads}, 1, 1>}}"
    ptx = ptx_of(mapping(body, element, lanes=lanes).replace("attributes {}", size))
    return re.findall(r"shfl\.sync\.(\w+)\.b32[^,]*,[^,]*, (.*);", ptx)


def test_a_shuffle_names_its_last_lane_and_its_members():
    assert shuffles("xor", "f32", 32) == [("bfly", "1, 31, -1")]
    assert shuffles("down", "i32", 16) == [("down", "1, 15, 65535")]
    assert shuffles("up", "i32", 16) == [("up", "1, 0, 65535")]
    assert shuffles("idx", "f16", 32, threads=11) == [("idx", "1, 10, -1")]


@pytest.mark.parametrize(
    ("element", "lanes", "count"), [("i1", 0, 1), ("f64", 0, 2), ("bf16", 4, 2), ("i13", 3, 2)]
)
def test_a_shuffle_moves_32_bits_at_a_time(element, lanes, count):
    assert len(shuffles("xor", element, 32, lanes)) == count


def test_a_failed_check_stops_every_kernel_without_a_trap():
    check = '%ok = arith.cmpi ult, %i, %n : index\ncf.assert %ok, "too far"'
    kernels = kernel("%n: index", check, name="checks"), copy()
    code, ptx = translate(*kernels), ptx_of(*kernels)
    assert [k.words for k in code.kernels.values()] == [2, 3]
    assert [failure.message for failure in code.failures] == ["too far"]
    _, checks, copies = ptx.split(".entry")
    assert re.search(r"cas\.b64.*, 0, 1;\s+membar\.gl", checks) and "trap" not in ptx
    steps = re.findall(r"ld\.relaxed|\S+\.sync|st\.\w+", copies)
    assert steps == ["ld.relaxed", "st.shared", "barrier.sync", "ld.relaxed", "st.global"]


def test_prefetch():
    body = "memref.prefetch %x[%i], read, locality<2>, data : memref<?xf32>"
    assert "prefetch.L2" in ptx_of(kernel("%x: memref<?xf32>", body), card="sm_75")


def printing(format_, operands=", %i, %h, %b : index, f16, i8"):
    return kernel("%h: f16, %b: i8", f'gpu.printf "{format_}"{operands}')


def test_printf_passes_each_value_as_its_conversion_reads_it():
    ptx = ptx_of(printing(r"\22; é %d%% %5.2f %lld\n"), stack=True)
    assert ", ".join(map(str, '"; é %d%% %5.2f %lld\n'.encode())) in ptx
    stores = re.findall(r"st\.local\.(\w+)\s+\[%\w+\+?(\d*)\]", ptx)
    assert sorted(stores, key=lambda s: int(s[1] or 0)) == [
        ("b32", ""),
        ("b64", "8"),
        ("b64", "16"),
    ]
    assert "vprintf" in ptx_of(printing("plain", ""), stack=True)


@pytest.mark.parametrize(
    ("format_", "message"),
    [
        ("%d %f", "takes 2 values, and it has 3"),
        ("%d %d %d", "type f16 with %d"),
        ("%s %f %d", "type index with %s"),
        ("%n %f %d", "type index with %n"),
        ("%*d %f", "starts no conversion"),
        (r"%d\00 %f %d", "has a NUL"),
    ],
)
def test_a_format_must_match_its_values(format_, message):
    with pytest.raises(VerifyError, match=rf"test.mlir:\d+.*{message}"):
        translate(printing(format_))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel("", "", "known_block_size = array<i32: 64, 32, 1>"), "2,048 threads.*1,024"),
        (kernel("", "", "known_grid_size = array<i32: 1, 70000, 1>"), "70,000 blocks.*65,535"),
        (staged(20000), "80,016 bytes of shared.*65,536"),
        (kernel("", "%m = memref.alloca() : memref<200000xf32>"), "800,000 bytes.*524,288"),
        (kernel(", ".join(f"%a{n}: f32" for n in range(513)), ""), "513 arguments.*512"),
    ],
    ids=["block", "grid", "shared", "private", "arguments"],
)
def test_a_kernel_past_a_limit_is_refused(text, message):
    with pytest.raises(ScheduleError, match=f"test.mlir:2:1: error: cannot run @k: .*{message}"):
        translate(text, card="sm_75")


@pytest.mark.parametrize(
    ("attributes", "threads", "shared", "message"),
    [
        ("", 2000, 0, "2,000 threads.*1,024"),
        ("", 32, 200000, "200,000 bytes.*166,912"),
        (BLOCK, 32, 0, "size 32 along x.*128"),
    ],
)
def test_a_launch_past_a_limit_is_refused(attributes, threads, shared, message):
    host = f"""func.func @main(%n: index) {{
      %c1 = arith.constant 1 : index
      %threads = arith.constant {threads} : index
      %bytes = arith.constant {shared} : i32
      gpu.launch_func @m::@k blocks in (%n, %c1, %c1) threads in (%threads, %c1, %c1)
          dynamic_shared_memory_size %bytes
      return
    }}"""
    with pytest.raises(ScheduleError, match=rf"test.mlir:\d+.*cannot launch @k: .*{message}"):
        translate(kernel("", "", attributes), host=host)
