"""How a derived nest runs on the threads of a GPU's block.

Every thread runs the nodes that are *collective*: those that hold a loop bound to threads, or a
cooperative node. A *cooperative* node fills a shared cache inside such a loop. As the tree reads,
each trip fills a whole cache of its own; as all those are equal, the threads fill one together.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from plait.nest.copies import Copy, copies_of, pipeline_of
from plait.nest.facts import Facts
from plait.nest.reductions import combiners, has_floats
from plait.nest.tensor_cores.fragments import Lanework
from plait.nest.tensor_cores.tiles import Tile, tiles_of
from plait.nest.tree import Alloc, Loop, Node, Path, Program, Stage, variables_of, walk


def thread_loops(path: Iterable[Node]) -> list[Loop]:
    return [node for node in path if isinstance(node, Loop) and node.on_threads]


def holds_blocks(node: Node) -> bool:
    return any(isinstance(inner, Loop) and inner.on_blocks for inner, _ in walk([node]))


def holds_bound_loops(node: Node) -> bool:
    return any(isinstance(inner, Loop) and inner.is_bound for inner, _ in walk([node]))


def uses_hardware(root: Node) -> bool:
    """Whether a loop in it is tensorized or pipelined."""
    return any(isinstance(n, Loop) and bool(n.intrinsic or n.depth) for n, _ in walk([root]))


def allocated_in(node: Node) -> set[str]:
    return {inner.buffer for inner, _ in walk([node]) if isinstance(inner, Alloc)}


def variables_in(root: Node) -> set[str]:
    """All that decides which points run, and where their elements are kept."""
    found = set[str]()
    for node, _ in walk([root]):
        if isinstance(node, Loop):
            found |= node.limit_variables
        elif isinstance(node, Stage):
            found |= node.loop_variables
        elif isinstance(node, Alloc):
            found |= variables_of((*(node.origin or ()), *(node.extents or ())))
    return found


def terms_loop(loop: Loop) -> Stage | None:
    """The loop's one stage, if the loop and all inside it only add terms to one element."""
    *loops, stage = (node for node, _ in walk([loop]))
    if not isinstance(stage, Stage) or not stage.reduction:
        return None
    moving = stage.element_variables
    only_terms = all(isinstance(n, Loop) and moving.isdisjoint(n.variables) for n in loops)
    return stage if only_terms else None


class Teamwork:
    """Sorts the nodes under one root."""

    def __init__(self, root: Node, program: Program, facts: Facts | None = None) -> None:
        self.program = program
        self.paths: dict[Node, Path] = dict(walk([root]))
        self.common = {
            node.buffer
            for node, path in self.paths.items()
            if isinstance(node, Alloc) and program.buffers[node.buffer].shared
            if thread_loops(path)
        }
        """The shared caches that are allocated inside loops on threads."""
        self.cooperative: set[Node] = set()
        self.collective: set[Node] = set()
        for node, path in self.paths.items():
            fills = not self.common.isdisjoint(node.writes) and self.cooperative.isdisjoint(path)
            if fills and (written := node.writes - allocated_in(node)) and written <= self.common:
                self.cooperative.add(node)
            if node in self.cooperative or (isinstance(node, Loop) and node.on_threads):
                self.collective.update(path, [node])
        loops = [node for node in self.paths if isinstance(node, Loop)]
        self.pipelines = {loop: pipeline_of(loop, program) for loop in loops if loop.depth}
        self.lanes: Lanework | None = None
        self.tiles: dict[str, Tile] = {}
        self.copies: dict[str, Copy] = {}
        """By their caches: those of the tiles, and those that are loaded ahead."""
        if self.pipelines or any(loop.intrinsic for loop in loops):
            self._find_hardware(root, facts or Facts())

    def _find_hardware(self, root: Node, facts: Facts) -> None:
        copies = copies_of(self.paths, self.program)
        if any(isinstance(node, Loop) and node.intrinsic for node in self.paths):
            self.lanes = Lanework(self.paths, self.program, facts)
            self.tiles = tiles_of([*self.lanes.tensorized.values()], copies, root, self.program)
        for node in (*self.lane_roots, *self.pipelines):
            self.collective.update(self.paths[node], [node])
        ahead = {alloc.buffer for each in self.pipelines.values() for alloc in each.fills}
        self.copies = {name: copies[name] for name in copies if name in ahead | self.tiles.keys()}

    @property
    def lane_roots(self) -> Collection[Node]:
        """The nodes that each warp goes through with all its lanes."""
        return self.lanes.roots if self.lanes else ()

    def team(self, node: Node) -> tuple[Loop, ...]:
        """The loops on threads that a node is in. A cooperative one starts afresh, with none."""
        path = (*self.paths[node], node)
        start = next((n for n, around in enumerate(path) if around in self.cooperative), 0)
        return tuple(thread_loops(path[start:-1]))

    def folded(self, node: Node) -> Stage | None:
        """The reduction whose terms the threads share in this loop, if there is one."""
        stage = terms_loop(node) if isinstance(node, Loop) and node in self.collective else None
        if stage is None or node in self.lane_roots or combiners(stage) is None:
            return None
        if holds_blocks(node):
            return None
        return stage if self.program.numerics == "relaxed" or not has_floats(stage) else None
