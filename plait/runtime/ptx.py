"""Optimises kernels' LLVM IR and writes it as PTX, which takes no CUDA toolkit and no card."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from plait.runtime import jit
from plait.targets import GpuTarget

# The first version of the PTX ISA that knows each architecture. A driver refuses any version that
# is newer than itself.
_VERSIONS = {
    "sm_75": 63,
    "sm_80": 70,
    "sm_86": 71,
    "sm_87": 74,
    "sm_89": 78,
    "sm_90": 78,
    "sm_90a": 80,
}


class Optimized(NamedTuple):
    llvm: str
    ptx: str


def optimize(text: str, target: GpuTarget) -> Optimized:
    machine = _machine(target.architecture)
    with jit.optimized(text, machine) as module:
        # Generating code changes the module, so its text is taken first.
        return Optimized(str(module), machine.emit_assembly(module))


@cache
def _machine(architecture: str) -> llvm.TargetMachine:
    features = f"+ptx{_VERSIONS[architecture]}"
    return jit.backend("nvptx64-nvidia-cuda").create_target_machine(architecture, features, opt=3)
