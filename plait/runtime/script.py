"""Records the launches of host code that depends on nothing but addresses, to repeat them.

The host code is run twice with made-up addresses and no device. A word that differs between the
runs is a pointer, and the difference says which array it points into.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from plait.runtime.host_program import Call, HostProgram
from plait.runtime.signature import Signature
from plait.support.errors import CallError
from plait.targets.gpu import Triple

_APART = 2**48
_MOST_LAUNCHES = 10_000


class _Launch(NamedTuple):
    kernel: str
    grid: Triple
    block: Triple
    shared_bytes: int
    words: list[int]


class _Rehearsal(Call):
    def __init__(self, program: HostProgram, addresses: list[int]) -> None:
        """The last address is the arena's."""
        super().__init__(program, 0)
        *arguments, self._arena = addresses
        self.launches: list[_Launch] = []
        self.run(program.entry, arguments)

    def reserve(self, size: int, managed: bool = False) -> int:
        return self._arena

    def start(self, name: str, grid: Triple, block: Triple, shared: int, words: list[int]) -> None:
        self.launches.append(_Launch(name, grid, block, shared, words))
        if len(self.launches) > _MOST_LAUNCHES:
            self._give_up()

    def _give_up(self, *_: int) -> NoReturn:
        raise CallError("it cannot be recorded")

    allocate = free = copy = fill = _give_up  # pyright: ignore[reportAssignmentType]


class Script:
    def __init__(self, program: HostProgram, arrays: int) -> None:
        self._device, self._arena_bytes = program.device, program.entry.arena_bytes
        together = _Rehearsal(program, [_APART] * (arrays + 1))
        apart = _Rehearsal(program, [(n + 2) * _APART for n in range(arrays + 1)])
        self._launches = [
            (*first[:4], [_source(a, b) for a, b in zip(first.words, second.words)])
            for first, second in zip(together.launches, apart.launches)
        ]

    def play(self, addresses: Sequence[int], stream: int) -> None:
        """The addresses are those of the arguments, and then of the results."""
        device = self._device
        arena = self._arena_bytes and device.allocate(self._arena_bytes, stream)
        try:
            bases = 0, *addresses, arena
            for kernel, grid, block, shared, sources in self._launches:
                words = [bases[base] + offset for base, offset in sources]
                device.launch(kernel, grid, block, shared, words, stream)
        finally:
            if arena:
                device.free(arena, stream)


def _source(together: int, apart: int) -> tuple[int, int]:
    """A word as an offset from a base. Base 0 is the number 0, and base n + 1 is array n."""
    return (0, together) if together == apart else ((apart - together) // _APART, together - _APART)


def record(program: HostProgram, signature: Signature) -> Script | None:
    """The program's script, if it only launches kernels, and does the same in every call."""
    varies = signature.dynamic_axes or signature.returned_words or program.translation.host_access
    if varies or program.code.failures or any(p.kind == "scalar" for p in signature.parameters):
        return None
    try:
        return Script(program, len(signature.parameters) + len(signature.results))
    except CallError:
        return None
