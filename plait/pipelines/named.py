"""The pipelines that have a name. Each starts from whatever level the module is at."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from plait.autoschedule.auto_schedule import AutoSchedule
from plait.dialects.func import is_private
from plait.dialects.gpu import CONTAINER
from plait.dialects.structure import data
from plait.lowering.distribute import DistributeParallel
from plait.lowering.gpu import LowerGpu, is_gpu_program
from plait.lowering.loop_to_scf import LoopToScf
from plait.lowering.plan_memory import PlanMemory
from plait.pipelines.kinds import NamedPipeline
from plait.pipelines.translations import TranslateToLlvm, TranslateToPtx, lowered_entries
from plait.targets import CpuTarget, resolve
from plait.transforms.apply_schedule import ApplySchedule
from plait.transforms.inline_calls import InlineCalls
from plait.transforms.lower_fixed import LowerFixed
from plait.transforms.lower_plugins import LowerPlugins
from plait.transforms.te_to_loop import TeToLoop
from plait.transforms.to_te import LinalgToTe


@dataclass(frozen=True)
class LowerToLoops(NamedPipeline):
    """From any level above to one function's loops, with its own sched ops applied."""

    name = "lower-to-loops"
    entry: str | None = None
    """By default `main`, or else the only public function."""

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        return [*self._to_loops(module), ApplySchedule()]

    def _entry(self, module: ModuleOp) -> str:
        public = [op for op in module.ops if op.name == "func.func" and not is_private(op)]
        return self.entry or (data(public[0], "sym_name") if len(public) == 1 else "main")

    def _to_loops(self, module: ModuleOp) -> list[ModulePass]:
        inline = InlineCalls(self._entry(module))
        return [LowerPlugins(), inline, LowerFixed(), LinalgToTe(), TeToLoop()]


@dataclass(frozen=True)
class LowerToScf(LowerToLoops):
    """From any level to the last MLIR level, as `plait compile` goes."""

    name = "lower-to-scf"
    target: str = "cpu"
    threads: int | None = None
    """By default, one for each of this host's cores."""
    numerics: Literal["strict", "relaxed"] | None = None
    """By default, what the function records."""

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        machine = resolve(self.target, self.threads)
        last: list[ModulePass] = [PlanMemory()]
        if isinstance(machine, CpuTarget):
            last.insert(0, DistributeParallel(machine.cores))
        if lowered_entries(module):
            return [] if CONTAINER in module.attributes else last
        if is_gpu_program(module, self._entry(module)):
            return [LowerPlugins(), LowerGpu(self._entry(module))]
        schedule = [AutoSchedule(self.target, self.threads, self.numerics), ApplySchedule()]
        return [*self._to_loops(module), *schedule, LoopToScf(self.target), *last]


@dataclass(frozen=True)
class LowerToLlvm(LowerToScf):
    """From any level to LLVM IR."""

    name = "lower-to-llvm"

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        return [*super().passes(module), TranslateToLlvm(self.target, self.entry)]


@dataclass(frozen=True)
class LowerToPtx(LowerToScf):
    """From any level to PTX."""

    name = "lower-to-ptx"
    target: str = "cuda:sm_80"

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        return [*super().passes(module), TranslateToPtx(self.target)]
