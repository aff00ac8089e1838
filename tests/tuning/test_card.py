"""Timing on a card, against the stand-ins for PyCUDA and the driver."""

import pickle

from gpu import stand_in_cuda
from gpu.test_cuda import stand_in  # noqa: F401
from tuning.subjects import dense, studies

from plait.api.programs import Scheduled
from plait.lowering.llvm import simulated
from plait.transforms.directives import Scheduling
from plait.tuning import jobs, space
from plait.tuning.subject import Subject


def test_a_candidate_is_compared_and_timed_on_device_arrays():
    target = jobs.describe("cuda:sm_80", None).target
    [study] = studies(dense(4), "cuda:sm_80")
    subject = Subject.unpacked(study.data)
    built = jobs.build_script(study.data, study.part.automatic, {})
    program = subject.runnable(space.replay(subject.piece, built.script).program)
    module, kernels = (
        Scheduled(Scheduling(program), target).lowered(),
        pickle.loads(built.code).code,
    )
    on_host = simulated.translate_kernels(module, target)
    stand_in_cuda.register(kernels.for_card.ptx, kernels.code, on_host, target)
    try:
        assert jobs.try_out(study.data, built.code, built.code, built.code).value > 0
        [output] = jobs._bench(study.data, built.code)._expected
    finally:
        jobs._bench.cache_clear()
        jobs._function.cache_clear()
    inputs = dict(zip((p.buffer for p in program.arguments), next(subject.inputs())))
    assert abs(output - (inputs["x"] @ inputs["w"]).clip(0)).max() < 1e-3
