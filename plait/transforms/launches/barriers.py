"""Places a launch's barriers: between two accesses to a buffer that different threads may make.

The trips of a loop on threads are independent, so accesses in one run of one such loop need none.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from plait.analysis.checker.dependences import carried
from plait.nest.threads import allocated_in
from plait.nest.tree import Alloc, Body, If, Let, Loop, Node, Stage, While
from plait.transforms.launches.launch import Launch, axis_of

_STATUS = "@status"
"""A check writes this and all else reads it: a barrier also stops the threads if a check failed."""


class _Touch(NamedTuple):
    buffer: str
    is_write: bool
    team: tuple[Loop, ...] | None
    """The loops on threads that it is in, while they still run. None stands for any thread."""


Pending = frozenset[_Touch]


class Barriers:
    def __init__(self, launch: Launch) -> None:
        self.before: set[Node] = set()
        self.before_test: set[While] = set()
        self._launch, self._work = launch, launch.work
        self._private = allocated_in(launch.root) - {alloc.buffer for alloc in launch.shared}
        if launch.root in self._work.collective:
            self._run((launch.root,), frozenset())

    def _run(self, body: Body, pending: Pending) -> Pending:
        """Returns the accesses since the last barrier that is certain to have been passed."""
        for node in body:
            touches = self._touches(node)
            if node in self.before or _conflict(pending, touches):
                self.before.add(node)
                pending = frozenset()
            pending |= {touch for touch in touches if touch.is_write or touch.buffer != _STATUS}
            if not self._is_atom(node):
                pending = self._inside(node, pending)
        return pending

    def _is_atom(self, node: Node) -> bool:
        work = self._work
        if isinstance(node, Stage) or node not in work.collective or node in work.lane_roots:
            return True
        return isinstance(node, Loop) and (node.kind == "threads" or bool(self._work.folded(node)))

    def _touches(self, node: Node) -> list[_Touch]:
        team = self._work.team(node)
        if isinstance(node, Alloc):
            return [_Touch(node.buffer, True, team)] * (node.buffer in self._launch.tested)
        if isinstance(node, Let):
            return [_Touch(node.source, False, None), _Touch(_STATUS, False, None)]
        if isinstance(node, Loop) and node.depth:
            # Its first trips are loaded before it starts.
            fills = self._work.pipelines[node].fills.values()
            stages = (stage for fill in fills for stage in fill.stages)
            return [touch._replace(team=None) for stage in stages for touch in self._touches(stage)]
        if not self._is_atom(node):
            tested = [node.flag, _STATUS] if isinstance(node, If) else []
            return [_Touch(name, False, None) for name in tested]
        is_joint = isinstance(node, Loop) or node in self._work.lane_roots
        who = None if is_joint and node in self._work.collective else team
        writes = [*node.writes, *[_STATUS] * any(stage.checks for stage in node.stages)]
        touches = [_Touch(name, False, who) for name in (*(node.reads - node.writes), _STATUS)]
        if stage := self._work.folded(node):
            # One thread joins the parts, which reach it through a buffer of their own.
            touches.append(_Touch(f"@parts of {stage.name}", True, None))
            who = team
        touches += [_Touch(name, True, who) for name in writes]
        return [touch for touch in touches if touch.buffer not in self._private]

    def _inside(self, node: Node, pending: Pending) -> Pending:
        if isinstance(node, If):
            return self._run(node.then, pending) | self._run(node.otherwise, pending)
        if isinstance(node, While):
            return self._until_steady(node, pending)
        assert isinstance(node, Loop)
        if node.depth:
            # Each trip starts at a barrier, and loads into a slot that nothing then uses.
            loads = frozenset(touch for touch in self._touches(node) if not touch.is_write)
            return pending | self._run(self._work.pipelines[node].rest, loads)
        if node.on_threads:
            after = self._run(node.body, pending)
            return frozenset(t._replace(team=None) if node in (t.team or ()) else t for t in after)
        if node.on_blocks and self._launch.grid[axis_of(node)] is not None:
            return self._run(node.body, pending)
        return self._until_steady(node, pending)

    def _until_steady(self, node: Loop | While, before: Pending) -> Pending:
        entering, independent = before, None
        while True:
            after = self._trip(node, entering)
            if independent is None:
                independent = self._independent(node, after)
            again = entering | {touch for touch in after if touch.buffer not in independent}
            if again == entering:
                return before | after
            entering = again

    def _trip(self, node: Loop | While, pending: Pending) -> Pending:
        if isinstance(node, Loop):
            return self._run(node.body, pending)
        pending = self._run(node.head, pending)
        test = [_Touch(node.flag, False, None), _Touch(_STATUS, False, None)]
        if node in self.before_test or _conflict(pending, test):
            self.before_test.add(node)
            pending = frozenset()
        pending |= {test[0]}
        return pending | self._run(node.body, pending)

    def _independent(self, node: Loop | While, pending: Pending) -> frozenset[str]:
        """The buffers from outside a loop in which no two of its trips meet."""
        outside = node.writes - allocated_in(node)
        if isinstance(node, While) or not any(touch.buffer in outside for touch in pending):
            return frozenset()
        return outside - carried(self._launch.program, self._launch.nest, node)


def _conflict(pending: Pending, touches: Iterable[_Touch]) -> bool:
    return any(
        new.buffer == old.buffer
        and (old.is_write or new.is_write)
        and (new.team is None or new.team != old.team)
        for new in touches
        for old in pending
    )
