"""What the rules share: who touches each buffer, in what order, and how a failure is worded."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from plait.analysis.checker.statements import Statement, statements_of
from plait.nest.tree import Alloc, Node, Program, Stage
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError


class Illegal(ScheduleError):
    """The schedule would change what the program computes."""

    def __init__(self, message: str, stage: Stage, example: str, *advice: str) -> None:
        super().__init__(message, notes=[note(example, stage.location), *map(note, advice)])


class Context:
    """The statements of the changed nests, and those elsewhere that share a buffer with them."""

    def __init__(self, program: Program, changed: Collection[Node]) -> None:
        self.program = program
        self.changed: list[Statement] = []
        self.reordered: list[str] = []
        self._nest: dict[Statement, int] = {}
        self._users: dict[str, list[Statement]] = {}
        self.top_allocations = {n.buffer: n for n in program.body if isinstance(n, Alloc)}
        touched = {self.root(b) for node in changed for b in node.reads | node.writes}
        related = {name for name in program.buffers if self.root(name) in touched}
        for number, node in enumerate(program.body):
            if node in changed or not (
                related.isdisjoint(node.reads) and related.isdisjoint(node.writes)
            ):
                for statement in statements_of(node):
                    self._nest[statement] = number
                    if node in changed:
                        self.changed.append(statement)
                    for buffer in sorted(statement.stage.reads | statement.stage.writes):
                        self._users.setdefault(buffer, []).append(statement)
        self._changed = set(self.changed)
        self.buffers = [buffer for buffer in self._users if buffer in related]
        self.write_caches = {
            buffer for s in self._nest if s.stage.role == "copy_out" for buffer in s.stage.reads
        }

    def root(self, buffer: str) -> str:
        """The buffer that this one is a cache of, through any number of caches."""
        while source := self.program.buffers[buffer].caches:
            buffer = source
        return buffer

    def logical(self, buffer: str) -> str:
        """The buffer that a write to this one is meant for."""
        while buffer in self.write_caches:
            buffer = self.program.buffers[buffer].caches or ""
        return buffer

    def users(self, buffers: Iterable[str]) -> list[Statement]:
        found = {statement for buffer in buffers for statement in self._users.get(buffer, ())}
        return sorted(found, key=self.place)

    def place(self, statement: Statement) -> tuple[int, int]:
        """Which top-level nest it is in, and where in that."""
        return self._nest[statement], statement.position

    def is_changed(self, *statements: Statement) -> bool:
        return not self._changed.isdisjoint(statements)

    def twins(self, statement: Statement, role: str) -> Iterator[Statement]:
        """The statements with this role that were derived from the same stage."""
        name = statement.stage.name
        return (s for s in self._nest if s.stage.name == name and s.stage.role == role)

    def moves_data_only(self, statement: Statement) -> bool:
        return statement.stage.role in ("copy_in", "copy_out")
