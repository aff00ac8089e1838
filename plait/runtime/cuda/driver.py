"""Loads PyCUDA and the driver, finds the cards, and says what to do if one of them is missing."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from plait.support.diagnostics import note
from plait.support.errors import CallError, TargetError
from plait.targets.device_code import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, TensorMap
from plait.targets.gpu import GpuTarget, describe_present

_WITHOUT_A_CARD = note(
    'the target "cuda-sim" runs with no card, and one such as "cuda:sm_90" compiles with none'
)
_AFTER_A_FAULT = note(
    "if a kernel has faulted, the card is unusable until the process restarts; "
    'the target "cuda-sim" can find the access'
)
_DISABLE_TIMING = 2
_POINTER_CONTEXT, _POINTER_CARD = 1, 9
_UINT16, _NO_INTERLEAVE, _PROMOTE_128_BYTES, _FILL_WITH_ZEROS = 1, 0, 2, 0
_SWIZZLES = {32: 1, 64: 2, 128: 3}


class Driver:
    """`api` is `pycuda.driver`. It cannot name a stream or a pointer that another library made,
    so the methods here, which must, call the driver's own library."""

    def __init__(self) -> None:
        try:
            import pycuda.driver  # pyright: ignore[reportMissingImports]

            self._library = ctypes.CDLL("libcuda.so.1")
        except (ImportError, OSError) as error:
            if isinstance(error, ModuleNotFoundError):
                message = "running on a card needs PyCUDA: pip install 'plait[cuda]'"
            elif "libcuda" in str(error):
                message = f"there is no NVIDIA driver ({error}): install one, as nvidia-smi needs"
            else:
                message = f"PyCUDA does not load ({error}): rebuild it for this driver"
            raise TargetError(message, notes=[_WITHOUT_A_CARD]) from None
        self.api: Any = pycuda.driver
        try:
            self.api.init()
            self.cards = [self.api.Device(n) for n in range(self.api.Device.count())]
            reason = "the driver lists none"
        except self.api.Error as error:
            self.cards, reason = [], str(error)
        if not self.cards:
            advice = "check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES allows it"
            raise TargetError(f"there is no card ({reason}): {advice}", notes=[_WITHOUT_A_CARD])

    def current_card(self) -> int:
        """That of this thread's current context, whichever library set it, or else the first."""
        try:
            return self.cards.index(self.api.Context.get_device())
        except self.api.Error:
            return 0

    def capability(self, card: int) -> int:
        major, minor = self.cards[card].compute_capability()
        return 10 * major + minor

    def target(self, card: int) -> GpuTarget:
        device, names = self.cards[card], self.api.device_attribute
        shared = device.get_attribute(names.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        multiprocessors = device.get_attribute(names.MULTIPROCESSOR_COUNT)
        return describe_present(device.name(), self.capability(card), shared, multiprocessors)

    def new_event(self) -> c_void_p:
        event = c_void_p()
        self._require(self._library.cuEventCreate(byref(event), _DISABLE_TIMING))
        return event

    def order(self, first: int, then: int, event: c_void_p) -> None:
        """Make the stream `then` wait for what has been put on `first` so far."""
        library = self._library
        if code := library.cuEventRecord(event, c_void_p(first)) or library.cuStreamWaitEvent(
            c_void_p(then), event, 0
        ):
            self._require(code)

    def is_capturing(self, stream: int) -> bool:
        status = c_int()
        self._require(self._library.cuStreamIsCapturing(c_void_p(stream), byref(status)))
        return bool(status.value)

    def place_of(self, address: int) -> tuple[int, int | None] | None:
        """The card that holds the memory and the context that made it, if the driver knows it."""
        card, context, ask = c_int(), c_void_p(), self._library.cuPointerGetAttribute
        if ask(byref(card), _POINTER_CARD, c_void_p(address)):
            return None
        ask(byref(context), _POINTER_CONTEXT, c_void_p(address))
        return card.value, context.value

    def encode(self, described: TensorMap, address: int) -> bytes:
        """The tensor map of the array at an address. Outside the array, its elements are zero."""
        room = ctypes.create_string_buffer(TENSOR_MAP_BYTES + TENSOR_MAP_ALIGNMENT)
        start, rank = -ctypes.addressof(room) % TENSOR_MAP_ALIGNMENT, len(described.sizes)
        code = self._library.cuTensorMapEncodeTiled(
            *(byref(room, start), _UINT16, rank, c_void_p(address)),
            (c_uint64 * rank)(*described.sizes),
            (c_uint64 * rank)(*(2 * stride for stride in described.strides[1:])),
            (c_uint32 * rank)(*described.box),
            (c_uint32 * rank)(*[1] * rank),
            _NO_INTERLEAVE,
            _SWIZZLES[2 * described.box[0]],
            _PROMOTE_128_BYTES,
            _FILL_WITH_ZEROS,
        )
        self._require(code)
        return room.raw[start : start + TENSOR_MAP_BYTES]

    def _require(self, code: int) -> None:
        if code:
            text = c_char_p()
            self._library.cuGetErrorString(code, byref(text))
            raise failure(text.value.decode() if text.value else f"error {code}")


def failure(reason: object) -> CallError:
    return CallError(f"the CUDA driver reports: {reason}", notes=[_AFTER_A_FAULT])


@cache
def driver() -> Driver:
    return Driver()


def present_target() -> GpuTarget:
    """The target that `"cuda"` names: the current card."""
    return driver().target(driver().current_card())
