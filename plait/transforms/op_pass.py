"""The base of the passes that a pipeline may run on one function, or on any other op."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class OpPass(ModulePass):
    @abstractmethod
    def run(self, op: Operation) -> None:
        """Rewrite what is inside the op, and nothing around it."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)
