"""The passes that `plait-opt` runs, as name -> "module:Class". Each is imported when it is used."""

PASSES: dict[str, str] = {
    "inline": "plait.transforms.inline_calls:InlineCalls",
    "lower-fixed": "plait.transforms.lower_fixed:LowerFixed",
    "linalg-to-te": "plait.transforms.to_te:LinalgToTe",
    "te-to-loop": "plait.transforms.te_to_loop:TeToLoop",
    "fuse-stages": "plait.transforms.sweeps.fuse_stages:FuseStages",
    "tile-loops": "plait.transforms.sweeps.tile_loops:TileLoops",
    "reuse-buffers": "plait.transforms.sweeps.reuse_buffers:ReuseBuffers",
    "auto-schedule": "plait.autoschedule.auto_schedule:AutoSchedule",
    "apply-schedule": "plait.transforms.apply_schedule:ApplySchedule",
    "loop-to-scf": "plait.lowering.loop_to_scf:LoopToScf",
    "distribute-parallel": "plait.lowering.distribute:DistributeParallel",
    "plan-memory": "plait.lowering.plan_memory:PlanMemory",
}
