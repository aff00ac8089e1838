"""A card's primary context, which other libraries use too, and the streams that work goes on."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Hashable
from typing import Any

from plait.runtime.cuda.driver import driver, failure
from plait.runtime.cuda.pool import Pool, drain
from plait.support.errors import CallError

DEFAULT_STREAM = 0
LEGACY_STREAM = 1
"""The default stream again, as the array protocols name it."""
_PER_THREAD_STREAM = 2
_NON_BLOCKING = 1


def identify(stream: int) -> Hashable:
    """What is equal for two handles only if they mean one stream."""
    if stream == _PER_THREAD_STREAM:
        return threading.current_thread()
    return DEFAULT_STREAM if stream == LEGACY_STREAM else stream


class Context:
    def __init__(self, card: int) -> None:
        self.card, self.driver, self.api = card, driver(), driver().api
        try:
            self.primary = self.driver.cards[card].retain_primary_context()
        except self.api.Error as error:
            advice = "nvidia-smi shows whether other processes hold it, or all of its memory"
            raise CallError(f"cannot use card {card} ({error}): {advice}") from None
        self.pool = Pool(self.api)
        self.streams: dict[int, Any] = {DEFAULT_STREAM: None}
        """PyCUDA's name for each stream that plait puts work on."""
        self.retired: list[Any] = []
        """The modules of kernels that have gone. PyCUDA can free one only in its context."""
        self.default = Queue(self, DEFAULT_STREAM, DEFAULT_STREAM)
        self._queues: dict[Hashable, Queue] = {DEFAULT_STREAM: self.default}
        self._events: dict[Hashable, ctypes.c_void_p] = {}
        self._lock = threading.Lock()
        # Never destroyed: at exit, PyCUDA would warn of all that another thread had made.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def queue(self, stream: int) -> Queue:
        if found := self._queues.get(stream):
            return found
        with self._lock, self.default:
            if (identity := identify(stream)) not in self._queues:
                own = self.api.Stream(_NON_BLOCKING)
                self.streams[own.handle] = own
                self._queues[identity] = Queue(self, stream, own.handle)
            return self._queues[identity]

    def order(self, first: int, then: int) -> None:
        """Make one stream wait for what is on another so far. The context must be current."""
        # An event marks only one stream, so another thread can only move it later.
        identity = identify(first)
        if (event := self._events.get(identity)) is None:
            event = self._events[identity] = self.driver.new_event()
        self.driver.order(first, then, event)

    def unload_retired(self) -> None:
        with self._lock:
            if count := len(self.retired):
                self.api.Context.synchronize()
                del self.retired[:count]


class Queue:
    """Inside `with queue:` the context is current, and work on the stream `own` is ordered as if
    it were on the caller's `stream`.

    PyCUDA launches only on the default stream and on streams that it made. So every other stream
    has one of plait's beside it, which waits for it on the way in, and it for that on the way out.
    """

    def __init__(self, context: Context, stream: int, own: int) -> None:
        self.context, self.stream, self.own = context, stream, own
        self.identity = identify(stream)
        self.lent = context.pool.new_shelf()
        """Freed blocks that work on `stream` may still use, until `own` has next waited for it."""
        self._push, self._pop = context.primary.push, context.primary.pop

    def __enter__(self) -> None:
        try:
            self._push()
        except self.context.api.Error as error:
            raise failure(error) from None
        if self.own:
            try:
                self._follow()
            except BaseException:
                self._pop()
                raise

    def _follow(self) -> None:
        context = self.context
        if context.driver.is_capturing(self.stream):
            reason = "the graph would use memory that plait hands out again"
            raise CallError(f"a call cannot be captured in a CUDA graph: {reason}")
        freed = [*drain(self.lent)] if self.lent else ()
        context.order(self.stream, self.own)
        for address in freed:
            context.pool.give(address, self.own)

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        try:
            if self.own:
                self.context.order(self.own, self.stream)
        finally:
            # PyCUDA aborts the process if a thread ends with a context on its stack.
            self._pop()
        if error is not None and isinstance(error, self.context.api.Error):
            raise failure(error) from None


_contexts: dict[int, Context] = {}
_opening = threading.Lock()


def context_of(card: int | None) -> Context:
    """That of the card with this number, or of the current one."""
    card = driver().current_card() if card is None else card
    if card not in _contexts:
        with _opening:
            _contexts[card] = _contexts.get(card) or Context(card)
    return _contexts[card]


def release_memory() -> None:
    """Wait for every card in use, and give the driver the memory that plait keeps for reuse."""
    for context in [*_contexts.values()]:
        with context.default:
            context.pool.release()
            context.unload_retired()
