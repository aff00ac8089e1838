"""Finds the buffers that a warp's lanes hold between them, and the loops that follow from that.

An intrinsic fixes which lane has each element of its operands in registers: those buffers are
*fragments*. Whatever else touches one has to run on the lane that has the element, so its loop
along that dimension is *spread* over the lanes, and the other local buffers that it touches become
fragments too. A fragment with no dimension along some of the lanes has a copy in each of those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from plait.nest.affine import Affine
from plait.nest.facts import Facts
from plait.nest.reductions import combiners
from plait.nest.tensor_cores.intrinsics import SCOPES, Digit, Spread, own_index, period
from plait.nest.tensor_cores.matching import Surroundings, Tensorized, allocation_for
from plait.nest.tree import Access, Alloc, Loop, Node, Path, Program, Stage, walk
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError


class Fragment(NamedTuple):
    spreads: dict[int, Spread]
    """By dimension."""
    extents: list[int]

    def layout(self, indices: Sequence[Affine]) -> tuple[Affine, ...]:
        """Where an element is among those of its lane."""
        return tuple(own_index(i, self.spreads.get(n, ())) for n, i in enumerate(indices))

    @property
    def own_extents(self) -> list[int]:
        periods = (period(self.spreads.get(n, ())) for n in range(len(self.extents)))
        ends = [Affine(size + -size % step) for size, step in zip(self.extents, periods)]
        return [end.constant for end in self.layout(ends)]


def _bound(path: Path) -> list[Loop]:
    return [node for node in path if isinstance(node, Loop) and node.is_bound]


class Lanework:
    """For the nodes under one root, some of which are tensorized."""

    def __init__(self, paths: Mapping[Node, Path], program: Program, facts: Facts) -> None:
        self._paths, self._program, self._facts = paths, program, facts
        marked = (node for node in paths if isinstance(node, Loop) and node.intrinsic)
        nests = [Tensorized(loop, paths[loop], facts) for loop in marked]
        self.tensorized: dict[Node, Tensorized] = {nest.root: nest for nest in nests}
        self.lanes = nests[0].intrinsic.lanes
        if any(nest.intrinsic.lanes != self.lanes for nest in nests):
            raise ScheduleError("one launch cannot have intrinsics of warps and of warpgroups")
        self.fragments: dict[str, Fragment] = {}
        self.spread: dict[str, Spread] = {}
        """By the loops' variables."""
        self.stages = {nest.stage for nest in nests}
        """Those that all the lanes come to."""
        self._known: dict[Alloc, Surroundings] = {}
        for nest in nests:
            self._seed(nest)
        others = [node for node in paths if isinstance(node, Stage) and node not in self.stages]
        while any([self._follow(stage) for stage in others]):
            pass
        self.folds = {
            loop: stage for stage in others if stage in self.stages if (loop := self._fold(stage))
        }
        """The spread loops whose trips only add terms to one element, each with its stage."""
        self.roots = {self._root(stage) for stage in self.stages}
        """The largest nodes that the lanes go through with no barrier."""

    def spread_loops(self, path: Path) -> list[Loop]:
        loops = (node for node in path if isinstance(node, Loop))
        return [loop for loop in loops if not self.spread.keys().isdisjoint(loop.variables)]

    def _local(self, buffer: str, path: Path) -> Alloc | None:
        alloc = allocation_for(buffer, path)
        if alloc is None or self._program.buffers[buffer].shared:
            return None
        return alloc if _bound(self._paths[alloc]) == _bound(path) else None

    def _hold(self, alloc: Alloc) -> Fragment:
        name, extents = alloc.buffer, [size.value for size in alloc.extents or ()]
        if alloc.folds or self._program.buffers[name].layout or None in extents:
            raise ScheduleError(
                f"{name} is held in the lanes' registers, and so needs a constant size, no fold "
                "and no layout"
            )
        return self.fragments.setdefault(name, Fragment({}, [size or 1 for size in extents]))

    def _seed(self, nest: Tensorized) -> None:
        for use in nest.uses:
            alloc, spreads = self._local(use.buffer, nest.path), use.operand.spreads
            if alloc is None and use is nest.uses[0]:
                raise ScheduleError(
                    f"the accumulator {use.buffer} is not in a warp's registers",
                    notes=[note("cache_write it, or compute it, inside all the bound loops")],
                )
            if alloc is None or spreads is None:
                continue
            fragment, corner, reach = self._hold(alloc), nest.corner(use), nest.reach(use)
            for dimension, spread in zip(use.dimensions, spreads):
                if reach is None or (corner[dimension] % period(spread)).value != 0:
                    raise ScheduleError(f"the instruction's tiles of {use.buffer} are not aligned")
                self._agree(fragment.spreads, dimension, spread, use.buffer)
            fragment.extents[:] = map(max, fragment.extents, reach or ())

    @staticmethod
    def _agree(spreads: dict[Any, Spread], key: object, spread: Spread, buffer: str) -> None:
        if spread and spreads.setdefault(key, spread) != spread:
            raise ScheduleError(
                f"{buffer} would have to be dealt out among the lanes in two ways",
                notes=[note('a cache in the space "shared" can pass it from one to the other')],
            )

    def _size(self) -> tuple[int, ...]:
        dimensions = sum(len(fragment.spreads) for fragment in self.fragments.values())
        return len(self.stages), len(self.spread), len(self.fragments), dimensions

    def _follow(self, stage: Stage) -> bool:
        """Take in what a stage implies, and say whether any of it was new."""
        path, before = self._paths[stage], self._size()
        is_apart = self.fragments.keys().isdisjoint(stage.reads | stage.writes)
        if is_apart and not self.spread_loops(path):
            return False
        self.stages.add(stage)
        for access in stage.accesses:
            if alloc := self._local(access.buffer, path):
                self._follow_access(stage, access, alloc)
            elif access.buffer in self.fragments:
                raise ScheduleError(f"{stage.name} would use {access.buffer} from other threads")
        return self._size() != before

    def _follow_access(self, stage: Stage, access: Access, alloc: Alloc) -> None:
        if alloc not in self._known:
            self._known[alloc] = Surroundings(self._paths[alloc], self._facts)
        known, fragment, name = self._known[alloc], self._hold(alloc), access.buffer
        if None in access.indices:
            raise ScheduleError(f"{name} is held in registers, and its indices must be affine")
        indices = [known.resolve(i.substitute(stage.bound_axes)) for i in access.indices if i]
        for dimension, index in enumerate(known.relative(indices, alloc)):
            for variable in index.variables & self.spread.keys():
                self._agree(fragment.spreads, dimension, self.spread[variable], name)
            if spread := fragment.spreads.get(dimension):
                self._agree(self.spread, self._stepper(stage, name, index, spread), spread, name)

    def _stepper(self, stage: Stage, buffer: str, index: Affine, spread: Spread) -> str:
        """The variable that decides which lane has the element."""
        loops = (node for node in reversed(self._paths[stage]) if isinstance(node, Loop))
        for variable in (v for loop in loops for v in reversed(loop.variables)):
            if ((index - Affine.of(variable)) % period(spread)).value == 0:
                return variable
        raise ScheduleError(
            f"the lanes hold {buffer} between them, and no loop of {stage.name} steps through it "
            f"from a multiple of {period(spread)}"
        )

    def digits(self, path: Path) -> list[Digit]:
        """Those of the lane's number that the spread loops on a path take."""
        variables = (v for loop in self.spread_loops(path) for v in loop.variables)
        return [digit for variable in variables for digit in self.spread.get(variable, ())]

    def _fold(self, stage: Stage) -> Loop | None:
        """The outermost spread loop that does not move what the stage writes, if there is one."""
        path, kept = self._paths[stage], self.fragments.keys() & stage.writes
        taken = [
            d.lane_step << n for d in self.digits(path) for n in range(d.radix.bit_length() - 1)
        ]
        if len(set(taken)) < len(taken):
            raise ScheduleError(f"two loops of {stage.name} would each need the same lanes")
        if kept and kept != stage.writes:
            raise ScheduleError(f"{stage.name} would write both registers and memory")
        moving = stage.element_variables
        for loop in self.spread_loops(path) if stage.reduction else ():
            if moving.isdisjoint(self.spread.keys() & loop.variables):
                inside = path[path.index(loop) :]
                alone = all(isinstance(n, Loop) and not n.body[1:] for n in inside)
                still = all(moving.isdisjoint(n.variables) for n in inside if isinstance(n, Loop))
                near = all(d.lane_step * d.radix <= SCOPES["warp"] for d in self.digits(inside))
                if not (alone and still and near and combiners(stage)):
                    raise ScheduleError(
                        f"the lanes cannot join the terms of {stage.name} along {loop.name}",
                        notes=[note("it must be an innermost sum or the like, within each warp")],
                    )
                return loop
        return None

    def _root(self, stage: Stage) -> Node:
        path = self._paths[stage]
        if threads := next((x for x in _bound(path) if x.kind in ("thread.x", "threads")), None):
            raise ScheduleError(
                f"{threads.name} is bound to {threads.kind}, which the intrinsic's lanes take",
                notes=[note("bind a block's warps to thread.y and thread.z")],
            )
        root: Node = stage
        for node in reversed(path):
            if not self._needs_no_barrier(node):
                break
            root = node
        own = (nest.root for nest in self.tensorized.values() if nest.stage is stage)
        for needed in (*self.spread_loops(path), *own):
            if root is stage or path.index(needed) < path.index(root):
                raise ScheduleError(
                    f"the lanes share the trips of {needed.name}, and could not wait for each "
                    "other in it"
                )
        return root

    def _needs_no_barrier(self, root: Node) -> bool:
        for node, _ in walk([root]):
            if isinstance(node, Loop):
                if node.is_bound or node.depth or any(node.peeled) or node.prefetches:
                    return False
            elif isinstance(node, Alloc):
                if node.buffer not in self.fragments:
                    return False
            elif node not in self.stages:
                return False
        memory = root.writes - self.fragments.keys()
        uses = [(s, a) for s in root.stages for a in s.accesses if a.buffer in memory]
        return all(
            (s.name, a.indices, self._owner(s, a)) == (t.name, b.indices, self._owner(t, b))
            for (s, a), (t, b) in product(uses, uses)
            if a.buffer == b.buffer
        )

    def _owner(self, stage: Stage, access: Access) -> list[Spread]:
        indices = (index.substitute(stage.bound_axes) for index in access.indices if index)
        return [self.spread[v] for i in indices for v in sorted(i.variables & self.spread.keys())]
