"""Stands in for `pycuda.driver`, the driver's library and PyTorch, with no card.

It has PyCUDA 2026.1's signatures and refusals, and runs launches on the simulator. Work on a stream
is put off until something waits for it, so a missing wait gives a wrong result.
"""

import ctypes
import threading
from collections import deque
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import numpy as np

from plait.runtime import jit
from plait.runtime.simulator import Simulator
from plait.runtime.simulator.memory import Heap
from plait.targets import host
from plait.targets.device_code import TENSOR_MAP_OFFSET


class Error(Exception):
    pass


class OutOfMemory(Error):
    pass


def require(condition, reason):
    if not condition:
        raise Error(reason)


class Machine(threading.local):
    """Only the stack of contexts is a thread's own."""

    cards, memory, broken = [(8, 0), (8, 6)], 2**20, None
    heap, lock = Heap(), threading.RLock()
    holders, work, events, modules, capturing, log = {}, {}, {}, {}, set(), []

    def __init__(self):
        self.stack = []

    def card(self):
        require(self.stack, "invalid device context")
        return self.stack[-1]

    def new_stream(self):
        with self.lock:
            self.work[handle := 1000 + len(self.work)] = deque()
        return handle

    def pending(self, stream, card):
        return self.work.setdefault(stream if stream > 2 else (card, stream == 2), deque())

    def put(self, stream, action, card=None):
        with self.lock:
            self.pending(stream, self.card() if card is None else card).append(action)

    def mark(self, stream, card=None):
        """A function that runs what is on the stream now."""
        with self.lock:
            pending, reached = self.pending(stream, self.card() if card is None else card), []
            pending.append(lambda: reached.append(True))

        def wait():
            with self.lock:
                while not reached:
                    pending.popleft()()

        return wait

    def finish(self):
        with self.lock:
            for pending in reversed([*self.work.values()]):
                while pending:
                    pending.popleft()()

    def allocate(self, size, card):
        address = self.heap.allocate(size)
        self.holders[address] = size, card
        return address

    def bytes(self, address, size):
        return self.heap.part(address, size, "use")


machine = Machine()


def _handle(stream):
    if stream is not None and not isinstance(stream, Stream):
        raise TypeError("No registered converter was able to extract a C++ reference to a stream")
    require(stream is None or stream.card == machine.card(), "invalid resource handle")
    return stream.handle if stream else 0


def _waited(wait, what):
    machine.log.append(f"wait for {what}")
    require(not Machine.broken, Machine.broken)
    wait()


class Device:
    def __init__(self, ordinal):
        self._ordinal = ordinal

    count = staticmethod(lambda: len(Machine.cards))

    def __eq__(self, other):
        return self._ordinal == other._ordinal

    def name(self):
        return "Stand-in"

    def compute_capability(self):
        return Machine.cards[self._ordinal]

    def get_attribute(self, attribute):
        return {"shared": 99 * 1024, "multiprocessors": 46}[attribute]

    def retain_primary_context(self):
        return Context(self._ordinal)


class Context:
    def __init__(self, card):
        self.handle, self.push = 500 + card, lambda: machine.stack.append(card)

    pop = staticmethod(lambda: machine.stack.pop())
    get_device = staticmethod(lambda: Device(machine.card()))
    synchronize = staticmethod(lambda: _waited(machine.finish, f"card {machine.card()}"))


class Stream:
    def __init__(self, flags=0):
        self.card, self.handle = machine.card(), machine.new_stream()

    def synchronize(self):
        _waited(machine.mark(_handle(self)), "a stream")


class Event:
    def record(self, stream=None):
        self._wait = machine.mark(_handle(stream))
        return self

    def synchronize(self):
        _waited(self._wait, "a stream")


class Allocation:
    def __init__(self, size):
        require(size > 0, "cuMemAlloc failed: invalid argument")
        if size > mem_get_info()[0]:
            raise OutOfMemory("cuMemAlloc failed: out of memory")
        self._address = machine.allocate(size, machine.card())
        machine.log.append("allocate")

    def __int__(self):
        return self._address

    def free(self):
        assert machine.holders.pop(self._address)[1] == machine.card()
        machine.heap.free(self._address)


def mem_get_info():
    used = sum(size for size, card in [*machine.holders.values()] if card == machine.card())
    return Machine.memory - used, Machine.memory


def managed_empty(shape, dtype, order="C", mem_flags=0):
    require(mem_flags, "cuMemAllocManaged failed: invalid argument")
    machine.log.append("managed")
    return SimpleNamespace(base=Allocation(shape * np.dtype(dtype).itemsize))


def _assign(stream, destination, source):
    machine.put(_handle(stream), lambda: np.copyto(destination, source))


def _memset(dtype):
    def memset(dest, data, size, stream=None):
        _assign(stream, machine.bytes(dest, size * dtype().itemsize).view(dtype), dtype(data))

    return memset


def _encoded(address, *lists):
    return np.array([address, *(n for each in lists for n in each)]).tobytes().ljust(128, b"\0")


class Function:
    def __init__(self, run, words, static, maps):
        self._run, self._words, self._static, self._maps = run, words, static, maps
        self._card, self._allowed = machine.card(), 48 * 1024 - static

    def get_attribute(self, attribute):
        return {"static": self._static}[attribute]

    def set_attribute(self, attribute, value):
        require(attribute == "dynamic" and value + self._static <= 99 * 1024, "invalid argument")
        self._allowed = value

    def _launch_kernel(self, grid, block, parameters, shared, stream, /):
        assert type(grid) is type(block) is tuple
        machine.parameters = parameters
        parameters = parameters[TENSOR_MAP_OFFSET * bool(self._maps) :]
        words = np.frombuffer(parameters[128 * len(self._maps) :], np.uint64).tolist()
        for n, each in enumerate(self._maps):
            strides = [2 * stride for stride in each.strides[1:]]
            wanted = _encoded(words[each.argument], each.sizes, strides, each.box)
            assert parameters[128 * n : 128 * n + 128] == wanted
        require(self._card == machine.card(), "cuLaunchKernel failed: invalid resource handle")
        fits = len(words) == self._words and shared <= self._allowed and min(grid + block) > 0
        require(fits, "cuLaunchKernel failed: invalid argument")
        machine.log.append("launch")
        machine.put(_handle(stream), lambda: self._run(grid, block, shared, words))


def register(ptx, code, simulated, target):
    """Say what loading this PTX is to give."""
    simulator = Simulator(simulated, target)
    simulator._heap = machine.heap

    def function(name, kernel):
        def run(grid, block, shared, words):
            simulator.launch(name, grid, block, shared - kernel.launch_bytes, words, 0)

        return run, kernel.words, kernel.shared_bytes - kernel.launch_bytes, kernel.tensor_maps

    machine.modules[ptx] = {k.symbol: function(name, k) for name, k in code.kernels.items()}


@cache
def restride_on_the_host():
    """The runtime's own kernel, as one thread of the host's."""
    text = files("plait.runtime.cuda").joinpath("restride.ll").read_text()
    text = text.replace("ptx_kernel", "").replace("byval([48 x %axis])", "")
    for name, value in {"tid": 0, "ntid": 1, "ctaid": 0, "nctaid": 1}.items():
        text = text.replace(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}.x()", f"add i32 0, {value}")
    library = jit.load(jit.generate(text, host()), {}, ["plait_restride"])
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 7, ctypes.c_char_p)

    def run(grid, block, shared, words):
        signature(library["plait_restride"])(*words[:7], np.uint64(words[7:]).tobytes())

    return run, 7 + 48 * 3, 0, ()


def module_from_buffer(buffer, options=(), message_handler=None):
    require(machine.stack and buffer.endswith(b"\0"), "cuModuleLoadDataEx failed")
    ptx = buffer[:-1].decode()
    own = ".entry plait_restride" in ptx and {"plait_restride": restride_on_the_host()}
    require(own or ptx in machine.modules, "cuModuleLoadDataEx failed: unsupported toolchain")
    return SimpleNamespace(get_function=lambda name: Function(*(own or machine.modules[ptx])[name]))


driver = SimpleNamespace(
    Error=Error,
    MemoryError=OutOfMemory,
    init=lambda flags=0: require(Machine.cards, "cuInit failed: no CUDA-capable device"),
    Device=Device,
    Context=Context,
    Stream=Stream,
    Event=Event,
    mem_alloc=Allocation,
    mem_get_info=mem_get_info,
    managed_empty=managed_empty,
    module_from_buffer=module_from_buffer,
    memcpy_htod_async=lambda dest, src, stream=None: _assign(
        stream, machine.bytes(dest, src.nbytes), src
    ),
    memcpy_dtoh_async=lambda dest, src, stream=None: _assign(
        stream, dest, machine.bytes(src, dest.nbytes)
    ),
    memcpy_dtod_async=lambda dest, src, size, stream=None: _assign(
        stream, machine.bytes(dest, size), machine.bytes(src, size)
    ),
    memset_d8_async=_memset(np.uint8),
    memset_d16_async=_memset(np.uint16),
    memset_d32_async=_memset(np.uint32),
    mem_attach_flags=SimpleNamespace(GLOBAL=1),
    device_attribute=SimpleNamespace(
        MAX_SHARED_MEMORY_PER_BLOCK_OPTIN="shared", MULTIPROCESSOR_COUNT="multiprocessors"
    ),
    function_attribute=SimpleNamespace(
        SHARED_SIZE_BYTES="static", MAX_DYNAMIC_SHARED_SIZE_BYTES="dynamic"
    ),
)


class Library:
    """libcuda.so.1, as ctypes calls it. Each function returns 0, or None, if it succeeds."""

    def __init__(self, name):
        assert name == "libcuda.so.1"

    def cuEventCreate(self, event, flags):
        with machine.lock:
            event._obj.value = handle = 1 + len(machine.events)
            machine.events[handle] = None

    def cuEventRecord(self, event, stream):
        machine.events[event.value] = machine.mark(stream.value or 0)

    def cuStreamWaitEvent(self, stream, event, flags):
        machine.put(stream.value or 0, machine.events[event.value])

    def cuTensorMapEncodeTiled(self, out, kind, rank, address, sizes, strides, box, steps, *modes):
        """Holds its arguments to what the driver's header asks of them."""
        interleave, swizzle, _, fill = modes
        strides, out = strides[: rank - 1], ctypes.cast(out, ctypes.c_void_p).value
        assert (kind, interleave, fill, [*steps]) == (1, 0, 0, [1] * rank) and 1 <= rank <= 5
        assert out % 64 == address.value % 16 == 0 and all(n % 16 == 0 for n in strides)
        assert max(box) <= 256 and 2 * box[0] == {1: 32, 2: 64, 3: 128}[swizzle]
        ctypes.memmove(out, _encoded(address.value, sizes, strides, box), 128)
        machine.log.append("encode")

    def cuStreamIsCapturing(self, stream, status):
        status._obj.value = stream.value in machine.capturing

    def cuPointerGetAttribute(self, answer, attribute, pointer):
        for start, (size, card) in machine.holders.items():
            if start <= pointer.value < start + size:
                answer._obj.value = {9: card % 2, 1: 500 + card}[attribute]
                return 0
        return 1


class Tensor:
    """PyTorch's, on a NumPy array that stands for device memory."""

    is_cuda, requires_grad = True, False

    def __init__(self, array, card=0):
        self.array, self.card, self.shape, self.dtype = array, card, array.shape, array.dtype.name

    def get_device(self):
        return self.card

    def data_ptr(self):
        return self.array.ctypes.data if self.array.size else 0

    def is_contiguous(self):
        return self.array.flags.c_contiguous

    def stride(self):
        return tuple(stride // self.array.itemsize for stride in self.array.strides)


torch = SimpleNamespace(
    Tensor=Tensor,
    current=0,
    _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda card: torch.current),
    float16="float16",
    float32="float32",
    float64="float64",
)
