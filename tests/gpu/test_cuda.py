"""The runtime for a card, against stand-ins for PyCUDA and the driver."""

import copy
import ctypes
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from gpu import host_code, stand_in_cuda
from gpu.halves import assert_close, inputs_for, product
from gpu.host_code import AXPY, CHECKED, DYNAMIC, HOST_ACCESS, REVERSE, THROUGH_THE_ARENA, filling
from gpu.stand_in_cuda import Machine, Tensor, machine, torch
from numpy.testing import assert_array_equal
from ptxas import parameter_offsets

import plait
from plait.lowering.llvm import nvptx, simulated
from plait.runtime import ptx
from plait.runtime.cuda import Card, context, dlpack, present_target, release_memory
from plait.runtime.cuda.driver import driver
from plait.support.errors import CallError, TargetError
from plait.targets import resolve


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=stand_in_cuda.driver))
    monkeypatch.setitem(sys.modules, "pycuda.driver", stand_in_cuda.driver)
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(torch, "current", 0)
    monkeypatch.setattr(ctypes, "CDLL", stand_in_cuda.Library)
    monkeypatch.setattr(context, "_contexts", {})
    driver.cache_clear()
    machine.holders.clear()
    yield
    driver.cache_clear()
    machine.finish()
    assert not machine.stack


def on_card(functions, inputs, outputs, kernels=host_code.KERNELS, target="cuda:sm_80"):
    module, target = host_code.program(functions, kernels), resolve(target)
    code = nvptx.translate_kernels(module, target)
    text = ptx.optimize(code.text, target).ptx
    stand_in_cuda.register(text, code, simulated.translate_kernels(module, target), target)
    return host_code.executable(
        module, inputs, outputs, code, target, lambda: Card(text, code, target)
    )


def ramp(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


def resident(values, card=0, stream=None):
    """A NumPy array in device memory. With a stream, the values are still on their way."""
    memory = machine.bytes(machine.allocate(values.nbytes, card), values.nbytes)
    array = memory.view(values.dtype).reshape(values.shape)
    if stream is None:
        array[...] = values
    else:
        machine.put(stream, lambda: np.copyto(array, values), card)
    return array


def tensor(*shape, card=0):
    return Tensor(resident(ramp(*shape), card), card)


def interface(array, **changes):
    return SimpleNamespace(__cuda_array_interface__=array.__array_interface__ | changes)


class Producer:
    """Speaks only DLPack, as it was before versions."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return dlpack.export(self.array, self.array.dtype, (2, 0), None)


def seen_on(stream, address, count):
    """The floats that work put on the stream now would read."""
    machine.mark(stream, 0)()
    return machine.bytes(address, 4 * count).view(np.float32).copy()


def logged(action):
    machine.log.clear()
    action()
    return machine.log.copy()


def test_numpy_arrays_are_copied_in_and_out():
    result = on_card(*THROUGH_THE_ARENA)(ramp(8), stream=machine.new_stream())
    assert type(result) is np.ndarray
    assert_array_equal(result, 3 * ramp(8))


@pytest.mark.parametrize("wrap", [Tensor, interface, Producer])
def test_a_call_on_device_arrays_only_launches(wrap):
    kernel, x = on_card(*THROUGH_THE_ARENA), resident(ramp(8))
    assert_array_equal(kernel(wrap(x)), 3 * ramp(8))
    other = wrap(resident(-ramp(8)))
    assert logged(lambda: kernel(other)) == ["launch"] * 3
    assert_array_equal(kernel(kernel(other)), 3 * ramp(8))
    assert_array_equal(kernel(other), ramp(8))


LAYOUTS = {
    "transposed": lambda a: a[:8].reshape(4, 2).T,
    "reversed": lambda a: a.reshape(2, 8)[::-1, ::-2],
    "misaligned": lambda a: a[1:9].reshape(2, 4),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("wrap", [Tensor, interface, Producer])
def test_any_layout_goes_in_and_out(layout, wrap):
    whole, expected = resident(np.zeros(16, np.float32)), np.zeros(16, np.float32)
    out, x = wrap(layout(whole)), layout(resident(ramp(16)))
    assert on_card(*REVERSE)(wrap(x), out=out) is out
    machine.finish()
    layout(expected)[...] = x[::-1, ::-1]
    assert_array_equal(whole, expected)


def test_out_is_written_with_no_copy_unless_it_is_an_argument():
    kernel, x, out = on_card(*REVERSE), tensor(2, 4), tensor(2, 4)
    assert "allocate" not in logged(lambda: kernel(x, out=out))
    kernel(x, out=x)
    machine.finish()
    assert_array_equal([x.array, out.array], [ramp(2, 4)[::-1, ::-1]] * 2)


def test_a_memref_is_updated_in_place():
    kernel, both = on_card(*AXPY), resident(np.ones(16, np.float32))
    kernel(Tensor(resident(np.array(2, np.float32))), Tensor(both[1::2]), Tensor(both[::2]))
    machine.finish()
    assert_array_equal(both, [3, 1] * 8)
    with pytest.raises(CallError, match=r"'a2'.*overlaps 'a1'"):
        kernel(2, Tensor(both[1:]), Tensor(both[:-1]))
    with pytest.raises(CallError, match=r"'a2'.*read-only"):
        kernel(2, tensor(16), interface(both, data=(both.ctypes.data, True)))


@pytest.mark.parametrize("size", [0, 5])
def test_dynamic_results_have_their_own_memory(size):
    results = on_card(*DYNAMIC)(x := tensor(size))
    assert len({x.data_ptr(), *(result.address for result in results)}) == 4
    for result, expected in zip(results, [x.array[::-1], x.array[None, ::-1], x.array]):
        assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    "element, held, value",
    [
        *[("i1", None, True), ("bf16", None, 1.5), ("f64", None, -0.1), ("i64", None, -1)],
        *[("i5", "ui5", 29), ("i33", "ui33", 2**33 - 2), ("i1", "fixed1_0", -1)],
    ],
)
def test_every_type_is_filled_and_exported(element, held, value):
    kernel = on_card(*filling(element, held))
    expected = kernel(value)
    assert expected.tolist() == [value] * 5
    result = kernel(interface(resident(expected[:1].reshape(()))))
    assert_array_equal(result, expected, strict=True)
    for version in (None, (1, 0)):
        contents = dlpack.read(result.__dlpack__(max_version=version))
        assert contents[:3] == (result.address, (5,), expected.dtype)


def test_a_result_can_be_asked_for_as_a_copy():
    result, expected = on_card(*REVERSE)(tensor(2, 4)), ramp(2, 4)[::-1, ::-1]
    on_host = SimpleNamespace(__dlpack__=lambda **_: result.__dlpack__(dl_device=(1, 0)))
    assert_array_equal(np.from_dlpack(on_host), expected)
    capsule = result.__dlpack__(copy=True)
    assert dlpack.read(capsule).address != result.address
    assert_array_equal(seen_on(0, dlpack.read(capsule).address, 8), expected.ravel())
    with pytest.raises(BufferError, match="on card 0"):
        result.__dlpack__(dl_device=(2, 1))
    with pytest.raises(TypeError, match="cannot be pickled or copied"):
        copy.copy(result)


def test_memory_lasts_as_long_as_a_consumer_holds_it():
    kernel, x = on_card(*REVERSE), tensor(2, 4)
    capsule = kernel(x).__dlpack__(stream=1)
    address, later = dlpack.read(capsule).address, kernel(x)
    assert later.address != address
    del capsule
    assert kernel(x).address == address


def test_the_librarys_current_stream_orders_the_call():
    kernel, torch.current = on_card(*REVERSE), machine.new_stream()
    kernel(tensor(2, 4))
    result = kernel(kernel(Tensor(resident(ramp(2, 4), stream=torch.current))))
    assert_array_equal(seen_on(torch.current, result.address, 8), ramp(8))


@pytest.mark.parametrize("name", [None, "cuda_stream", "ptr", "handle"])
def test_a_named_stream_waits_for_the_arguments(name):
    kernel, stream, producer = on_card(*REVERSE), machine.new_stream(), machine.new_stream()
    x = interface(resident(ramp(2, 4), stream=producer), stream=producer)
    result = kernel(x, stream=SimpleNamespace(**{name: stream}) if name else stream)
    assert_array_equal(seen_on(stream, result.address, 8), ramp(8)[::-1])


def test_a_dlpack_producer_is_told_the_stream():
    kernel, x = on_card(*REVERSE), Producer(resident(ramp(2, 4)))
    for stream in (None, 0, 2, other := machine.new_stream()):
        assert_array_equal(kernel(x, stream=stream), x.array[::-1, ::-1])
    assert x.streams == [1, 1, 2, other]


@pytest.mark.parametrize("consume", ["dlpack", "interface", "call"])
def test_another_stream_waits_for_a_result_whose_memory_is_then_held(consume):
    kernel, x, other = on_card(*REVERSE), tensor(2, 4), machine.new_stream()
    result = kernel(x)
    address = result.address
    if consume == "dlpack":
        result.__dlpack__(stream=other)
    elif consume == "interface":
        other = result.__cuda_array_interface__["stream"]
    else:
        kernel(result, stream=other)
    del result
    assert_array_equal(seen_on(other, address, 8), ramp(8)[::-1])
    assert kernel(x).address != address


def test_a_result_is_reused_behind_its_consumer_on_the_same_stream():
    kernel, torch.current, seen = on_card(*REVERSE), machine.new_stream(), []
    address = dlpack.read(kernel(tensor(2, 4)).__dlpack__(stream=torch.current)).address
    machine.put(torch.current, lambda: seen.append(machine.bytes(address, 4).view("f")[0]), 0)
    later = kernel(Tensor(resident(-ramp(2, 4))))
    assert (later.address, np.asarray(later)[0, 0], seen) == (address, -8, [8])


def test_memory_that_other_streams_have_used_does_not_pile_up():
    kernel, x = on_card(*REVERSE), tensor(2, 4)
    addresses = {kernel(x).__cuda_array_interface__["data"] for _ in range(600)}
    assert len(addresses) == 256


def test_threads_and_streams_share_no_workspace():
    kernel, streams = on_card(*THROUGH_THE_ARENA), [0, 2, machine.new_stream()]
    inputs = [interface(resident(n * ramp(8))) for n in range(24)]

    def call(n):
        return kernel(inputs[n], stream=streams[n % 3]), machine.stack.copy()

    with ThreadPoolExecutor(4) as pool:
        results, stacks = zip(*pool.map(call, range(24)))
    assert not any(stacks)
    assert_array_equal([*map(np.asarray, results)], [(n + 2) * ramp(8) for n in range(24)])
    assert logged(lambda: kernel(inputs[0], stream=machine.new_stream())).count("allocate") == 2


def test_a_module_with_checks_waits_and_recovers():
    kernel = on_card(*CHECKED)
    with pytest.raises(CallError, match=r"test.mlir:\d+:\d+: error: not positive"):
        kernel(Tensor(resident(-ramp(8))))
    assert_array_equal(kernel(tensor(8)), ramp(8)[::-1])


CHECKED_AT_LOAD = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %given = arith.constant dense<[16.0, 9.0, 4.0, {last}]> : tensor<4xf32>
  %scales = linalg.map ins(%given : tensor<4xf32>) outs(%x : tensor<4xf32>) (%v: f32, %_: f32) {{
    %zero = arith.constant 0.0 : f32
    %positive = arith.cmpf ogt, %v, %zero : f32
    cf.assert %positive, "not positive"
    %scale = math.sqrt %v : f32
    linalg.yield %scale : f32
  }}
  %y = arith.mulf %x, %scales : tensor<4xf32>
  return %y : tensor<4xf32>
}}"""


def registered(kernel):
    module, target = kernel._plan.lowered(), present_target()
    codes = (each.translate_kernels(module, target) for each in (nvptx, simulated))
    stand_in_cuda.register(kernel.source("ptx"), *codes, target)
    return kernel


def test_checks_that_are_made_at_load_leave_a_call_only_launching():
    kernel, x = (
        registered(plait.compile(CHECKED_AT_LOAD.format(last=1.0), target="cuda")),
        tensor(4),
    )
    assert_array_equal(kernel(x), [4, 6, 6, 4])
    assert logged(lambda: kernel(x)) == ["launch"]
    with pytest.raises(CallError, match="not positive"):
        registered(plait.compile(CHECKED_AT_LOAD.format(last=0.0), target="cuda"))(x)


def test_host_access_goes_through_managed_memory():
    kernel, y = on_card(*HOST_ACCESS), Tensor(resident(np.full(8, 10, np.float32)))
    assert logged(lambda: kernel(tensor(8), y)).count("managed") == 3
    machine.finish()
    assert_array_equal(y.array, 10 + 8 * np.array([8, 10, 6, 5, 4, 3, 2, 1]))


def test_large_shared_memory_is_asked_for_up_to_the_cards_limit():
    kernels = {"big": "() workgroup(%s: memref<60000xi8, #gpu.address_space<workgroup>>) kernel {"}
    functions = f"""func.func @main(%at: memref<1xi32>) {{
      %bytes = memref.load %at[%c0] : memref<1xi32>
      {host_code.launch("big", "%c1", shared="%bytes")}
      return
    }}"""
    kernel = on_card(functions, "i32", "", kernels)
    assert "launch" in logged(lambda: kernel(40_000))
    with pytest.raises(CallError, match=r"cannot launch @big: .* 110,000 bytes.* is 101,376"):
        kernel(50_000)


def test_a_call_runs_on_its_arrays_card_or_on_the_current_one():
    kernel = on_card(*THROUGH_THE_ARENA)
    machine.stack.append(1)
    assert_array_equal(kernel(ramp(8)), 3 * ramp(8))
    assert (machine.stack.pop(), {card for _, card in machine.holders.values()}) == (1, {1})
    for card in (0, 1):
        result = kernel(interface(resident(ramp(8), card)))
        assert result.__dlpack_device__() == (2, card)
        assert_array_equal(result, 3 * ramp(8))


def needing_a_gradient():
    found = tensor(8)
    found.requires_grad = True
    return found


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: ramp(8), "is on the host, but other arrays are on a card"),
        (lambda: [1.0], "must be an array, not list"),
        (lambda: tensor(8, card=1), "is on card 1, but other arrays are on card 0"),
        (lambda: tensor(2, 4), r"must have shape \(\?,\), not \(2, 4\)"),
        (lambda: Tensor(resident(np.ones(8))), "must have dtype float32, not float64"),
        (needing_a_gradient, r"use detach\(\)"),
        (lambda: interface(np.ones(8, "f")), "the driver knows of no memory at 0x"),
        (lambda: interface(resident(ramp(8), card=2)), "not in the card's primary context"),
        (lambda: interface(resident(ramp(8)), mask=True), "it has a mask"),
    ],
)
def test_an_unusable_array_is_named(make, message):
    with pytest.raises(CallError, match=f"'a2'.*{message}"):
        on_card(*AXPY)(1, tensor(8), make())


def test_a_call_is_not_captured_in_a_graph():
    machine.capturing.add(stream := machine.new_stream())
    with pytest.raises(CallError, match="cannot be captured in a CUDA graph"):
        on_card(*REVERSE)(tensor(2, 4), stream=stream)


def test_kept_memory_is_released_before_the_card_is_said_to_be_full(monkeypatch):
    monkeypatch.setattr(Machine, "memory", 8192)
    kernel = on_card(*DYNAMIC)
    for size in (1000, 500, 700):
        assert_array_equal(kernel(ramp(size))[0], ramp(size)[::-1])
    with pytest.raises(
        CallError, match=r"out of memory: 12,288 bytes .* 8,192 are free\nnote: use"
    ):
        kernel(ramp(3000))


def test_all_memory_can_be_given_back():
    kernel = on_card(*THROUGH_THE_ARENA)
    kernel(ramp(8))
    del kernel
    gc.collect()
    release_memory()
    assert not machine.holders and not context.context_of(0).retired


def test_a_fault_on_the_card_is_a_call_error(monkeypatch):
    kernel = on_card(*REVERSE)
    kernel(ramp(2, 4))
    monkeypatch.setattr(Machine, "broken", "an illegal memory access was encountered")
    with pytest.raises(CallError, match=r"illegal memory access.*\nnote: .*cuda-sim"):
        kernel(ramp(2, 4))


@pytest.mark.parametrize(
    "card, architecture", [((7, 5), "sm_75"), ((9, 0), "sm_90a"), ((12, 0), "sm_90")]
)
def test_the_present_card_gives_its_own_limits(monkeypatch, card, architecture):
    monkeypatch.setattr(Machine, "cards", [card])
    target = present_target()
    assert (target.architecture, target.shared_bytes) == (architecture, 99 * 1024)
    assert target.multiprocessors == 46


def test_tensor_maps_are_encoded_once_and_lie_where_ptxas_has_them(monkeypatch):
    monkeypatch.setattr(Machine, "cards", [(9, 0)])
    kernel = plait.compile(source := product(40, 24, 200), target="cuda", numerics="relaxed")
    registered(kernel)
    first, second = (resident(each) for each in inputs_for(kernel))
    machine.log.clear()
    for _ in range(3):
        kernel(Tensor(first, 0), Tensor(second, 0))
    assert machine.log.count("encode") == 2
    offsets, given = parameter_offsets(kernel.source("ptx")), machine.parameters
    assert len(given) == offsets[-1] + 8
    # The stand-in's map starts with its array's address.
    addresses = [given[offset : offset + 8] for offset in offsets]
    assert addresses[:2] == addresses[2:4] and addresses[0] != addresses[1]
    assert_close(kernel, source)


def no_driver(name):
    raise OSError(f"{name}: cannot open shared object file")


@pytest.mark.parametrize(
    "remove, message",
    [
        (lambda m: m.setitem(sys.modules, "pycuda.driver", None), r"pip install 'plait\[cuda\]'"),
        (lambda m: m.setattr(ctypes, "CDLL", no_driver), "there is no NVIDIA driver"),
        (lambda m: m.setattr(Machine, "cards", []), "there is no card.*CUDA_VISIBLE_DEVICES"),
        (lambda m: m.setattr(Machine, "cards", [(7, 0)]), "it is sm_70, and plait needs sm_75"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, remove, message):
    remove(monkeypatch)
    kernel = on_card(*REVERSE)
    for action in (present_target, lambda: kernel(ramp(2, 4))):
        with pytest.raises(TargetError, match=message):
            action()


def test_code_that_the_card_or_its_driver_is_too_old_for_is_refused():
    with pytest.raises(TargetError, match=r'for sm_90, which the Stand-in cannot.*"cuda:sm_80"'):
        on_card(*REVERSE, target="cuda:sm_90")(ramp(2, 4))
    kernel = on_card(*REVERSE)
    machine.modules.clear()
    with pytest.raises(TargetError, match=r"unsupported toolchain.*too old"):
        kernel(ramp(2, 4))
