"""An intrinsic does what its nest does, and the loops that its lanes share do not race.

That the nest has the intrinsic's form is found when it is matched. An instruction also runs the
points past the nest's edges, so each of those must either land in a cell that holds no element, or
add a product of two zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from plait.analysis.checker.context import Illegal
from plait.analysis.checker.dependences import carried
from plait.analysis.checker.statements import Statement, element_text, equal, statements_of
from plait.analysis.isl import find
from plait.nest.affine import Affine, between, negation
from plait.nest.reductions import has_floats
from plait.nest.tensor_cores.fragments import Lanework
from plait.nest.tensor_cores.matching import Tensorized, Use
from plait.nest.threads import Teamwork, uses_hardware
from plait.nest.tree import Loop, Node, Program, walk
from plait.support.errors import ScheduleError


def check_intrinsics(root: Node, program: Program) -> list[str]:
    """Returns the stages whose float terms are regrouped."""
    if not uses_hardware(root) or (lanes := (work := Teamwork(root, program)).lanes) is None:
        return []
    stages = [*(nest.stage for nest in lanes.tensorized.values()), *lanes.folds.values()]
    regrouped = list(filter(has_floats, stages))
    if regrouped:
        message = f"tensor cores add the terms of {regrouped[0].name} in an order of their own"
        program.require_relaxed(message)
    if checking := next((stage for stage in root.stages if stage.checks), None):
        message = f"a lane that failed a check of {checking.name} would leave the others waiting"
        raise ScheduleError(message)
    for node, path in work.paths.items():
        if isinstance(node, Loop) and not lanes.roots.isdisjoint((*path, node)):
            _check_lanes(node, lanes, root, program)
        elif isinstance(node, Loop) and node.kind == "vector" and node in work.collective:
            raise ScheduleError(f"the lanes would have to meet in the vector loop {node.name}")
    statements = statements_of(root, {})
    for nest in lanes.tensorized.values():
        _check_edges(nest, statements, work)
    return [stage.name for stage in regrouped]


def _check_lanes(loop: Loop, lanes: Lanework, root: Node, program: Program) -> None:
    inside = [node for node, _ in walk([loop]) if isinstance(node, Loop)]
    spread = lanes.spread_loops(tuple(inside))
    if loop.kind == "vector" and (spread or any(each.intrinsic for each in inside)):
        raise ScheduleError(f"{loop.name} is vectorized, but a warp's lanes share its work")
    if loop in spread and (held := next((each for each in inside if each.intrinsic), None)):
        raise ScheduleError(f"the lanes share the trips of {loop.name}, and all run {held.name}")
    varies = not loop.limit_variables.isdisjoint(lanes.spread)
    if varies and spread and loop not in spread:
        raise ScheduleError(f"the lanes would make different trips of {loop.name}")
    watched = loop.writes if loop in spread else loop.writes - lanes.fragments.keys()
    is_folded = any(loop.stages == (stage,) for stage in lanes.folds.values()) and any(
        loop is inner for fold in lanes.folds for inner, _ in walk([fold])
    )
    if spread and watched and not is_folded and (racing := watched & carried(program, root, loop)):
        raise ScheduleError(
            f"the trips of {loop.name} run on different lanes, and depend on each other through "
            f"{min(racing)}"
        )


def _check_edges(nest: Tensorized, statements: Sequence[Statement], work: Teamwork) -> None:
    own = next(statement for statement in statements if statement.stage is nest.stage)
    counts = {**nest.repeats, **dict(zip(nest.axes, nest.intrinsic.extents))}
    full = [c for level in own.levels if level.variable not in counts for c in level.constraints]
    full += [c for name, count in counts.items() for c in between(0, Affine.of(name), count)]
    result, *factors = nest.uses
    live = list(_written(result, own, statements, "'"))
    for edge in nest.edges:
        # A factor that is not a tile is loaded under a mask.
        tiles = [] if nest.cuts_results(edge) else [u for u in factors if u.buffer in work.tiles]
        filled = [way for use in tiles for way in _written(use, own, statements, "''")]
        for element, factor in product(live, [[]] if nest.cuts_results(edge) else filled):
            if (point := find([*full, negation(edge), *element, *factor])) is not None:
                raise _overhang(nest, element_text(result.buffer, result.indices, point))


def _written(
    use: Use, own: Statement, statements: Sequence[Statement], mark: str
) -> Iterator[list[Affine]]:
    """Each way in which another statement can write the element that an operand has."""
    for other in statements:
        same = other.allocations.get(use.buffer) == own.allocations.get(use.buffer)
        for access in other.accesses([use.buffer], True) if same and other is not own else ():
            view = other.other(own.scope(use.buffer), mark)
            yield [*view.constraints, *equal(use.indices, view.element(access))]


def _overhang(nest: Tensorized, element: str) -> Illegal:
    return Illegal(
        f"the nest is not {nest.intrinsic.name}: it stops short of a whole instruction",
        nest.stage,
        f"the instruction would add terms to {element} that the nest does not",
        "only the last tile of a cache may be partial, so split by multiples of its sizes",
    )
