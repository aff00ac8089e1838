"""Reads a pipeline, and makes its passes.

builtin.module(inline, func.func(canonicalize{max-iterations=1}, cse))
"""

from __future__ import annotations

import re
from typing import NamedTuple

from xdsl.passes import ModulePass

from plait.dialects.base import OPS
from plait.dialects.extensions import Extensions
from plait.dialects.verify import MAX_NESTING
from plait.pipelines.options import configured
from plait.pipelines.registry import WHOLE_MODULE, find_pass
from plait.support.diagnostics import Location, nearest, note
from plait.support.errors import PlaitError
from plait.transforms.op_pass import OpPass

MODULE = "builtin.module"

_NAME = re.compile(r"\s*([\w.-]+)\s*")
_OPTIONS = re.compile(r"""\{((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^{}"'])*+)\}""")
_MARK = re.compile(r"\s*([,)]|\Z)")


class Nested(NamedTuple):
    """Steps for each op of one name that stands directly in the op around. "any" takes them all."""

    anchor: str
    steps: list[Step]


Step = ModulePass | Nested


def read_pipeline(text: str, extensions: Extensions) -> list[Step]:
    """The steps for a module. The `builtin.module(…)` around them may be left out."""
    reader = _Reader(text, extensions)
    steps = reader.steps(0, "")
    match steps:
        case [Nested(anchor, inner)] if anchor in (MODULE, "any"):
            steps = inner
    _require_nestable(steps, [])
    return steps


def _require_nestable(steps: list[Step], anchors: list[str]) -> None:
    """A pass over modules treats each function alike, so it may stand under `func.func` too."""
    for step in steps:
        if isinstance(step, Nested):
            _require_nestable(step.steps, [*anchors, step.anchor])
        elif anchors and anchors[-1] != MODULE and not isinstance(step, OpPass):
            on_functions = anchors[-1] == "func.func" and set(anchors[:-1]) <= {MODULE}
            if step.name in WHOLE_MODULE or not on_functions:
                message = f"the pass '{step.name}' runs on '{MODULE}', and not on '{anchors[-1]}'"
                raise PlaitError(message, notes=[note(f"move it out of {anchors[-1]}(…)")])


class _Reader:
    def __init__(self, text: str, extensions: Extensions) -> None:
        self.text, self.extensions, self.position = text, extensions, 0

    def steps(self, depth: int, closing: str) -> list[Step]:
        steps: list[Step] = []
        if self._mark(closing) is not None:
            return steps
        while True:
            steps.append(self._step(depth))
            if (mark := self._mark(",", closing)) is None:
                raise self._error(f"expected ',' or {repr(closing) if closing else 'the end'}")
            if mark == closing:
                return steps

    def _mark(self, *wanted: str) -> str | None:
        if (match := _MARK.match(self.text, self.position)) is None or match[1] not in wanted:
            return None
        self.position = match.end()
        return match[1]

    def _step(self, depth: int) -> Step:
        if (match := _NAME.match(self.text, self.position)) is None:
            raise self._error("expected the name of a pass or an op")
        name, self.position = match[1], match.end()
        if self.text.startswith("(", self.position):
            if depth == MAX_NESTING:
                raise self._error(f"it is nested more than {MAX_NESTING} deep")
            self._require_op(name)
            self.position += 1
            return Nested(name, self.steps(depth + 1, ")"))
        options = ""
        if self.text.startswith("{", self.position):
            if (match := _OPTIONS.match(self.text, self.position)) is None:
                raise self._error("the options have no closing '}', or a quote is left open")
            options, self.position = match[1], match.end()
        return configured(find_pass(name, self.extensions), options)

    def _require_op(self, name: str) -> None:
        known = self.extensions
        if not (
            name in (MODULE, "any") or name in OPS or known.op(name) or known.allow_unregistered
        ):
            hints = nearest(name, [MODULE, *known.op_names()])
            raise PlaitError(f"the pipeline nests under the unknown op '{name}'", notes=hints)

    def _error(self, message: str) -> PlaitError:
        place = Location("<pipeline>", 1, self.position + 1, re.sub(r"\s", " ", self.text))
        return PlaitError(f"cannot read the pipeline: {message}", place)
