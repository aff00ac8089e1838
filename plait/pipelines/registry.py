"""The passes that a pipeline can name. Each is imported when it is used."""

from __future__ import annotations

from pkgutil import resolve_name

from xdsl.passes import ModulePass

from plait.dialects.extensions import Extensions
from plait.support.diagnostics import nearest, note
from plait.support.errors import PlaitError

PASSES: dict[str, str] = {
    "canonicalize": "plait.passes.canonicalize:Canonicalize",
    "cse": "plait.passes.cse:Cse",
    "inline": "plait.transforms.inline_calls:InlineCalls",
    "linalg-generalize-named-ops": "plait.passes.generalize:GeneralizeNamedOps",
    "loop-invariant-code-motion": "plait.passes.hoisting:LoopInvariantCodeMotion",
    "lower-affine": "plait.transforms.lower_affine:LowerAffine",
    "strip-debuginfo": "plait.passes.debuginfo:StripDebuginfo",
    "symbol-dce": "plait.passes.symbols:SymbolDce",
    "lower-plugins": "plait.transforms.lower_plugins:LowerPlugins",
    "lower-fixed": "plait.transforms.lower_fixed:LowerFixed",
    "linalg-to-te": "plait.transforms.to_te:LinalgToTe",
    "te-to-loop": "plait.transforms.te_to_loop:TeToLoop",
    "fuse-stages": "plait.transforms.sweeps.fuse_stages:FuseStages",
    "tile-loops": "plait.transforms.sweeps.tile_loops:TileLoops",
    "reuse-buffers": "plait.transforms.sweeps.reuse_buffers:ReuseBuffers",
    "auto-schedule": "plait.autoschedule.auto_schedule:AutoSchedule",
    "apply-schedule": "plait.transforms.apply_schedule:ApplySchedule",
    "loop-to-scf": "plait.lowering.loop_to_scf:LoopToScf",
    "lower-gpu": "plait.lowering.gpu:LowerGpu",
    "distribute-parallel": "plait.lowering.distribute:DistributeParallel",
    "plan-memory": "plait.lowering.plan_memory:PlanMemory",
    "translate-to-llvm": "plait.pipelines.translations:TranslateToLlvm",
    "translate-to-ptx": "plait.pipelines.translations:TranslateToPtx",
    "lower-to-loops": "plait.pipelines.named:LowerToLoops",
    "lower-to-scf": "plait.pipelines.named:LowerToScf",
    "lower-to-llvm": "plait.pipelines.named:LowerToLlvm",
    "lower-to-ptx": "plait.pipelines.named:LowerToPtx",
}

WHOLE_MODULE = {
    *("inline", "symbol-dce", "lower-gpu", "translate-to-llvm", "translate-to-ptx"),
    *(name for name in PASSES if name.startswith("lower-to-")),
}
"""These make no sense one function at a time."""


def pass_names(extensions: Extensions) -> list[str]:
    return [*dict.fromkeys([*PASSES, *extensions.passes, *extensions.offers("passes")])]


def is_pass(name: str, extensions: Extensions) -> bool:
    """The plugins are not looked for unless the name is unknown."""
    return name in PASSES or name in pass_names(extensions)


def find_pass(name: str, extensions: Extensions) -> type[ModulePass]:
    if name in PASSES:
        return resolve_name(PASSES[name])
    if name in extensions.passes:
        return extensions.passes[name]
    if (offer := extensions.offers("passes").get(name)) is None:
        hints = nearest(name, pass_names(extensions)) or [note("'plait-opt --help' lists them")]
        raise PlaitError(f"unknown pass '{name}'", notes=hints)
    if not is_pass_class(found := offer.load()):
        raise offer.failure("it must be a subclass of xdsl.passes.ModulePass")
    return found


def is_pass_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, ModulePass) and hasattr(value, "name")
