"""What the rules share: who touches each buffer, in what order, and how a failure is worded."""

from __future__ import annotations

from collections.abc import Collection, Iterable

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
        self.root = program.root
        touched = {self.root(b) for node in changed for b in node.reads | node.writes}
        resized = {node.buffer for node in changed if isinstance(node, Alloc)}
        related = {name for name in program.buffers if self.root(name) in touched} | resized
        held: dict[str, tuple[Alloc, int]] = {}
        for number, node in enumerate(program.body):
            if isinstance(node, Alloc):
                held[node.buffer] = node, 0
            elif node in changed or not related.isdisjoint(node.reads | node.writes):
                uses = node.reads | node.writes
                statements = statements_of(node, {name: held[name] for name in uses & held.keys()})
                if node in changed or not resized.isdisjoint(uses):
                    self.changed += statements
                for statement in statements:
                    self._nest[statement] = number
                    for buffer in sorted(statement.stage.reads | statement.stage.writes):
                        self._users.setdefault(buffer, []).append(statement)
        self._changed = set(self.changed)
        self.buffers = [buffer for buffer in self._users if buffer in related]
        self.write_caches = {
            buffer for s in self._nest if s.stage.role == "copy_out" for buffer in s.stage.reads
        }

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

    def by_allocation(self, buffer: str, aliases: Iterable[str] = ()) -> list[list[Statement]]:
        """The users of each allocation of a buffer. A sliding nest is there twice, with its own."""
        groups: dict[object, list[Statement]] = {}
        for user in self.users([buffer, *aliases]):
            groups.setdefault(user.allocations.get(buffer), []).append(user)
        return list(groups.values())

    def initialisation(self, update: Statement) -> Statement | None:
        """The statement that starts the reduction which this one continues."""
        earlier = (s for s in reversed(self._nest) if self.place(s) < self.place(update))
        own = (s for s in earlier if s.stage.name == update.stage.name)
        return next((s for s in own if s.stage.role == "init"), None)

    def outlives(self, statement: Statement, buffer: str) -> bool:
        """Whether the caller, or a later nest, may read what the statement writes to a buffer."""
        buffer = self.logical(buffer)
        if self.program.buffers[buffer].role != "temporary":
            return True
        name, nest = statement.stage.name, self.place(statement)[0]
        later = (s for s in self.users([buffer]) if self.place(s)[0] > nest)
        return any(
            s.stage.name != name and s.stage.role != "copy_out" and buffer in s.stage.reads
            for s in later
        )

    def is_updated(self, buffer: str) -> bool:
        """Whether a buffer that is no cache is changed in place, directly or through a cache."""
        family = {name for name in self.buffers if self.root(name) == buffer}
        stages = (user.stage for user in self.users(family))
        return any(s.role == "compute" and not s.pure and s.writes & family for s in stages)
