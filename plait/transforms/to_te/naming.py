"""Chooses the names by which schedules address imported stages."""

from __future__ import annotations

from collections.abc import Container

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import set_name
from plait.dialects.shapes import is_tensor
from plait.dialects.structure import body_of, data
from plait.support.names import Names


def _mnemonic(op: Operation) -> str:
    return op.name.partition(".")[2]


def name_stages(function: Operation, converted: Container[str]) -> Names:
    """Give the first result of each op that becomes a stage the name of that stage.

    `%conv = …` keeps its name, and a numbered value is named for its op: `matmul0`, `matmul1`.
    """
    ops = list(function.walk())
    names = Names(value.name_hint for value in body_of(function).args if is_tensor(value))
    existing = (op for op in ops if op.name.startswith("te.") and "name" in op.properties)
    names.reserve(data(op, "name") for op in existing)
    stages = [op for op in ops if op.name in converted and any(map(is_tensor, op.results))]
    for op in sorted(stages, key=lambda op: op.results[0].name_hint is None):
        written = op.results[0].name_hint
        set_name(op.results[0], names.claim(written) if written else names.numbered(_mnemonic(op)))
    return names


def name_store(op: Operation, memref: SSAValue, names: Names) -> str:
    """The name of the stage in which the op writes a memref."""
    return names.claim(memref.name_hint) if memref.name_hint else names.numbered(_mnemonic(op))
