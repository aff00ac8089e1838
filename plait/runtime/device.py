"""What a GPU program's host code needs of a card, or of the simulator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from plait.targets.gpu import Triple

ANY_STREAM = -1
"""For `free`: work on any stream may still use the memory."""


class Device(Protocol):
    """Holds one module's kernels. Work happens in the order in which it is asked for.

    Addresses are integers. A `stream` is the driver's handle, which the simulator ignores.
    """

    def allocate(self, size: int, stream: int, managed: bool = False) -> int:
        """Memory aligned to 256 bytes. The host can address it too if it is `managed`."""
        ...

    def free(self, address: int, stream: int) -> None:
        """The garbage collector may call this, at any time and on any thread."""
        ...

    def upload(self, destination: int, source: int, size: int, stream: int) -> None:
        """From the host, whose memory may change as soon as this returns."""
        ...

    def download(self, destination: int, source: int, size: int, stream: int) -> None:
        """To the host, where the data is when this returns."""
        ...

    def copy(self, destination: int, source: int, size: int, stream: int) -> None: ...

    def fill(self, destination: int, element: bytes, count: int, stream: int) -> None: ...

    def launch(
        self,
        kernel: str,
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        words: Sequence[int],
        stream: int,
    ) -> None:
        """`shared_bytes` is the dynamic shared memory that the program asks for."""
        ...

    def synchronize(self, stream: int) -> None: ...
