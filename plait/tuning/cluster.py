"""A `dask.distributed` cluster as machines. The workers on one host are one machine."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from distributed import Client, KilledWorker
from distributed.comm.addressing import get_address_host

from plait.support.diagnostics import note
from plait.support.errors import PlaitError
from plait.tuning.machines import MOST_SLOTS, Machine, Slot
from plait.tuning.sandbox import Failed, Lost, exchange_in_kept, packed, unpacked

_CONNECTING_SECONDS = _JOINING_SECONDS = 3
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 15
"""Beyond a call's own limit, for starting a sandbox and for the network."""


class Cluster:
    def __init__(self, address: str) -> None:
        advice = [note("'dask scheduler' prints its address, and 'dask worker ADDRESS' joins it")]
        if not isinstance(address, str) or not address:
            message = f"a cluster is given by its scheduler's address, and not by {address!r}"
            raise PlaitError(message, notes=advice)
        try:
            self._client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
        except Exception as error:
            # What answers at a wrong address can make Dask raise anything.
            reason = str(error).partition("\n")[0] or type(error).__name__
            message = f"cannot reach the cluster at '{address}': {reason}"
            raise PlaitError(message, notes=advice) from None
        with suppress(TimeoutError):
            self._client.wait_for_workers(1, _JOINING_SECONDS)
        hosts = sorted({get_address_host(worker) for worker in _threads(self._client)})
        self.machines: list[Machine] = [_Host(self._client, name) for name in hosts]
        if not hosts:
            self.close()
            raise PlaitError(f"the cluster at '{address}' has no workers", notes=advice)

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(_CONNECTING_SECONDS)


def _threads(client: Any) -> dict[str, int]:
    """Of each worker. Without a scheduler there are none."""
    with suppress(OSError, RuntimeError, CancelledError):
        return client.nthreads() if client.status == "running" else {}
    return {}


@dataclass
class _Host:
    client: Client
    name: str

    def slots(self) -> Sequence[Slot]:
        each = (
            [_Thread(self.client, worker, number) for number in range(count)]
            for worker, count in sorted(_threads(self.client).items())
            if get_address_host(worker) == self.name
        )
        return [slot for layer in zip_longest(*each) for slot in layer if slot][:MOST_SLOTS]


@dataclass
class _Thread:
    client: Client
    worker: str
    number: int

    def call(self, limit: float, function: Callable[..., Any], *arguments: object) -> Any:
        if self.client.status != "running":
            raise Lost
        request = packed(limit, function, *arguments)
        with warnings.catch_warnings():
            # Compiled code holds its packed weights, and is sent with each task all the same.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self.client.submit(
                exchange_in_kept, self.number, request, workers=[self.worker], pure=False
            )
        # Dask would wait for ever for the one worker that may run the task.
        for _ in range(round((limit + _GRACE_SECONDS) / _POLL_SECONDS)):
            try:
                reply = future.result(_POLL_SECONDS)
            except TimeoutError:
                if self.worker in _threads(self.client):
                    continue
                break
            except (CancelledError, KilledWorker, OSError):
                break
            except Exception as error:
                raise Failed("crashed", f"{type(error).__name__}: {error}") from None
            return unpacked(reply)
        raise Lost
