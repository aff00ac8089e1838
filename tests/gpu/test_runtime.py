"""Host code and the calling convention, with NumPy arrays and the simulator."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu.host_code import (
    AXPY,
    CHECKED,
    DYNAMIC,
    HOST_ACCESS,
    REVERSE,
    THROUGH_THE_ARENA,
    filling,
    launch,
    on_simulator,
    window,
)
from numpy.testing import assert_array_equal

from plait.runtime.simulator import Simulator
from plait.support.errors import CallError, VerifyError


def ramp(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def watched():
    """A simulator that keeps accounts."""

    class Watched(Simulator):
        opened, live, uploads, launches = 0, {}, [], []

        def __init__(self, *args):
            super().__init__(*args)
            Watched.opened += 1

        def allocate(self, size, *args):
            address = super().allocate(size, *args)
            self.live[address] = size
            return address

        def free(self, address, stream):
            super().free(address, stream)
            del self.live[address]

        def upload(self, destination, source, size, stream):
            super().upload(destination, source, size, stream)
            self.uploads.append(size)

        def launch(self, kernel, *args):
            self.launches.append((kernel, *args))
            super().launch(kernel, *args)

    return Watched


@pytest.fixture(scope="module")
def reverse():
    return on_simulator(*REVERSE)


@pytest.fixture(scope="module")
def axpy():
    return on_simulator(*AXPY)


@pytest.mark.parametrize("x", [ramp(2, 4), ramp(4, 2).T, np.broadcast_to(np.float32(3), (2, 4))])
def test_any_layout_goes_in(reverse, x):
    assert_array_equal(reverse(x), x[::-1, ::-1])


def test_out_may_be_strided_or_an_argument(reverse):
    x, out = ramp(2, 4), np.zeros((4, 2), np.float32).T
    assert reverse(x, out=out) is out
    assert reverse(x, out=x) is x
    assert_array_equal([x, out], [ramp(2, 4)[::-1, ::-1]] * 2)


def test_a_memref_is_updated_in_place(axpy):
    both = np.ones(16, np.float32)
    assert axpy(2, both[1::2], both[::2]) is None
    assert_array_equal(both, [3, 1] * 8)
    with pytest.raises(CallError, match=r"'a2'.*overlaps 'a1'"):
        axpy(2, both[1:], both[:-1])


def test_wrong_arguments_open_no_device(watched):
    kernel = on_simulator(*REVERSE, device=watched)
    with pytest.raises(CallError, match=r"'a0'.*dtype"):
        kernel(np.zeros((2, 4)))
    with pytest.raises(CallError, match="'stream' must be a CUDA stream or its handle, not str"):
        kernel(ramp(2, 4), stream="default")
    assert watched.opened == 0


def test_the_simulator_refuses_an_array_on_a_card(reverse):
    class OnACard:
        def __dlpack_device__(self):
            return 2, 0

    with pytest.raises(CallError, match=r"'a0'.*is on a card.*copy it to the host"):
        reverse(OnACard())


@pytest.mark.parametrize("size", [0, 5])
def test_dynamic_results_are_separate_arrays(watched, size):
    x = ramp(size)
    first, second, same = on_simulator(*DYNAMIC, device=watched)(x)
    assert_array_equal([first, second[0], same], [x[::-1], x[::-1], x])
    assert not np.shares_memory(first, second) and not np.shares_memory(same, x)
    assert (len(watched.launches), watched.live) == (size > 0, {})


def test_weights_are_uploaded_once_and_freed_with_the_kernel(watched):
    kernel = on_simulator(*THROUGH_THE_ARENA, device=watched)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(kernel, [n * ramp(8) for n in range(12)]))
    assert_array_equal(results, [(n + 2) * ramp(8) for n in range(12)])
    assert (watched.opened, len(watched.uploads), [*watched.live.values()]) == (1, 13, [32])
    del kernel
    gc.collect()
    assert not watched.live


def test_init_runs_once_and_its_own_weights_are_freed(watched):
    functions = f"""memref.global constant @raw : memref<4xf32> = dense<[1., 2., 3., 4.]>
    memref.global @total : memref<2xf32> = uninitialized
    func.func @main.init() {{
      %raw = memref.get_global @raw : memref<4xf32>
      %total = memref.get_global @total : memref<2xf32>
      %x = memref.cast %raw : memref<4xf32> to memref<?xf32>
      %y = memref.cast %total : memref<2xf32> to memref<?xf32>
      {launch("reverse", "%c2", "%x", "%y", "%c4 : index")}
      return
    }}
    func.func @main(%x: memref<?xf32>, %r: memref<2xf32>) {{
      %one = arith.constant 1.0 : f32
      %total = memref.get_global @total : memref<2xf32>
      %y = memref.cast %total : memref<2xf32> to memref<?xf32>
      {launch("axpy", "%c2", "%one : f32", "%x", "%y")}
      gpu.memcpy %r, %total : memref<2xf32>, memref<2xf32>
      return
    }}"""
    kernel = on_simulator(functions, "2xf32", "2xf32", device=watched)
    assert_array_equal([kernel(ramp(2)), kernel(ramp(2))], [[5, 5], [6, 7]])
    assert [name for name, *_ in watched.launches] == ["reverse", "axpy", "axpy"]
    assert [*watched.live.values()] == [8]


@pytest.mark.parametrize(
    "element, held, value",
    [
        ("i1", None, True),
        ("i5", None, -3),
        ("i5", "ui5", 29),
        ("bf16", None, 1.5),
        ("f64", None, -0.1),
    ],
)
def test_a_fill_has_the_scalars_bits(element, held, value):
    assert on_simulator(*filling(element, held))(value).tolist() == [value] * 5


def test_a_scalar_is_passed_as_memory_holds_it(watched):
    kernels = {"take": "(%a: i5, %b: i1, %c: f16, %d: i64) kernel {"}
    functions = f"""func.func @main() {{
      %a = arith.constant -3 : i5
      %b = arith.constant true
      %c = arith.constant -2.0 : f16
      %d = arith.constant -1 : i64
      {launch("take", "%c1", "%a : i5", "%b : i1", "%c : f16", "%d : i64")}
      return
    }}"""
    on_simulator(functions, "", "", kernels, watched)()
    assert watched.launches[0][4] == [0xFD, 1, 0xC000, 2**64 - 1]


def test_copies_and_fills_go_in_every_direction():
    functions = """func.func @main(%x: memref<4xf32>, %r: memref<4xf32>) {
      %a = memref.alloca() : memref<4xf32>
      %b = memref.alloc() : memref<4xf32>
      gpu.memcpy %a, %x : memref<4xf32>, memref<4xf32>
      gpu.memcpy %b, %a : memref<4xf32>, memref<4xf32>
      %v = memref.load %b[%c0] : memref<4xf32>
      %part = memref.reinterpret_cast %b to offset: [%c1], sizes: [2], strides: [1]
          : memref<4xf32> to memref<2xf32, strided<[1], offset: ?>>
      gpu.memset %part, %v : memref<2xf32, strided<[1], offset: ?>>, f32
      gpu.memcpy %r, %b : memref<4xf32>, memref<4xf32>
      return
    }"""
    assert_array_equal(on_simulator(functions, "4xf32", "4xf32")(ramp(4)), [1, 1, 1, 4])


def test_the_host_shares_memory_with_kernels():
    y = np.full(8, 10, np.float32)
    on_simulator(*HOST_ACCESS)(ramp(8), y)
    assert_array_equal(y, 10 + 8 * np.array([8, 10, 6, 5, 4, 3, 2, 1]))


def test_a_parallel_loop_may_launch(watched):
    functions = f"""func.func @main() {{
      scf.parallel (%i) = (%c0) to (%c4) step (%c1) {{
        {launch("nothing", "%i")}
      }}
      return
    }}"""
    on_simulator(functions, "", "", device=watched)()
    assert [block[0] for _, _, block, *_ in watched.launches] == [1, 2, 3]


def test_a_failed_check_is_located_and_the_next_call_works(watched):
    kernel = on_simulator(*CHECKED, device=watched)
    with pytest.raises(CallError, match=r"test.mlir:\d+:\d+: error: not positive\n *cf.assert"):
        kernel(-ramp(8))
    assert not watched.live
    assert_array_equal(kernel(ramp(8)), ramp(8)[::-1])


@pytest.mark.parametrize(
    "after",
    [
        "gpu.memcpy %host, %seen : memref<?xf32>, memref<?xf32>\n" + launch("nothing", "%c1"),
        '%no = arith.constant false\ncf.assert %no, "later"',
    ],
)
def test_a_kernels_failure_comes_before_what_the_host_does_next(watched, after):
    functions = f"""func.func @main(%x: memref<?xf32>, %n: index) {{
      %memory = memref.alloc(%n) : memref<?xf32>
      {window("%host", "%memory")}
      {window("%seen", "%x")}
      %minus = arith.constant -1.0 : f32
      gpu.memset %seen, %minus : memref<?xf32>, f32
      {launch("positive", "%n", "%x")}
      {after}
      return
    }}"""
    x = ramp(4)
    with pytest.raises(CallError, match="not positive"):
        on_simulator(functions, "memref:?xf32", "", device=watched)(x)
    assert [name for name, *_ in watched.launches] == ["positive"]
    assert_array_equal(x, [-1] * 4)


RACY = f"""func.func @main(%x: memref<?xf32>, %n: index) {{
  %kept = gpu.alloc(%n) : memref<?xf32>
  func.call @inner(%x, %n) : (memref<?xf32>, index) -> ()
  {launch("nothing", "%c1")}
  return
}}
func.func @inner(%x: memref<?xf32>, %n: index) {{
  {launch("race", "%n", "%x")}
  return
}}"""


def test_a_race_stops_the_host_code_and_leaks_nothing(watched):
    with pytest.raises(CallError, match="race"):
        on_simulator(RACY, "memref:?xf32", "", device=watched)(ramp(4))
    assert ([name for name, *_ in watched.launches], watched.live) == (["race"], {})


def test_an_interruption_passes_through_host_code(watched):
    class Interrupted(watched):
        def launch(self, *args):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        on_simulator(RACY, "memref:?xf32", "", device=Interrupted)(ramp(4))
    assert not watched.live


WITH_A_SIZE = """func.func @main(%at: memref<1xindex>, %x: memref<?xf32>) {{
  %n = memref.load %at[%c0] : memref<1xindex>
  %narrow = arith.index_cast %n : index to i32
  {}
  return
}}"""
COPY = "gpu.memcpy %to, %from : memref<?xf32>, memref<?xf32>"
ALLOCATE = "%m = gpu.alloc(%n) : memref<?xf32>"


@pytest.mark.parametrize(
    "body, size, message",
    [
        (launch("nothing"), 1025, "cannot launch @nothing: a block has 1,025 threads.* is 1,024"),
        (launch("nothing"), -2, "cannot launch @nothing: one of its sizes is -2"),
        (launch("nothing", "%c1", shared="%narrow"), 200_000, "needs 200,000 bytes.* is 166,912"),
        (ALLOCATE, -1, "cannot allocate a buffer: its size is -1"),
        (ALLOCATE, 2**62, "cannot allocate a buffer: .* more than any card has"),
        ("gpu.dealloc %x : memref<?xf32>\n" * 2, 0, "cannot free a buffer: .* freed it already"),
        (f"{window('%to', '%x')} {window('%from', '%x', '%c1')} {COPY}", 2, "different sizes"),
        (f"{window('%to', '%x')} {window('%from', '%x')} {COPY}", 5, "20 bytes .* the 16 that"),
    ],
)
def test_a_bad_request_is_refused_at_its_op(body, size, message):
    with pytest.raises(CallError, match=rf"test.mlir:\d+:\d+: error: .*{message}"):
        on_simulator(WITH_A_SIZE.format(body), "index 4xf32", "")(size, ramp(4))


def test_a_copy_of_unknown_length_does_not_compile():
    with pytest.raises(VerifyError, match=r"must come from memref.reinterpret_cast"):
        on_simulator(WITH_A_SIZE.format(COPY.replace("%to, %from", "%x, %x")), "index 4xf32", "")
