"""A kernel's directives with numbers for names, so that they apply to any equal kernel.

    sched.split "conv.y", 4     is written     sched.split "@3.1", 4

`@3` is the kernel's fourth name, and `@3.1` that stage's second loop as things then stand. The
names that directives make are numbered after the kernel's own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from plait.dialects.sched import Directive
from plait.dialects.syntax.printer import print_inline
from plait.nest.tree import Program
from plait.parser import parse
from plait.support.errors import ScheduleError
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import find_loop, find_stage

_KEYWORDS = {"bind": 1, "cache_read": 2, "cache_write": 2, "accumulate_in": 1}
"""The argument that is a word of the directive's own, even if a stage has that name."""


class Traced(Scheduling):
    """Remembers the program that each directive was applied to."""

    def __init__(self, start: Scheduling) -> None:
        super().__init__(start.program, start.directives)
        self.source = start.source
        self._before: dict[int, Program] = {}

    def apply(self, directive: Directive) -> Any:
        self._before[len(self.directives)] = self.program
        return super().apply(directive)

    def before(self, place: int) -> Program:
        return self._before[place] if place < len(self.directives) else self.program

    def script(self, places: Iterable[int], names: Sequence[str]) -> str:
        """Of the directives at these places in the schedule."""
        known, lines = list(names), list[str]()
        for place in places:
            program, directive = self.before(place), self.directives[place]
            numbered = _renamed(directive, lambda name: _number(name, program, known))  # noqa: B023
            lines.append(f"{print_inline(numbered.to_op())}\n")
            known += _made(program, self.before(place + 1))
        return "".join(lines)


def follow(script: str, scheduling: Scheduling, names: Sequence[str]) -> None:
    """Apply all of a script to the kernel with these names, or raise and apply none of it."""
    known = list(names)
    with scheduling.batch():
        for op in parse(script, "<records>").ops:
            program, numbered = scheduling.program, Directive.from_op(op)
            scheduling.apply(_renamed(numbered, lambda word: _name(word, program, known)))  # noqa: B023
            known += _made(program, scheduling.program)


def _renamed(directive: Directive, rename: Callable[[str], str]) -> Directive:
    def renamed(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(renamed, value))
        return rename(value) if isinstance(value, str) else value

    keyword, arguments = _KEYWORDS.get(directive.name), enumerate(directive.arguments)
    return Directive(directive.name, tuple(v if n == keyword else renamed(v) for n, v in arguments))


def _made(before: Program, after: Program) -> list[str]:
    if after.buffers is before.buffers:
        return []
    return [name for name in after.buffers if name not in before.buffers]


def _number(name: str, program: Program, known: list[str]) -> str:
    if name in known:
        return f"@{known.index(name)}"
    with suppress(ScheduleError):
        place = find_loop(program, name)
        return f"@{known.index(place.owner.stage.name)}.{place.owner.loops.index(place.loop)}"
    return name


def _name(word: str, program: Program, known: list[str]) -> str:
    if not word.startswith("@"):
        return word
    number, _, position = word[1:].partition(".")
    try:
        if not position:
            return known[int(number)]
        placed = find_stage(program, known[int(number)])
        return placed.name_of(placed.loops[int(position)])
    except (IndexError, ValueError):
        raise ScheduleError(f"the kernel has no {word}") from None
