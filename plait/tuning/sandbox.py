"""Runs functions in another process, whose hanging or crashing costs only that call.

It is started as a command, since `multiprocessing` would import the user's script again, and
gives a Dask worker no children.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from plait.support.errors import PlaitError

_IDLE_SECONDS = 120
"""After which a process ends, so that a cluster keeps none for a search that has gone."""


class Failed(Exception):
    """A call gave no result. Its arguments are the outcome in a word or two, and the reason."""

    def __str__(self) -> str:
        return ": ".join(filter(None, self.args))


class Lost(Exception):
    """The machine has gone, or the search is over. The call is not to blame."""


class Sandbox:
    """For one call at a time. Any thread may close it."""

    def __init__(self) -> None:
        self._lock, self._is_closed = threading.Lock(), False
        self._start()

    def _start(self) -> None:
        self._connection, far = Pipe()
        # Idle BLAS threads spin, and would slow down what is being timed.
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        with far:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                env=os.environ | variables,
                start_new_session=True,
            )

    def call(self, limit: float, function: Callable[..., Any], *arguments: object) -> Any:
        """`limit` is in seconds. Raises `Failed` or `Lost`."""
        return unpacked(self.exchange(packed(limit, function, *arguments)))

    def exchange(self, request: bytes) -> bytes:
        with self._lock:
            if self._is_closed:
                raise Lost
            if self._process.poll() is not None:
                self._connection.close()
                self._start()
        try:
            self._connection.send_bytes(request)
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            status = self._process.wait()
        if self._is_closed:
            raise Lost
        if status == -signal.SIGALRM:
            return pickle.dumps(Failed("too slow", ""))
        reason = signal.strsignal(-status) if status < 0 else f"status {status}"
        return pickle.dumps(Failed("crashed", reason))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._process.kill()
            self._process.wait()


def packed(limit: float, function: Callable[..., Any], *arguments: object) -> bytes:
    return pickle.dumps((limit, function, arguments))


def unpacked(reply: bytes) -> Any:
    if isinstance(result := pickle.loads(reply), Failed):
        raise result
    return result


_kept: dict[int, tuple[threading.Lock, Sandbox]] = {}
_keeping = threading.Lock()


def exchange_in_kept(number: int, request: bytes) -> bytes:
    """What a Dask worker runs. It keeps its sandboxes from task to task."""
    with _keeping:
        if number not in _kept:
            _kept[number] = threading.Lock(), Sandbox()
    lock, sandbox = _kept[number]
    with lock:
        return sandbox.exchange(request)


def serve(connection: Connection) -> None:
    # The alarm's default action ends even native code, and needs no parent to be alive.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    # A collection in the middle of a measurement would be timed with it.
    gc.disable()
    while connection.poll(_IDLE_SECONDS):
        request = connection.recv_bytes()
        try:
            limit, function, arguments = pickle.loads(request)
            signal.setitimer(signal.ITIMER_REAL, max(limit, 1e-3))
            result = function(*arguments)
        except Failed as failure:
            result = failure
        except PlaitError as error:
            result = Failed("refused", error.diagnostic.message)
        except Exception as error:
            result = Failed("crashed", f"{type(error).__name__}: {error}")
        signal.setitimer(signal.ITIMER_REAL, 0)
        gc.collect(0)
        connection.send_bytes(pickle.dumps(result))


if __name__ == "__main__":
    # By its own name, or what it raises would be of classes that the parent does not know.
    from plait.tuning import sandbox

    sandbox.serve(Connection(int(sys.argv[1])))
