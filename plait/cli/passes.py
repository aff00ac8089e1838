"""The passes that `plait-opt` runs, as name -> "module:Class". Each is imported when it is used."""

PASSES: dict[str, str] = {
    "inline": "plait.transforms.inline_calls:InlineCalls",
    "lower-fixed": "plait.transforms.lower_fixed:LowerFixed",
    "linalg-to-te": "plait.transforms.to_te:LinalgToTe",
    "te-to-loop": "plait.transforms.te_to_loop:TeToLoop",
    "distribute-parallel": "plait.lowering.distribute:DistributeParallel",
    "plan-memory": "plait.lowering.plan_memory:PlanMemory",
}
