"""The two kinds of step that a pipeline can hold besides plain passes."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from plait.support.errors import PlaitError


@dataclass(frozen=True)
class Translation(ModulePass):
    """Ends a pipeline, whose output is then this text in place of the module's."""

    @abstractmethod
    def text(self, module: ModuleOp) -> str: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        raise PlaitError(f"'{self.name}' gives text, so only plait's own pipelines can run it")


@dataclass(frozen=True)
class NamedPipeline(ModulePass):
    @abstractmethod
    def passes(self, module: ModuleOp) -> list[ModulePass]:
        """Those that are left to run, from the level that the module is at."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes(op):
            step.apply(ctx, op)
