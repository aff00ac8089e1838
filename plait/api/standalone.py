"""`compile_object`: compiles ahead of time, for programs in C."""

from __future__ import annotations

from os import PathLike
from typing import NamedTuple

from plait.api.kernel import recorded
from plait.api.pipeline import planned
from plait.api.schedule import Schedule
from plait.api.sources import Source
from plait.lowering.llvm import translate
from plait.runtime.c_header import CFunction, require_identifier
from plait.runtime.standalone import object_file
from plait.support.errors import TargetError
from plait.targets import CpuTarget, resolve


class ObjectFile(NamedTuple):
    code: bytes
    header: str


def compile_object(
    source: Source | Schedule,
    name: str,
    entry: str = "main",
    target: str = "cpu",
    numerics: str | None = None,
    auto: bool = True,
    threads: int | None = None,
    records: str | PathLike[str] | None = None,
) -> ObjectFile:
    """`name` is the C function's. The other arguments are those of `compile`."""
    require_identifier(name)
    is_card = str(target).startswith("cuda")
    if is_card or not isinstance(machine := resolve(target, threads), CpuTarget):
        raise TargetError(f"an object file is for a CPU, and not for the target '{target}'")
    plan = planned(source, entry, machine, numerics, auto, recorded(records, machine, auto))
    function = CFunction(name, plan.parameters, plan.results, plan.written)
    translation = translate(plan.lowered(), plan.name, machine)
    return ObjectFile(object_file(function, translation, machine), function.header())
