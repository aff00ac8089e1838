"""What the author of a pass or a plugin needs from plait. The IR itself is xDSL's."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.base import location_of
from plait.dialects.builder import Builder
from plait.dialects.structure import producer
from plait.support.diagnostics import Diagnostic
from plait.support.errors import VerifyError
from plait.support.remarks import emit
from plait.transforms.greedy import rewrite_greedily
from plait.transforms.op_pass import OpPass
from plait.transforms.patterns import Replacement, pattern

__all__ = [
    "Builder",
    "OpPass",
    "Replacement",
    "error",
    "location_of",
    "pattern",
    "producer",
    "remark",
    "rewrite_greedily",
    "warning",
]


def remark(op: Operation, message: str) -> None:
    emit(Diagnostic(message, location_of(op), "remark"))


def warning(op: Operation, message: str) -> None:
    emit(Diagnostic(message, location_of(op), "warning"))


def error(op: Operation, message: str) -> VerifyError:
    """To raise."""
    return VerifyError(message, location_of(op))
