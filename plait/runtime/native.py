"""Loads the routines that compiled code calls, once for the process, and supplies their threads."""

from __future__ import annotations

import os
import signal
from ctypes import CDLL, CFUNCTYPE, PYFUNCTYPE, c_int32, c_int64, c_void_p, py_object
from importlib.resources import files

from plait.runtime import jit
from plait.support.forking import new_lock
from plait.targets import CpuTarget, host
from plait.targets.translation import ALLOCATE, CLOCK, FREE, PARALLEL

HEADER_BYTES = 64
"""How far a block's data is from its start."""

_PAUSES = {"x86_64": "llvm.x86.sse2.pause()", "aarch64": "llvm.aarch64.hint(i32 1)"}
_MADV_HUGEPAGE = "call i32 @madvise(ptr %start, i64 %bytes, i32 14)"
_ROUTINES = "start_workers forget_workers obtain retire recover_spares detach free_all enter"


def routines(target: CpuTarget, *more: str) -> str:
    """The LLVM IR of the pool and the heap, and of more of this package's files."""
    names = ("native.ll", "pool.ll", "heap.ll", *more)
    advice = _MADV_HUGEPAGE if "linux" in target.triple else ""
    texts = [files("plait.runtime").joinpath(name).read_text() for name in names]
    own = {
        "pause()": f"call void @{_PAUSES[target.architecture]}",
        "prefer_huge_pages(ptr %start, i64 %bytes)": advice,
    }
    texts += [f"define internal void @{head} {{ {body} ret void }}" for head, body in own.items()]
    return "\n".join(texts)


class Native:
    """Never unloaded: its workers may be running its code until the process ends."""

    def __init__(self) -> None:
        code = jit.generate_cached(routines(host(), "entry.ll"), host())
        for_kernels = ALLOCATE, FREE, PARALLEL, CLOCK
        exports = [*for_kernels, *(f"plait_{name}" for name in _ROUTINES.split())]
        self._library = library = jit.load(code, {}, exports)
        self.symbols = {name: library[name] for name in for_kernels}
        # A CFUNCTYPE releases the GIL, which is worth it only for what may take long.
        self.enter = CFUNCTYPE(c_int32, c_void_p, py_object)(library["plait_enter"])
        self.obtain = PYFUNCTYPE(c_void_p, c_int64)(library["plait_obtain"])
        self.retire = PYFUNCTYPE(None, c_void_p)(library["plait_retire"])
        self.detach = PYFUNCTYPE(c_void_p, c_void_p, c_void_p)(library["plait_detach"])
        self.free_all = PYFUNCTYPE(None, c_void_p)(library["plait_free_all"])
        self._start_workers = CFUNCTYPE(None, c_int64)(library["plait_start_workers"])
        self.threads = 1
        """How many the pool has, the caller included."""
        self._lock = new_lock()
        os.register_at_fork(after_in_child=self._after_fork)

    def provide(self, threads: int) -> None:
        """Grow the pool to this many threads."""
        if threads <= self.threads:
            return
        with self._lock:
            # Workers inherit the mask, which leaves signals to the threads that can act on them.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                self._start_workers(threads - 1)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self.threads = max(self.threads, threads)

    def _after_fork(self) -> None:
        for name in ("plait_forget_workers", "plait_recover_spares"):
            PYFUNCTYPE(None)(self._library[name])()
        self.threads = 1


def return_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MiB, unless it is asked for them."""
    if trim := getattr(CDLL(None), "malloc_trim", None):
        trim(0)


_loading = new_lock()
_native: Native | None = None


def native() -> Native:
    global _native
    if _native is None:
        with _loading:
            _native = _native or Native()
    return _native
