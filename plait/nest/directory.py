"""Finds the top-level nodes that hold a stage or touch a buffer, without a pass over them all.

A model has hundreds of nests and takes hundreds of edits, each of which changes one or two. So a
body's directory is made from the one that was asked for last, by the difference between the two.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from plait.nest.tree import Alloc, Body, Node, Program
from plait.support.remembering import on_forgetting

_Heading = tuple[str, str]
_IN_PLACE: _Heading = ("in place", "")
_NONE = frozenset[Node]()


def _headings(node: Node) -> Iterator[_Heading]:
    buffers = [node.buffer] if isinstance(node, Alloc) else node.reads | node.writes
    yield from (("buffer", name) for name in buffers)
    yield from (("stage", stage.name) for stage in node.stages)
    if any(stage.stores and not stage.pure for stage in node.stages):
        yield _IN_PLACE


class Directory:
    """Immutable. Its answers are in program order."""

    def __init__(self, body: Body = (), similar: Directory | None = None) -> None:
        self.body = body
        self._positions: dict[Node, int] = dict(zip(body, count()))
        self._listed: dict[_Heading, frozenset[Node]] = dict(similar._listed) if similar else {}
        for node in self._positions.keys() ^ (similar._positions.keys() if similar else ()):
            for heading in set(_headings(node)):
                if nodes := self._listed.pop(heading, _NONE) ^ {node}:
                    self._listed[heading] = nodes

    def __contains__(self, node: Node) -> bool:
        return node in self._positions

    def holders(self, stage: str) -> list[Node]:
        return self._under([("stage", stage)])

    def users(self, buffers: Iterable[str]) -> list[Node]:
        """Those that read or write any of the buffers, and the buffers' top-level allocations."""
        return self._under(("buffer", name) for name in buffers)

    def updaters(self) -> list[Node]:
        """Those with a stage that writes memory in place."""
        return self._under([_IN_PLACE])

    def spliced(self, changes: Mapping[Node, Iterable[Node]]) -> Body:
        """The body with other nodes in the place of some top-level ones."""
        nodes = list(self.body)
        for at in sorted(map(self._positions.__getitem__, changes), reverse=True):
            nodes[at : at + 1] = changes[self.body[at]]
        return tuple(nodes)

    def _under(self, headings: Iterable[_Heading]) -> list[Node]:
        nodes = _NONE.union(*(self._listed.get(heading, _NONE) for heading in headings))
        return sorted(nodes, key=self._positions.__getitem__)


_latest = Directory()


def directory(program: Program) -> Directory:
    global _latest
    found = _latest
    if found.body is not program.body:
        _latest = found = Directory(program.body, found)
    return found


@on_forgetting
def _forget() -> None:
    global _latest
    _latest = Directory()
