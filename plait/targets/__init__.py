"""Machine descriptions."""

from __future__ import annotations

from dataclasses import replace

from plait.support.diagnostics import note
from plait.support.errors import TargetError
from plait.targets.cpu import CpuTarget, describe_cpu, host, require_runnable
from plait.targets.gpu import GpuTarget, describe_card

__all__ = ["CpuTarget", "GpuTarget", "Target", "host", "require_runnable", "resolve"]

Target = CpuTarget | GpuTarget

MOST_THREADS = 1024

_FORMS = note(
    'a target is "cpu", "cpu:<triple>:<cpu>" as in "cpu:x86_64-linux-gnu:haswell", '
    '"cuda" or "cuda-sim", or one of those two with an architecture, as in "cuda:sm_90"'
)


def resolve(name: str, threads: int | None = None) -> Target:
    """The target of this name. A CPU has a core for each thread, or else this host's cores."""
    if threads is not None and (type(threads) is not int or not 1 <= threads <= MOST_THREADS):
        raise TargetError(f"threads must be from 1 to {MOST_THREADS}, and not {threads!r}")
    match name.split(":") if isinstance(name, str) else []:
        case ["cuda" | "cuda-sim"] | ["cuda" | "cuda-sim", _]:
            if threads is not None:
                raise TargetError(f"threads is for a CPU, and the target is {name!r}")
            return describe_card(name)
        case ["cpu"]:
            machine = host()
        case ["cpu", triple, cpu]:
            machine = describe_cpu(triple, cpu)
        case _:
            raise TargetError(f"unknown target {name!r}", notes=[_FORMS])
    return replace(machine, cores=threads or machine.cores)
