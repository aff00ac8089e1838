"""Records what host code asks of a device for one set of sizes and scalars, to repeat it.

The host code is run twice with made-up addresses and no device. A word that differs between the
runs is a pointer, and the difference says which array it points into.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from plait.runtime.host_program import Call, HostProgram
from plait.runtime.signature import Shape, Signature
from plait.support.errors import CallError
from plait.targets.gpu import Triple

_APART = 2**48
_MOST_STEPS = 10_000


class Launch(NamedTuple):
    kernel: str
    grid: Triple
    block: Triple
    shared_bytes: int
    words: list[Any]


class Script(NamedTuple):
    """Each word of a launch is a base's number and an offset from it. The bases are the number 0,
    and the addresses of the arguments, the results and the workspace's blocks."""

    launches: list[Launch]
    results: list[Shape]
    workspace: list[int]
    """The size of each block."""


class _Rehearsal(Call):
    """Base n is at n times `spacing`. A freed block serves the next request of its size."""

    def __init__(
        self, program: HostProgram, signature: Signature, arguments: Sequence[Any], spacing: int
    ) -> None:
        super().__init__(program, 0)
        self.launches: list[Launch] = []
        self.blocks: dict[int, int] = {}
        self._idle: defaultdict[int, list[int]] = defaultdict(list)
        self._spacing, self._ports = spacing, len(arguments) + len(signature.results)
        words = [
            argument.address if parameter.kind == "scalar" else n * spacing
            for n, (parameter, argument) in enumerate(zip(signature.parameters, arguments), 1)
        ]
        results = enumerate(signature.results, 1 + len(arguments))
        words += signature.sizes(arguments)
        words += [n * spacing for n, result in results if None not in result.shape]
        self.returned = self.run(program.entry, words, signature.returned_words)

    def reserve(self, size: int, managed: bool = False) -> int:
        if self._idle[size]:
            return self._idle[size].pop()
        base = 1 + self._ports + len(self.blocks)
        if managed or base > _MOST_STEPS:
            self._give_up()
        self.blocks[base] = size
        return base * self._spacing

    def free(self, address: int) -> None:
        self._idle[self.blocks[address // self._spacing]].append(address)

    def start(self, name: str, grid: Triple, block: Triple, shared: int, words: list[int]) -> None:
        self.launches.append(Launch(name, grid, block, shared, words))
        if len(self.launches) > _MOST_STEPS or self.program.code.kernels[name].is_checked:
            self._give_up()

    def _give_up(self, *_: int) -> NoReturn:
        raise CallError("it cannot be recorded")

    copy = fill = _give_up  # pyright: ignore[reportAssignmentType]


def record(program: HostProgram, signature: Signature, arguments: Sequence[Any]) -> Script | None:
    """The script of a call that has succeeded, if it only allocates and launches. The arguments
    have a `shape`, and each scalar an `address` on the host."""
    if program.translation.host_access:
        return None
    try:
        near, far = (_Rehearsal(program, signature, arguments, n * _APART) for n in (1, 2))
    except CallError:
        return None
    shapes: list[Any] = [result.shape for result in signature.results]
    ports = 1 + len(arguments) + len(shapes)
    bases = {n: n for n in range(ports)}
    for position, address, shape, _ in signature.returned(near.returned):
        base, offset = divmod(address, _APART)
        if offset or near.blocks.pop(base, None) is None:
            return None
        bases[base], shapes[position] = 1 + len(arguments) + position, shape
    bases |= {base: n for n, base in enumerate(near.blocks, ports)}

    def source(word: int, other: int) -> tuple[int, int]:
        return bases[(other - word) // _APART], word - (other - word)

    launches = [
        first._replace(words=[*map(source, first.words, second.words)])
        for first, second in zip(near.launches, far.launches)
    ]
    return Script(launches, shapes, [*near.blocks.values()])
