"""Adds the statements that a declared tree leaves implicit.

A reduction's initialisation goes just outside its outermost reduction loop, and a write cache is
filled first unless its stage overwrites it whole. Each copies the loops of the statement it serves.

    for i, k, j: c += ...      becomes      for i: { for j: c = init;  for k, j: c += ... }
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from plait.nest.affine import Affine
from plait.nest.expr import load
from plait.nest.tree import (
    Alloc,
    Attached,
    Body,
    Loop,
    Node,
    Parent,
    Path,
    Program,
    Range,
    Stage,
    Store,
    walk,
    with_bodies,
)


def with_companions(root: Node, program: Program) -> Body:
    placed = list(walk([root]))
    scopes = {node.buffer: _loops(path) for node, path in placed if isinstance(node, Alloc)}
    ahead: dict[Node, list[Node]] = {}
    initialised: set[str] = set()
    for node, path in placed:
        if isinstance(node, Stage) and node.init is not None:
            loops = _loops(path)
            folded = node.term_variables
            depth = next(
                (n for n, loop in enumerate(loops) if not folded.isdisjoint(loop.variables)),
                len(loops),
            )
            init = _initialisation(node, depth, scopes, program)
            initialised |= init.writes
            nest = _mirrored(init, loops[depth:], "init")
            ahead.setdefault([*loops, node][depth], []).append(nest)
        elif isinstance(node, Stage) and node.pure and node.role == "compute":
            initialised |= node.writes
    for buffer in list(initialised):
        while buffer := program.buffers[buffer].caches:
            initialised.add(buffer)
    fills: dict[str, Node] = {}
    for node, path in placed:
        if isinstance(node, Stage) and node.role == "copy_out" and not node.reads <= initialised:
            own = _loops(path)[len(scopes[min(node.reads)]) :]
            fills[node.name] = _mirrored(_copy_in(node), own, "in")

    def rebuilt(body: Body) -> Body:
        result: list[Node] = []
        for node in body:
            result += ahead.get(node, ())
            if isinstance(node, Stage) and node.init is not None:
                node = replace(node, init=None, role="update")
            elif isinstance(node, Attached) and not node.stages and node.stage in fills:
                node = replace(node, body=(*node.body, fills[node.stage]))
            elif isinstance(node, Parent):
                node = with_bodies(node, [rebuilt(inner) for inner in node.bodies])
            result.append(node)
        return tuple(result)

    return rebuilt((root,))


def _loops(path: Path) -> list[Loop]:
    return [parent for parent in path if isinstance(parent, Loop)]


def _initialisation(
    stage: Stage, depth: int, scopes: dict[str, list[Loop]], program: Program
) -> Stage:
    def target(buffer: str) -> str:
        """A write cache further in does not exist yet."""
        while (source := program.buffers[buffer].caches) and len(scopes[buffer]) > depth:
            buffer = source
        return buffer

    kept = len(stage.axes) - len(stage.reduction)
    dropped = stage.term_variables - stage.element_variables
    return replace(
        stage,
        role="init",
        axes=stage.axes[:kept],
        binding=stage.binding[:kept],
        guards=tuple(guard for guard in stage.guards if guard.variables.isdisjoint(dropped)),
        stores=tuple(
            Store(target(store.buffer), store.indices, value)
            for store, value in zip(stage.stores, stage.init or ())
        ),
        checks=(),
        reduction=(),
        terms=(),
        init=None,
    )


def _copy_in(out: Stage) -> Stage:
    stores = tuple(
        Store(s.value.attribute, s.indices, load(s.buffer, s.indices, s.value.type))
        for s in out.stores
    )
    return replace(out, role="copy_in", stores=stores)


def _mirrored(stage: Stage, loops: Sequence[Loop], suffix: str) -> Node:
    """The stage inside fresh copies of those of the loops that it depends on."""
    used = stage.loop_variables
    names = {v: f"{v}/{suffix}" for loop in loops for v in loop.variables if v in used}
    values = {old: Affine.of(new) for old, new in names.items()}
    nest: Node = replace(
        stage,
        binding=tuple(axis.substitute(values) for axis in stage.binding),
        guards=tuple(guard.substitute(values) for guard in stage.guards),
    )
    for loop in reversed(loops):
        if ranges := tuple(Range(names[v]) for v in loop.variables if v in names):
            nest = Loop(loop.label, ranges, (nest,), loop.kind)
    return nest
