"""The steps that turn the last MLIR level into text of another kind."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from plait.dialects.base import location_of
from plait.dialects.gpu import CONTAINER
from plait.dialects.structure import data
from plait.lowering.llvm import nvptx, translate
from plait.lowering.markers import LOWERED
from plait.pipelines.kinds import Translation
from plait.runtime import jit, ptx
from plait.support.diagnostics import note
from plait.support.errors import TargetError, VerifyError
from plait.targets import GpuTarget, resolve


def lowered_entries(module: ModuleOp) -> list[str]:
    return [data(op, "sym_name") for op in module.ops if LOWERED in op.attributes]


def _require_lowered(module: ModuleOp, step: Translation, on_gpu: bool) -> None:
    if not lowered_entries(module):
        advice = note(f"'{step.name.replace('translate', 'lower')}' starts from any level")
        message = f"'{step.name}' takes the last MLIR level"
        raise VerifyError(message, location_of(module), [advice])
    if (CONTAINER in module.attributes) != on_gpu:
        made, wanted = ("a CPU", "a GPU") if on_gpu else ("a GPU", "a CPU")
        raise TargetError(f"the module was lowered for {made}, and the target is {wanted}")


@dataclass(frozen=True)
class TranslateToLlvm(Translation):
    """Print the last MLIR level as optimised LLVM IR: for a GPU, that of the kernels."""

    name = "translate-to-llvm"
    target: str = "cpu"
    entry: str | None = None
    """By default, the first function that was lowered."""

    def text(self, module: ModuleOp) -> str:
        machine = resolve(self.target)
        _require_lowered(module, self, isinstance(machine, GpuTarget))
        if isinstance(machine, GpuTarget):
            return ptx.optimize(nvptx.translate_kernels(module, machine).text, machine).llvm
        text = translate(module, self.entry or lowered_entries(module)[0], machine).text
        return jit.disassemble(jit.generate(text, machine).bitcode)


@dataclass(frozen=True)
class TranslateToPtx(Translation):
    """Print the kernels of the last MLIR level as PTX."""

    name = "translate-to-ptx"
    target: str = "cuda:sm_80"

    def text(self, module: ModuleOp) -> str:
        if not isinstance(machine := resolve(self.target), GpuTarget):
            raise TargetError(f"the target '{self.target}' has no PTX")
        _require_lowered(module, self, on_gpu=True)
        return ptx.optimize(nvptx.translate_kernels(module, machine).text, machine).ptx
