"""The graph that a te program is recorded as, with the Python line that made each node."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count, islice
from types import CodeType
from typing import Any

from plait.support.diagnostics import Diagnostic, Location
from plait.support.errors import VerifyError

_serials = count()


class Node:
    """Nodes never change, and are told apart by identity: `==` on an expression builds another."""

    def __init__(self, operands: Sequence[Node] = (), may_fail: bool = False) -> None:
        self.serial = next(_serials)
        """A node is younger than its operands, so this orders the graph."""
        self.operands = tuple(operands)
        self.location = caller()
        self.free: frozenset[Any] = frozenset().union(*(node.free for node in operands))
        """The axes and accumulators that it depends on, and does not itself range over."""
        self.may_fail = may_fail or any(node.may_fail for node in operands)
        """Whether it reads or divides, and so must not run where the program does not ask."""

    @property
    def eager(self) -> Sequence[Node]:
        """The operands that are evaluated whenever it is."""
        return self.operands


def reachable(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they use, oldest first."""
    pending = list(roots)
    found = {node.serial: node for node in pending}
    while pending:
        fresh = {node.serial: node for node in pending.pop().operands if node.serial not in found}
        found |= fresh
        pending += fresh.values()
    return [found[serial] for serial in sorted(found)]


def common(first: Node, second: Node) -> list[Node]:
    """The outermost nodes that evaluating either of two nodes is sure to evaluate."""
    left, right, shared = {first.serial: first}, {second.serial: second}, []
    while left and right:
        youngest = max(*left, *right)
        if youngest in left and youngest in right:
            shared.append(left.pop(youngest))
            del right[youngest]
        else:
            side = left if youngest in left else right
            side |= {node.serial: node for node in side.pop(youngest).eager if node.operands}
    return shared


def caller() -> Location | None:
    """The place in the user's code that the builder was called from."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return _locate(frame.f_code, frame.f_code.co_filename, frame.f_lasti) if frame else None


@lru_cache(maxsize=1024)
def _locate(code: CodeType, file: str, offset: int) -> Location:
    line, _, column, _ = next(islice(code.co_positions(), offset // 2, None))
    line = line or code.co_firstlineno
    text = linecache.getline(file, line).rstrip("\n")
    # Python counts columns in bytes.
    before = text.encode()[: column or 0].decode(errors="ignore")
    return Location(file, line, len(before) + 1, text)


def mistake(message: str, *notes: Diagnostic) -> VerifyError:
    return VerifyError(message, caller(), notes)


def checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise mistake(f"a name must be a string, not {name!r}")
    return name
