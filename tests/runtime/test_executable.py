"""The calling convention: arguments, results, failures and globals."""

import gc
import resource

import numpy as np
import pytest
from backend import HASWELL, NEOVERSE, build
from ml_dtypes import bfloat16

from plait.runtime.cuda import dlpack
from plait.runtime.signature import Signature
from plait.support.errors import CallError, TargetError
from plait.targets import host

CONSTANTS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index"


def reversal(size):
    """A loop that writes %a reversed to %r, which shows if the two were to overlap."""
    return f"""scf.for %i = %c0 to %n step %c1 {{
      %after = arith.subi %n, %i : index
      %j = arith.subi %after, %c1 : index
      %x = memref.load %a[%j] : memref<{size}xf32>
      memref.store %x, %r[%i] : memref<{size}xf32>
    }}"""


STATIC = f"""func.func @main(%a: memref<2048xf32>, %r: memref<2048xf32>) {{
  {CONSTANTS}
  %n = arith.constant 2048 : index
  {reversal(2048)}
  return
}}"""


@pytest.fixture(scope="module")
def static():
    return build(STATIC, "2048xf32", "2048xf32")


@pytest.fixture(scope="module")
def in_place():
    return build(STATIC, "2048xf32 memref:2048xf32", "")


@pytest.fixture(scope="module")
def dynamic():
    """Returns one block as two results."""
    text = f"""func.func @main(%a: memref<?xf32>, %n: index)
        -> (memref<?xf32>, index, memref<?xf32>, index) {{
      {CONSTANTS}
      %r = memref.alloc(%n) : memref<?xf32>
      {reversal("?")}
      return %r, %n, %r, %n : memref<?xf32>, index, memref<?xf32>, index
    }}"""
    return build(text, "?xf32", "?xf32 1x?xf32")


def ramp(size=2048):
    return np.arange(size, dtype=np.float32)


def misaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "x", [ramp(), ramp(4096)[::-2], misaligned(ramp()), np.broadcast_to(np.float32(3), 2048)]
)
def test_any_layout_goes_in(static, x):
    result = static(x)
    np.testing.assert_array_equal(result, x[::-1])
    assert result.ctypes.data % 64 == 0


def test_wrong_arguments_are_named(static):
    with pytest.raises(CallError, match=r"'a0'.*dtype"):
        static(np.zeros(2048))


@pytest.mark.parametrize(
    "x", [ramp(2047), ramp()[None], ramp().view(np.int32), ramp().view(">f4"), list(ramp()), None]
)
def test_nothing_wrong_takes_the_short_way_in(static, x):
    with pytest.raises(CallError, match="'a0'"):
        static(x)


def test_plain_arrays_and_numbers_are_not_checked_in_python(monkeypatch):
    text = """func.func @main(%a: memref<?xf32>, %s: memref<1xf32>, %m: index, %n: index,
        %r: memref<2xindex>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %x = memref.load %s[%c0] : memref<1xf32>
      memref.store %x, %a[%c0] : memref<?xf32>
      memref.store %m, %r[%c0] : memref<2xindex>
      memref.store %n, %r[%c1] : memref<2xindex>
      return
    }"""
    kernel, a = build(text, "memref:?x2x?xf32 f32", "2xindex"), np.zeros((3, 2, 5), np.float32)
    monkeypatch.delattr(Signature, "call")
    out = kernel(a, 1.5)
    assert out.tolist() == [3, 5] and a[0, 0, 0] == 1.5
    assert kernel(a[1:], 2, out=out) is out
    assert out.tolist() == [2, 5] and a[1, 0, 0] == 2


class Foreign:
    """Speaks only DLPack, and may claim that its 16-bit integers are bf16."""

    def __init__(self, array, as_bf16=False):
        self.array, self.as_bf16 = array, as_bf16

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        if self.as_bf16:
            dlpack._open(capsule)[0].code = 4
        return capsule


def test_any_array_with_dlpack_goes_in(static, in_place):
    out = ramp()
    in_place(Foreign(ramp(4096)[::2]), Foreign(out))
    np.testing.assert_array_equal(static(Foreign(out)), ramp(4096)[::2])

    halves = build(STATIC.replace("f32", "bf16"), "2048xbf16", "2048xbf16")
    x = ramp().astype(bfloat16)
    np.testing.assert_array_equal(halves(Foreign(x.view(np.int16), as_bf16=True)), x[::-1])
    with pytest.raises(CallError, match="must have dtype bfloat16, not uint16"):
        halves(Foreign(x.view(np.uint16)))


def test_out_is_filled_and_returned(static):
    x = ramp()
    for out in (np.zeros(2048, np.float32), np.zeros(4096, np.float32)[::2], x):
        assert static(x, out=out) is out
        np.testing.assert_array_equal(out, ramp()[::-1])


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (ramp(5), "must have shape"),
        (np.zeros(2048), "must have dtype"),
        (np.broadcast_to(np.float32(0), 2048), "read-only"),
        ((ramp(), ramp()), "must have 1 array, not 2"),
        ("text", "must be an array"),
    ],
)
def test_out_is_checked(static, out, message):
    with pytest.raises(CallError, match=f"'out'.*{message}"):
        static(ramp(), out=out)


def test_a_strided_memref_is_updated_even_between_the_elements_of_an_input(in_place):
    both = ramp(4096)
    assert in_place(both[::2], both[1::2]) is None
    np.testing.assert_array_equal(both[1::2], ramp(4096)[::2][::-1])


def test_a_written_memref_must_be_writable_and_alone(in_place):
    x = ramp(2049)
    with pytest.raises(CallError, match=r"'a1'.*overlaps 'a0'"):
        in_place(x[1:], x[:-1])
    x.flags.writeable = False
    with pytest.raises(CallError, match=r"'a1'.*read-only"):
        in_place(ramp(), x[1:])


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_dynamic_results_are_separate_arrays(dynamic, size):
    first, second = dynamic(ramp(size))
    first += 1
    np.testing.assert_array_equal(first, ramp(size)[::-1] + 1)
    np.testing.assert_array_equal(second, [ramp(size)[::-1]])


def test_out_for_dynamic_results(dynamic):
    first, second = np.zeros(3, np.float32), np.zeros((1, 3), np.float32)
    dynamic(ramp(3), out=(first, second))
    assert first.tolist() == second[0].tolist() == [2, 1, 0]
    with pytest.raises(CallError, match=r"must have shape \(4,\)"):
        dynamic(ramp(4), out=(first, second))
    with pytest.raises(CallError, match="overlaps"):
        dynamic(ramp(3), out=(first, first[None]))


def growth(action, times):
    """The megabytes by which repeating the action grows the address space."""

    def mapped():
        gc.collect()
        with open("/proc/self/statm") as file:
            return int(file.read().split()[0]) * resource.getpagesize() >> 20

    action()
    before = mapped()
    for _ in range(times):
        action()
    return mapped() - before


linux = pytest.mark.skipif("linux" not in host().triple, reason="reads /proc")


@linux
def test_dynamic_results_are_freed(dynamic):
    x = ramp(1 << 20)
    assert growth(lambda: dynamic(x), 100) < 50


CHECKED = f"""
func.func private @check(%a: memref<?xf32>, %n: index) {{
  {CONSTANTS}
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {{
    %inner = memref.alloc() : memref<1000000xf32>
    %x = memref.load %a[%i] : memref<?xf32>
    %ok = arith.cmpf oeq, %x, %x : f32
    cf.assert %ok, "found a NaN"
    memref.dealloc %inner : memref<1000000xf32>
  }}
  return
}}
func.func @main(%a: memref<?xf32>, %n: index, %r: memref<1xindex>) {{
  {CONSTANTS}
  %outer = memref.alloc() : memref<1000000xf32>
  func.call @check(%a, %n) : (memref<?xf32>, index) -> ()
  memref.store %n, %r[%c0] : memref<1xindex>
  memref.dealloc %outer : memref<1000000xf32>
  return
}}"""


@linux
def test_a_failed_check_frees_everything_and_spares_the_next_call():
    kernel, x = build(CHECKED, "?xf32", "index"), ramp(10)
    x[7] = np.nan

    def fail():
        with pytest.raises(CallError, match=r"test.mlir:9:5: error: found a NaN"):
            kernel(x)

    assert growth(fail, 200) < 300
    result = kernel(ramp(10))
    assert isinstance(result, np.ndarray) and result.shape == () and result == 10


@pytest.mark.parametrize("size", [-1, 1 << 50, 1 << 62])
def test_an_impossible_allocation_fails_the_call(size):
    text = f"""func.func @main(%size: memref<1xindex>) {{
      {CONSTANTS}
      %n = memref.load %size[%c0] : memref<1xindex>
      %b = memref.alloc(%n) : memref<?xf64>
      return
    }}"""
    with pytest.raises(CallError, match="cannot allocate"):
        build(text, "index", "")(size)


def test_large_constants_stay_out_of_the_text_and_variables_are_private():
    table = ", ".join(str(1000003 * n) for n in range(100))
    text = f"""
    memref.global "private" constant @table : memref<100xindex> = dense<[{table}]>
    memref.global "private" constant @tiny : memref<2xindex> = dense<[5, 1]>
    memref.global "private" @cursor : memref<1xindex> = dense<2>
    func.func @main(%r: memref<1xindex>) {{
      {CONSTANTS}
      %table = memref.get_global @table : memref<100xindex>
      %tiny = memref.get_global @tiny : memref<2xindex>
      %cursor = memref.get_global @cursor : memref<1xindex>
      %i = memref.load %cursor[%c0] : memref<1xindex>
      %step = memref.load %tiny[%c1] : memref<2xindex>
      %next = arith.addi %i, %step : index
      memref.store %next, %cursor[%c0] : memref<1xindex>
      %x = memref.load %table[%i] : memref<100xindex>
      memref.store %x, %r[%c0] : memref<1xindex>
      return
    }}"""
    first, second = build(text, "", "index"), build(text, "", "index")
    assert [first(), first(), second()] == [2000006, 3000009, 2000006]
    assert "3000009" not in first.llvm()


def test_the_initializer_runs_until_it_has_succeeded_once():
    text = f"""
    memref.global "private" @runs : memref<1xindex> = dense<0>
    memref.global "private" @packed : memref<1xindex> = uninitialized
    func.func @main.init() {{
      {CONSTANTS}
      %runs = memref.get_global @runs : memref<1xindex>
      %packed = memref.get_global @packed : memref<1xindex>
      %before = memref.load %runs[%c0] : memref<1xindex>
      %after = arith.addi %before, %c1 : index
      memref.store %after, %runs[%c0] : memref<1xindex>
      %again = arith.cmpi ne, %before, %c0 : index
      cf.assert %again, "first time"
      memref.store %before, %packed[%c0] : memref<1xindex>
      return
    }}
    func.func @main(%r: memref<1xindex>) {{
      {CONSTANTS}
      %packed = memref.get_global @packed : memref<1xindex>
      %x = memref.load %packed[%c0] : memref<1xindex>
      memref.store %x, %r[%c0] : memref<1xindex>
      return
    }}"""
    kernel = build(text, "", "index")
    with pytest.raises(CallError, match="first time"):
        kernel()
    assert [kernel(), kernel()] == [1, 1]


def test_results_outlive_an_executable_that_is_collected_in_a_cycle():
    cycle = [build(STATIC, "2048xf32", "2048xf32")]
    cycle.append(cycle)
    result = cycle[0](ramp())
    del cycle
    gc.collect()
    assert result[0] == 2047


def test_another_architecture_compiles_but_does_not_run():
    foreign = NEOVERSE if host().architecture == "x86_64" else HASWELL
    kernel = build(STATIC, "2048xf32", "2048xf32", foreign)
    assert "plait_call" in kernel.assembly()
    assert foreign.split(":")[1] in kernel.llvm()
    with pytest.raises(TargetError, match="cannot run"):
        kernel(ramp())


STREAMED = f"""func.func @main(%a: memref<64xf32>, %r: memref<64xf32>) {{
  {CONSTANTS}
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  scf.parallel (%i) = (%c0) to (%c64) step (%c16) {{
    %x = vector.load %a[%i] : memref<64xf32>, vector<16xf32>
    vector.store %x, %r[%i] {{nontemporal = true}} : memref<64xf32>, vector<16xf32>
  }}
  return
}}"""


def test_a_non_temporal_store_is_fenced_and_takes_any_address():
    code = build(STREAMED, "64xf32", "64xf32", HASWELL).assembly()
    assert code.count("vmovntps") == 2 and code.index("vmovntps") < code.index("sfence")
    plain = build(STREAMED.replace("true", "false"), "64xf32", "64xf32", HASWELL).assembly()
    assert "movnt" not in plain and "sfence" not in plain
    kernel, room = build(STREAMED, "64xf32", "64xf32"), np.zeros(80, np.float32)
    for start in range(16):
        np.testing.assert_array_equal(kernel(ramp(64), out=room[start : start + 64]), ramp(64))
