"""Finds the buffers that depend on no argument."""

from __future__ import annotations

from plait.nest.tree import Program


def constant_buffers(program: Program) -> set[str]:
    """Those that hold the same values in every call, and so are computed only once."""
    found = {name for name, buffer in program.buffers.items() if buffer.role == "constant"}
    for stage in program.stages:
        parts = (*stage.domain, *stage.terms, *stage.expressions)
        if (
            stage.pure
            and not stage.context
            and stage.reads - stage.writes <= found
            and all(program.buffers[name].role == "temporary" for name in stage.writes)
            and all(part.variables <= set(stage.axes) for part in parts)
        ):
            found |= stage.writes
    return found
