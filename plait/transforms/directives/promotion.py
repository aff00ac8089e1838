"""Recognises a temporary memref that explicit loops fill once, so that it moves like a tensor."""

from __future__ import annotations

from dataclasses import replace

from plait.nest.affine import Affine, between
from plait.nest.expr import index
from plait.nest.tree import Alloc, Loop, Program, Stage
from plait.transforms.directives.lookup import find_stage, replaced


def promoted(program: Program, name: str) -> Program:
    """The program with this stage pure, if it can be that. Otherwise the program as it is."""
    placed = find_stage(program, name)
    stage = placed.stage
    if stage.pure or stage.role != "compute" or len(stage.stores) != 1 or placed.attachment:
        return program
    [store] = stage.stores
    buffer = program.buffers[store.buffer]
    context = len(stage.axes) - len(buffer.shape)
    own = stage.axes[max(context, 0) :]
    box = {c for axis, size in zip(own, buffer.shape) for c in between(0, Affine.of(axis), size)}
    if (
        buffer.role != "temporary"
        or buffer.caches
        or stage.checks
        or store.indices != tuple(map(index, own))
        or {c for c in stage.domain if not c.variables.isdisjoint(own)} != box
    ):
        return program
    pure = replace(stage, pure=True, context=context)
    nest = replace(placed, stage=pure).nest
    nest = stage if nest is pure else nest
    around = placed.path[: placed.path.index(nest)] if isinstance(nest, Loop) else placed.path
    body = next(b for b in (around[-1].bodies if around else [program.body]) if nest in b)
    at, family = body.index(nest), {b for b in program.buffers if program.root(b) == buffer.name}

    def is_other_user(user: Stage) -> bool:
        return user is not stage and not family.isdisjoint(user.reads | user.writes)

    later = [s for node in body[at + 1 :] for s in node.stages if is_other_user(s)]
    is_sole_writer = all(s.role == "copy_in" or family.isdisjoint(s.writes) for s in later)
    if (
        nest.stages != (stage,)
        or not family.isdisjoint(stage.reads)
        or not any(isinstance(node, Alloc) and node.buffer == buffer.name for node in body[:at])
        or len(later) != sum(map(is_other_user, program.stages))
        or not is_sole_writer
        or any(not set(stage.domain) - box <= set(user.domain) for user in later)
    ):
        return program
    return replaced(program, placed.root, {stage: [pure]})
