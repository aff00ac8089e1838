"""plait: a tensor compiler whose schedules change a program's speed, and never its results."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plait.support.diagnostics import Diagnostic, Location
from plait.support.errors import (
    CallError,
    ParseError,
    PlaitError,
    ScheduleError,
    TargetError,
    VerifyError,
)

if TYPE_CHECKING:
    from plait import te
    from plait.api.artifact import Report
    from plait.api.context import Context
    from plait.api.fixed_point import from_fixed, to_fixed
    from plait.api.intrinsics import declare_intrinsic
    from plait.api.kernel import Kernel, compile
    from plait.api.pipeline import interpret
    from plait.api.schedule import Schedule
    from plait.api.standalone import ObjectFile, compile_object
    from plait.parser import parse
    from plait.tuning.findings import Tuned
    from plait.tuning.session import tune

__all__ = [
    "CallError",
    "Context",
    "Diagnostic",
    "Kernel",
    "Location",
    "ObjectFile",
    "ParseError",
    "PlaitError",
    "Report",
    "Schedule",
    "ScheduleError",
    "TargetError",
    "Tuned",
    "VerifyError",
    "compile",
    "compile_object",
    "declare_intrinsic",
    "from_fixed",
    "interpret",
    "parse",
    "te",
    "to_fixed",
    "tune",
]

# These load on first use, so that `plait-opt` starts without LLVM and isl.
_HOMES = dict.fromkeys(["Kernel", "compile"], "plait.api.kernel") | {
    "Context": "plait.api.context",
    "ObjectFile": "plait.api.standalone",
    "compile_object": "plait.api.standalone",
    "Report": "plait.api.artifact",
    "Schedule": "plait.api.schedule",
    "declare_intrinsic": "plait.api.intrinsics",
    "from_fixed": "plait.api.fixed_point",
    "interpret": "plait.api.pipeline",
    "parse": "plait.parser",
    "to_fixed": "plait.api.fixed_point",
    "tune": "plait.tuning.session",
    "Tuned": "plait.tuning.findings",
}


def __getattr__(name: str) -> Any:
    if name == "te":
        return import_module("plait.te")
    if name not in _HOMES:
        raise AttributeError(f"module 'plait' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
