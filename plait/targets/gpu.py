"""Describes NVIDIA cards by compute capability."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from plait.support.diagnostics import nearest, note
from plait.support.errors import TargetError
from plait.targets.cpu import lanes_in

WARP = 32
MOST_THREADS = 1024
"""In one block."""
MOST_BLOCK = (1024, 1024, 64)
MOST_GRID = (2**31 - 1, 65535, 65535)
REGISTERS = 65536
"""Of one multiprocessor."""
PRIVATE_BYTES = 512 * 1024
"""The most memory that one thread can have to itself."""
VECTOR_BYTES = 16
"""The widest load. Every array that a kernel is given is aligned to this."""

Triple = tuple[int, int, int]

# For each architecture: the KiB of shared memory that one block can ask for, and the
# multiprocessors of its usual large card (T4, A100, A10, Orin, L40 and H100).
_ARCHITECTURES = {
    "sm_75": (64, 40),
    "sm_80": (163, 108),
    "sm_86": (99, 72),
    "sm_87": (163, 16),
    "sm_89": (99, 142),
    "sm_90": (227, 132),
    "sm_90a": (227, 132),
}
_SIMULATED = "sm_80"


@dataclass(frozen=True)
class GpuTarget:
    architecture: str
    """Such as `"sm_90"`."""
    shared_bytes: int
    """The most that one block can have."""
    multiprocessors: int
    simulated: bool = False

    @property
    def capability(self) -> int:
        return int(self.architecture.removeprefix("sm_").removesuffix("a"))

    def runs_on(self, capability: int) -> bool:
        """Whether a card of this compute capability, such as 86, can run the target's PTX."""
        exact = self.architecture.endswith("a")
        return capability == self.capability if exact else capability >= self.capability

    def has(self, architecture: str) -> bool:
        """Whether it has the instructions of an architecture such as `"sm_80"`."""
        if architecture.endswith("a"):
            return architecture == self.architecture
        return self.capability >= int(architecture.removeprefix("sm_"))

    def lanes(self, element: str) -> int:
        """How many elements of a type such as `"f32"` one thread loads at once."""
        return lanes_in(VECTOR_BYTES, element)

    def excess(self, grid: Triple, block: Triple, shared_bytes: int = 0) -> str | None:
        """How a launch goes past the card's limits, if it does."""
        if prod(block) > MOST_THREADS:
            return f"a block has {prod(block):,} threads, and the limit is {MOST_THREADS:,}"
        for whole, parts, sizes, limits in (
            ("a block", "threads", block, MOST_BLOCK),
            ("the grid", "blocks", grid, MOST_GRID),
        ):
            for axis, size, limit in zip("xyz", sizes, limits):
                if size > limit:
                    return f"{whole} has {size:,} {parts} along {axis}, and the limit is {limit:,}"
        if shared_bytes > self.shared_bytes:
            limit = f"the limit on {self.architecture} is {self.shared_bytes:,}"
            return f"a block needs {shared_bytes:,} bytes of shared memory, and {limit}"
        return None


def describe_present(name: str, capability: int, shared: int, multiprocessors: int) -> GpuTarget:
    """A real card's target, with the newest architecture that it can run."""
    targets = [GpuTarget(each, shared, multiprocessors) for each in _ARCHITECTURES]
    if runnable := [target for target in targets if target.runs_on(capability)]:
        return runnable[-1]
    needed = f'plait needs {targets[0].architecture} or newer, or the target "cuda-sim"'
    raise TargetError(f"the {name} is too old: it is sm_{capability}, and {needed}")


def describe_card(name: str) -> GpuTarget:
    """The target that `"cuda:sm_90"`, `"cuda-sim"` or `"cuda-sim:sm_90"` names."""
    kind, _, architecture = name.partition(":")
    known = note(f"the known ones are {', '.join(_ARCHITECTURES)}")
    if name == "cuda":
        raise TargetError('name an architecture here, as in "cuda:sm_90"', notes=[known])
    architecture = _SIMULATED if name == "cuda-sim" else architecture
    if architecture not in _ARCHITECTURES:
        notes = [*nearest(architecture, _ARCHITECTURES), known]
        raise TargetError(f"unknown GPU architecture {architecture!r}", notes=notes)
    shared, multiprocessors = _ARCHITECTURES[architecture]
    return GpuTarget(architecture, 1024 * shared, multiprocessors, kind == "cuda-sim")
