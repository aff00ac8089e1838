"""Loads native.ll, once for the process, and keeps its pool supplied with threads."""

from __future__ import annotations

import os
import signal
import threading
from ctypes import CFUNCTYPE, c_int64, c_void_p
from importlib.resources import files

from plait.runtime import jit
from plait.targets import host
from plait.targets.translation import ALLOCATE, FREE, PARALLEL

_PAUSES = {"x86_64": "llvm.x86.sse2.pause()", "aarch64": "llvm.aarch64.hint(i32 1)"}
_ROUTINES = ("start_workers", "forget_workers", "detach", "free_detached", "free_all")


class Native:
    """Never unloaded: its workers may be running its code until the process ends."""

    def __init__(self) -> None:
        target = host()
        hint = _PAUSES[target.architecture]
        pause = f"define internal void @pause() {{ call void @{hint} ret void }}"
        source = files("plait.runtime").joinpath("native.ll").read_text() + pause
        exports = [ALLOCATE, FREE, PARALLEL, *(f"plait_{name}" for name in _ROUTINES)]
        self._library = library = jit.load(jit.optimize(source, target), target, {}, exports)
        self.symbols = {name: library[name] for name in (ALLOCATE, FREE, PARALLEL)}
        self.detach = CFUNCTYPE(c_void_p, c_void_p, c_void_p)(library["plait_detach"])
        self.free_detached = CFUNCTYPE(None, c_void_p)(library["plait_free_detached"])
        self.free_all = CFUNCTYPE(None, c_void_p)(library["plait_free_all"])
        self._start_workers = CFUNCTYPE(None, c_int64)(library["plait_start_workers"])
        self._forget_workers = CFUNCTYPE(None)(library["plait_forget_workers"])
        self._threads = 1
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._after_fork)

    def provide(self, threads: int) -> None:
        """Grow the pool to this many threads, the caller included."""
        if threads <= self._threads:
            return
        with self._lock:
            # Workers inherit the mask, which leaves signals to the threads that can act on them.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                self._start_workers(threads - 1)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self._threads = max(self._threads, threads)

    def _after_fork(self) -> None:
        self._forget_workers()
        self._threads = 1
        self._lock = threading.Lock()


_loading = threading.Lock()
_native: Native | None = None


def native() -> Native:
    global _native
    with _loading:
        _native = _native or Native()
        return _native
