"""Cuts some nests out of a program, as a program of their own that can be compiled and timed.

What they share with other nests becomes an argument. Float constants lose their data, on which no
schedule depends.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass, replace

from plait.dialects.scalars import is_float
from plait.nest.tree import Alloc, Buffer, Case, Let, Node, Program, Stage, walk
from plait.records.structure import Structure


@dataclass(frozen=True)
class Piece:
    program: Program
    """All but its temporaries and constants are passed in, though only scalars have ports."""
    key: str
    """The same for equal kernels, whatever their names and the program around them."""
    names: tuple[str, ...]
    stages: tuple[str, ...]
    """The kernel's own. Any others work out its sizes, or check its indices."""
    chosen: frozenset[str]
    """The stages that the user has scheduled."""


def cut_out(
    program: Program, nests: Collection[Node], constants: Set[str], chosen: Set[str]
) -> Piece:
    """`constants` has the buffers that are computed at load."""
    own = tuple(node for node in program.body if node in nests)
    buffers = _buffers(program, own, constants)
    structure = Structure(own, buffers, chosen)
    nodes = {*own, *_prelude(program, own)}
    buffers = _buffers(program, nodes, constants) | buffers
    for node in nodes.difference(own):
        buffers |= {name: program.buffers[name] for name in node.writes}
    inside = {name for name, buffer in buffers.items() if buffer.role == "temporary"}
    body = (n for n in program.body if n in nodes or (isinstance(n, Alloc) and n.buffer in inside))
    scalars = tuple(p for p in program.arguments if p.kind == "scalar" and p.buffer in buffers)
    alone = Program("kernel", scalars, (), buffers, tuple(body), program.numerics)
    stages = tuple(stage.name for node in own for stage in node.stages)
    return Piece(alone, structure.key, structure.names, stages, frozenset(chosen) & set(stages))


def _buffers(program: Program, nodes: Collection[Node], constants: Set[str]) -> dict[str, Buffer]:
    """Those that the nodes use, in the roles that they have once the other nodes are gone."""
    written = set[str]().union(*(node.writes for node in nodes))
    used = written.union(*(node.reads for node in nodes))
    others = (node for node in program.body if node not in nodes)
    shared = set[str]().union(*(node.reads | node.writes for node in others))
    filled = {name for node in nodes for s in node.stages if s.pure for name in s.writes}
    found = {}
    for name, buffer in program.buffers.items():
        if name not in used:
            continue
        if buffer.role == "temporary" and name in written and name not in shared:
            found[name] = buffer if buffer.caches in used else replace(buffer, caches=None)
            continue
        is_constant = name in constants and name not in written
        role = "constant" if is_constant else "result" if name in filled else "argument"
        data = buffer.data if is_constant and not is_float(buffer.element) else None
        found[name] = replace(buffer, role=role, data=data, caches=None)
    return found


def _prelude(program: Program, own: tuple[Node, ...]) -> list[Node]:
    """The statements that work out the nests' sizes, and the checks that keep them in bounds."""
    found: list[Node] = []
    symbols = symbols_in(own, program)
    integers = _integers(own, program)
    for node in reversed(program.body[: program.body.index(own[-1])]):
        if isinstance(node, Alloc) or node in own:
            continue
        if isinstance(node, Let):
            is_needed = node.symbol in symbols
        elif node.writes:
            made = [program.buffers[name] for name in node.writes]
            is_scalar = all(each.role == "temporary" and not each.shape for each in made)
            is_needed = isinstance(node, Stage) and is_scalar and node.writes <= integers
        else:
            tested = symbols_in([node], program)
            is_needed = not (node.reads.isdisjoint(integers) and tested.isdisjoint(symbols))
        if is_needed:
            found.append(node)
            symbols |= symbols_in([node], program)
            integers |= _integers([node], program)
    return found


def _integers(nodes: Iterable[Node], program: Program) -> set[str]:
    read = (name for node in nodes for name in node.reads)
    return {name for name in read if not is_float(program.buffers[name].element)}


def symbols_in(nodes: Iterable[Node], program: Program) -> set[str]:
    """The dynamic sizes that the nodes, or the buffers that they use, depend on."""
    names: set[str] = set()
    for node, _ in walk(nodes):
        if isinstance(node, Stage):
            shapes = (n for name in node.reads | node.writes for n in program.buffers[name].shape)
            parts = (*node.domain, *node.terms, *node.guards, *node.expressions, *shapes)
            names.update(*(part.variables for part in parts))
        elif isinstance(node, Case):
            names.update(*(condition.variables for condition in node.conditions))
    return {name for name in names if name.startswith("%")}
