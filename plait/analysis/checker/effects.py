"""A statement that updates memory in place runs in the same calls as it did. The other rules prove
what it does where it stands, and would miss that a call does not get there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations

from plait.analysis.checker.context import Illegal
from plait.nest.tree import Case, If, Node, Stage, While, walk

Sides = tuple[int, ...]


def _effects(nodes: Iterable[Node]) -> Iterator[tuple[Stage, Sides]]:
    """Each with the side that it is on, of each branch on data around it."""
    for node, path in walk(nodes):
        if isinstance(node, Stage) and node.role == "compute" and not node.pure:
            steps = zip(path, (*path[1:], node))
            branches = ((at, inner) for at, inner in steps if isinstance(at, If | While))
            yield node, tuple(int(inner in at.bodies[1]) for at, inner in branches)


def check_branches(before: Iterable[Node], after: Iterable[Node]) -> None:
    """For the nests that an edit has replaced, and those that stand in their place."""
    had = {stage.serial: sides for stage, sides in _effects(before)}
    for stage, sides in _effects(after):
        if had.get(stage.serial, sides) != sides:
            example = "it updates memory in place, whichever way that branch goes"
            raise Illegal(f"{stage.name} would move across a branch on data", stage, example)


def check_versions(case: Case) -> None:
    for side, other in permutations(case.bodies):
        there = {stage.serial for stage, _ in _effects(other)}
        for stage in (stage for stage, _ in _effects(side) if stage.serial not in there):
            raise Illegal(
                f"{stage.name} would run in only one version of a specialized nest",
                stage,
                "it updates memory in place, whatever the sizes",
                "place it first, and then specialize",
            )
