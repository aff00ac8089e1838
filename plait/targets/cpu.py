"""Describes CPUs: this host, and a table of others to compile for."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from plait.support.diagnostics import nearest, note
from plait.support.errors import TargetError

LINE_BYTES, PAGE_BYTES = 64, 4096

WIDEST_VECTOR = 64
"""A longer vector loop runs in strips of the processor's own width."""

WIDEST_TRANSPOSITION = 32
"""The most lanes that are transposed in registers."""


@dataclass(frozen=True)
class CpuTarget:
    triple: str
    cpu: str
    """The core that code is tuned for. It adds no instructions to `features`."""
    features: frozenset[str]
    """Every extension that code may use, in LLVM's spelling."""
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    has_masks: bool
    """Whether a masked load, store or operation costs as little as a plain one."""
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int
    cores: int

    @property
    def identity(self) -> str:
        """All of it, as text that is the same in every process."""
        return repr({**vars(self), "features": sorted(self.features)})

    @property
    def architecture(self) -> str:
        """`"x86_64"` or `"aarch64"`."""
        return _architecture(self.triple)

    @property
    def has_masked_loads(self) -> bool:
        """Whether those at least are cheap. The first Zen runs them as microcode."""
        return "avx" in self.features and self.cpu != "znver1"

    @property
    def streams_quickly(self) -> bool:
        """Whether a few cores write to memory faster past the caches than through them."""
        return self.cpu.startswith("znver")

    def lanes(self, element: str) -> int:
        """How many elements of a type such as `"f32"` fill one vector register."""
        return lanes_in(self.vector_bytes, element)


def lanes_in(vector_bytes: int, element: str) -> int:
    bits = 64 if element == "index" else int(element.lstrip("bfi"))
    return vector_bytes * 8 // next(width for width in (8, 16, 32, 64) if width >= bits)


_V1 = "sse2"
_V2 = f"{_V1} sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf"
_V3 = f"{_V2} avx avx2 fma f16c bmi bmi2 lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ICELAKE = f"{_V4} avx512vnni avx512vbmi avx512vbmi2 avx512bitalg avx512vpopcntdq avx512ifma gfni"
_ARMV8 = "neon fp-armv8"
_ARMV8_2 = f"{_ARMV8} lse fullfp16 dotprod"

_GENERIC_CACHES = (32, 512, 8192)

# For each architecture and core: its features, and its L1, L2 and L3 data caches in KiB.
_CORES: dict[str, dict[str, tuple[str, tuple[int, int, int]]]] = {
    "x86_64": {
        "x86-64": (_V1, _GENERIC_CACHES),
        "x86-64-v2": (_V2, _GENERIC_CACHES),
        "x86-64-v3": (_V3, _GENERIC_CACHES),
        "x86-64-v4": (_V4, (32, 1024, 16384)),
        "haswell": (_V3, (32, 256, 8192)),
        "broadwell": (_V3, (32, 256, 8192)),
        "skylake": (_V3, (32, 256, 8192)),
        "alderlake": (f"{_V3} avxvnni", (48, 1280, 24576)),
        "znver1": (_V3, (32, 512, 8192)),
        "znver2": (_V3, (32, 512, 16384)),
        "znver3": (_V3, (32, 512, 32768)),
        "skylake-avx512": (_V4, (32, 1024, 32768)),
        "cascadelake": (f"{_V4} avx512vnni", (32, 1024, 32768)),
        "icelake-client": (_ICELAKE, (48, 512, 8192)),
        "icelake-server": (_ICELAKE, (48, 1280, 49152)),
        "tigerlake": (_ICELAKE, (48, 1280, 12288)),
        "sapphirerapids": (f"{_ICELAKE} avx512bf16 avx512fp16", (48, 2048, 65536)),
        "emeraldrapids": (f"{_ICELAKE} avx512bf16 avx512fp16", (48, 2048, 65536)),
        "znver4": (f"{_ICELAKE} avx512bf16", (32, 1024, 32768)),
        "znver5": (f"{_ICELAKE} avx512bf16", (48, 1024, 32768)),
    },
    "aarch64": {
        "generic": (_ARMV8, _GENERIC_CACHES),
        "cortex-a72": (_ARMV8, (32, 1024, 1024)),
        "cortex-a76": (_ARMV8_2, (64, 512, 2048)),
        "neoverse-n1": (_ARMV8_2, (64, 1024, 32768)),
        "neoverse-n2": (_ARMV8_2, (64, 1024, 32768)),
        "neoverse-v1": (_ARMV8_2, (64, 1024, 32768)),
        "neoverse-v2": (_ARMV8_2, (64, 1024, 32768)),
        "apple-m1": (_ARMV8_2, (128, 3072, 12288)),
        "apple-m2": (_ARMV8_2, (128, 4096, 16384)),
    },
}


def describe_cpu(triple: str, cpu: str) -> CpuTarget:
    cores = _CORES[_architecture(triple)]
    if cpu not in cores:
        known = note(f"the known ones are {', '.join(cores)}")
        raise TargetError(f"unknown CPU {cpu!r} for {triple}", notes=[*nearest(cpu, cores), known])
    features, caches = cores[cpu]
    return _describe(triple, cpu, frozenset(features.split()), caches)


def host() -> CpuTarget:
    return replace(_host_core(), cores=_usable_cores())


def require_runnable(target: CpuTarget) -> None:
    """Refuse a target whose code this process could not execute."""
    here = _host_core()
    if target.architecture != here.architecture or _system(target) != _system(here):
        reason = f"this host is {here.triple}"
    elif missing := target.features - here.features:
        reason = f"this host ({here.cpu}) lacks {', '.join(sorted(missing))}"
    else:
        return
    raise TargetError(
        f"cannot run code for {target.triple} {target.cpu}: {reason}",
        notes=[note('compile with target "cpu" to run here')],
    )


def _architecture(triple: str) -> str:
    first = triple.partition("-")[0]
    architecture = {"arm64": "aarch64", "amd64": "x86_64"}.get(first, first)
    if architecture not in _CORES:
        known = note(f"plait compiles for {' and '.join(_CORES)}")
        raise TargetError(f"unknown architecture in the triple {triple!r}", notes=[known])
    return architecture


def _system(target: CpuTarget) -> str:
    """The object format, which settles the calling convention on the architectures above."""
    return llvm.get_object_format(target.triple)


def _describe(
    triple: str, cpu: str, features: frozenset[str], caches: tuple[int, ...]
) -> CpuTarget:
    arm, masks = _architecture(triple) == "aarch64", features >= set(_V4.split())
    l1, l2, l3 = (1024 * size for size in caches)
    return CpuTarget(
        triple=triple,
        cpu=cpu,
        features=features,
        vector_bytes=64 if masks else 32 if "avx" in features else 16,
        vector_registers=32 if masks or arm else 16,
        has_fma=arm or "fma" in features,
        has_masks=masks,
        l1_bytes=l1,
        l2_bytes=l2,
        l3_bytes=l3,
        cores=_usable_cores(),
    )


@cache
def _host_core() -> CpuTarget:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = frozenset(name for name, on in llvm.get_host_cpu_features().items() if on)
    _, typical = _CORES[_architecture(triple)].get(cpu, ("", _GENERIC_CACHES))
    measured = _cache_sizes()
    caches = tuple(measured.get(level, size) for level, size in enumerate(typical, 1))
    return _describe(triple, cpu, features, caches)


def _cache_sizes() -> dict[int, int]:
    """KiB of data cache by level, as far as the operating system tells."""
    return {
        int((size.parent / "level").read_text()): int(size.read_text().strip().removesuffix("K"))
        for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        if (size.parent / "type").read_text().strip() != "Instruction"
    }


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
