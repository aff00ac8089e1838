"""Cuts a derived tree into GPU launches, and the host code around them.

A launch starts at the outermost bound loop of a nest that has loops on blocks. Any other nest is
one block. Loops around a launch run on the host, which launches it in each trip; those whose trips
are independent go inside it instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from plait.analysis.checker.dependences import carried
from plait.nest.facts import Facts
from plait.nest.threads import holds_blocks
from plait.nest.tree import Alloc, Body, Case, Let, Loop, Node, Parent, Program, Stage, walk
from plait.support.errors import ScheduleError
from plait.transforms.launches.launch import Launch, bytes_of

_LARGE = 16 * 1024
"""Bytes from which a buffer outside all bound loops is kept in device memory, by the host."""


class Plan:
    def __init__(
        self, program: Program, nests: Body | None = None, on_device: Collection[str] = ()
    ) -> None:
        """For a derived program, or some of its top-level nests."""
        self.program = program
        self.launches: dict[Node, Launch] = {}
        self.scalars = {port.buffer for port in program.arguments if port.kind == "scalar"}
        """The buffers that the host keeps. Kernels get their values."""
        self.host_work: set[Node] = set()
        """The nodes that only test or work out sizes, from those buffers."""
        self._writers = Counter(name for stage in program.stages for name in stage.writes)
        self._on_device = on_device
        for node in program.body if nests is None else nests:
            self._root = node
            self._visit((node,), Facts())

    def _visit(self, body: Body, facts: Facts) -> None:
        for node in body:
            if isinstance(node, Alloc):
                if self.program.buffers[node.buffer].shared:
                    raise ScheduleError(f"{node.buffer} is in shared memory, but outside a launch")
            elif isinstance(node, Let):
                continue
            elif self._is_host_work(node):
                self.host_work.add(node)
                self.scalars |= node.writes
            elif not isinstance(node, Parent) or self._starts_launch(node):
                self.launches[node] = Launch(node, self.program, facts, self._root)
            elif isinstance(node, Case):
                self._visit(node.then, facts.assuming(node.conditions))
                self._visit(node.otherwise, facts)
            else:
                inside = node.inside(facts) if isinstance(node, Loop) else facts
                for inner in node.bodies:
                    self._visit(inner, inside)

    def _is_host_work(self, node: Node) -> bool:
        if not node.reads <= self.scalars or not all(stage.internal for stage in node.stages):
            return False
        if not isinstance(node, Stage):
            loops = (inner for inner, _ in walk([node]) if isinstance(inner, Loop))
            return not node.writes and all(loop.kind == "serial" for loop in loops)
        buffers = [self.program.buffers[name] for name in node.writes]
        return all(
            (b.role, b.shape, self._writers[b.name]) == ("temporary", (), 1)
            and b.name not in self._on_device
            for b in buffers
        )

    def _starts_launch(self, node: Parent) -> bool:
        if isinstance(node, Case):
            return False
        if isinstance(node, Loop) and node.is_bound:
            return True
        if not holds_blocks(node):
            return not self._needs_device_memory(node)
        if not isinstance(node, Loop) or len(node.body) != 1 or any(node.peeled):
            return False
        [inner] = node.body
        if not isinstance(inner, Loop) or not self._starts_launch(inner):
            return False
        grid = (n for n, _ in walk(node.body) if isinstance(n, Loop) and n.on_blocks)
        if any(not loop.limit_variables.isdisjoint(node.variables) for loop in grid):
            return False
        return not carried(self.program, self._root, node)

    def _needs_device_memory(self, root: Node) -> bool:
        for node, path in walk([root]):
            in_bound = any(isinstance(outer, Loop) and outer.is_bound for outer in path)
            if isinstance(node, Alloc) and not in_bound:
                buffer = self.program.buffers[node.buffer]
                size = bytes_of(buffer, node)
                if not buffer.shared and (size is None or size > _LARGE):
                    return True
        return False
