"""The candidates of a kernel: where they come from, and that none changes a result."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from corpus import FOLDER
from tuning.subjects import LOOPS, assert_same_bits, blur, dense, studies

import plait
from plait import te
from plait.records.division import Division
from plait.targets import resolve
from plait.tuning import jobs, space
from plait.tuning.output import seal, with_schedule
from plait.tuning.sandbox import Failed
from plait.tuning.subject import Subject


def opened(source, **options):
    [study] = studies(source, **options)
    return study, jobs.build_script(study.data, study.part.automatic, {})


def decisions(built):
    return {name.partition(": ")[2].partition(",")[0] for name in built.points}


def drafts(study, built, count):
    """Those of so many random pairs of moves that the checker passes."""
    subject, chance = Subject.unpacked(study.data), random.Random(0)
    moves = [(name, value) for name, point in built.points.items() for value in point.others]
    for _ in range(count):
        try:
            yield space.draft(subject.piece, subject.target, dict(chance.sample(moves, 2)))
        except plait.ScheduleError:
            continue


def whole(source, study, script, target="cpu"):
    schedule, machine = plait.Schedule(source), resolve(target)
    scheduling = Division(schedule._scheduling, machine).scheduled({study.key.kernel: script})
    seal(scheduling, machine)
    return with_schedule(schedule._module, "main", scheduling)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (dense, {"tile", "tile axes", "packing", "run of terms", "reorder", "unrolling terms"}),
        (blur, {"tile", "sliding", "fusion", "inlining", "compute_at", "vector width"}),
        (lambda: LOOPS, {"loops", "unrolling"}),
    ],
)
def test_every_candidate_keeps_the_bits(source, expected):
    study, built = opened(source())
    assert expected <= decisions(built)
    scripts = {drafted.script for drafted in drafts(study, built, 5)} - {built.script}
    assert len(scripts) >= 3
    for script in scripts:
        code = jobs.build_script(study.data, script, {}).code
        assert jobs.try_out(study.data, built.code, built.code, code).value > 0


def test_a_window_takes_rows_and_columns_together():
    x, w = te.placeholder((13, 12, 20), name="x"), te.placeholder((3, 3, 20), name="w")
    r, s = te.reduce_axis((0, 3), name="r"), te.reduce_axis((0, 3), name="s")
    y = te.compute(
        (11, 10, 20), lambda i, j, c: te.sum(x[i + r, j + s, c] * w[r, s, c], axis=[r, s]), name="y"
    )
    study, built = opened(te.module([x, w], [y]))
    [name] = (name for name in built.points if name.endswith("columns together"))
    other = jobs.build_recipe(study.data, {name: 3}, ())
    assert other.script.count("sched.unroll") == built.script.count("sched.unroll") + 1
    assert jobs.try_out(study.data, built.code, built.code, other.code).value > 0


def test_the_empty_recipe_is_the_automatic_schedule():
    study, built = opened(dense())
    assert jobs.build_recipe(study.data, {}, {space.digest(built.script)}).code is None


def test_a_heat_times_each_rival_in_every_turn():
    study, built = opened(dense())
    automatic, *rivals = jobs.heat(study.data, built.code, [built.code] * 2, 0)
    assert min(automatic) > 0 and [*map(len, rivals)] == [len(automatic)] * 2


def test_a_gpu_s_threads_are_mapped_in_other_ways():
    target, source = "cuda-sim", dense(64)
    study, built = opened(source, target=target)
    blocks = set()
    for name, point in [pair for pair in built.points.items() if ": split" in pair[0]][:3]:
        script = jobs.build_recipe(study.data, {name: min(point.others)}, ()).script
        kernel = plait.compile(whole(source, study, script, target), target=target)
        assert_same_bits(kernel, source)
        blocks.update(kernel.report.grids)
    assert len(blocks) > 1


def test_the_user_s_loops_are_not_varied():
    schedule = plait.Schedule(LOOPS)
    schedule.split("a.j", 5)
    _, built = opened(schedule)
    assert not decisions(built) & {"loops", "unrolling", "reorder"}


def test_a_schedule_that_leaves_out_threads_stays_so_when_it_is_read_again():
    source, target = blur(), replace(resolve("cpu"), cores=2)
    schedule = plait.Schedule(source)
    division = Division(schedule._scheduling, target)
    [part] = division.parts
    script = space.draft(part.piece, target, {"1: threads": "no"}).script
    assert "parallel" in part.automatic and "parallel" not in script
    seal(scheduling := division.scheduled({part.piece.key: script}), target)
    text = with_schedule(schedule._module, "main", scheduling)
    again = plait.compile(text, threads=2).schedule
    assert "parallel" not in again and again.count("\n") == len(scheduling.written())


def test_code_that_gives_other_bits_is_caught():
    study, built = opened(dense())
    _, other = opened(dense().replace("arith.maximumf", "arith.minimumf"))
    with pytest.raises(Failed, match="wrong"):
        jobs.try_out(study.data, built.code, built.code, other.code)


def test_a_gather_is_timed_with_indices_that_pass_its_checks():
    for study in studies(FOLDER / "embedding.mlir"):
        built = jobs.build_script(study.data, study.part.automatic, {})
        assert jobs.time_alone(study.data, built.code) > 0


def test_given_inputs_set_the_sizes_and_the_integers():
    plate = np.zeros((9, 11), np.float32)
    study, built = opened(LOOPS, inputs=[plate, plate, 7])
    names = [parameter.name for parameter in pickle.loads(built.code).parameters]
    inputs = dict(zip(names, next(Subject.unpacked(study.data).inputs())))
    assert (inputs["a"].shape, inputs["n"]) == ((9, 11), 7)
    assert study.key.conditions != studies(LOOPS)[0].key.conditions
