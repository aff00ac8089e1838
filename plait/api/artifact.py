"""All that a compile makes, as plain data. Loading it needs none of the compiler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plait.runtime.jit import MachineCode
from plait.runtime.ptx import Optimized
from plait.support.arguments import Parameter
from plait.support.diagnostics import Diagnostic
from plait.targets import Target
from plait.targets.device_code import DeviceCode
from plait.targets.translation import Translation

Sizes = tuple[int | None, ...]
"""None is a size that the call decides."""


@dataclass(frozen=True)
class Report:
    launches: int
    """The GPU launches of a call, or else its top-level loop nests. One in a loop counts once."""
    grids: list[tuple[Sizes, Sizes]]
    """Each GPU launch's grid and block. A CPU kernel has none."""
    buffers: Mapping[str, Sizes]
    """The allocated shape of each intermediate that is not inlined."""
    reordered: list[str]
    """The stages whose float reductions were reordered."""


@dataclass(frozen=True)
class Kernels:
    """What runs on a GPU."""

    code: DeviceCode
    for_card: Optimized | None
    """The simulator has no use for this."""


@dataclass(frozen=True)
class Artifact:
    target: Target
    parameters: Sequence[Parameter]
    results: Sequence[Parameter]
    written: tuple[int, ...]
    is_stateful: bool
    schedule: str
    report: Report
    translation: Translation
    """What runs on the CPU: the whole program, or a GPU program's host code."""
    code: MachineCode | Kernels
    diagnostics: tuple[Diagnostic, ...] = ()
    """The remarks and warnings of the compile."""

    @property
    def weight_bytes(self) -> int:
        return sum(each.size for each in self.translation.globals if each.data is not None)
