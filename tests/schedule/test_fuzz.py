"""The fuzzer's quick mode, and the proof that it notices a checker with a rule missing."""

import subprocess
import sys
from pathlib import Path

import pytest
from fuzz.tensor_cores import run_product
from fuzz.trial import run_program


@pytest.mark.parametrize("seed", range(30))
def test_random_schedules_keep_every_bit(seed):
    tally = run_program(seed, schedules=3)
    assert not tally.failures, tally.failures[0]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["loop_nests", "generated"])
def test_random_schedules_of_branches_and_of_every_op_keep_every_bit(kind, seed):
    tally = run_program(seed, schedules=3, kind=kind)
    assert not tally.failures, tally.failures[0]


@pytest.mark.parametrize("seed", range(12))
def test_random_gpu_schedules_have_no_race_and_keep_every_bit(seed):
    tally = run_program(seed, schedules=2, gpu=True)
    assert not tally.failures, tally.failures[0]


@pytest.mark.parametrize("seed, schedules", [(70, 8), (73, 9)])
def test_a_pipeline_s_rescheduled_fill_waits_for_the_last_run_s_readers(seed, schedules):
    tally = run_program(seed, schedules, gpu=True)
    assert not tally.failures, tally.failures[0]


@pytest.mark.parametrize("kind, seed, schedules", [("generated", 1316, 9), ("loop_nests", 5008, 1)])
def test_a_cache_that_is_not_filled_where_it_is_read_is_refused(kind, seed, schedules):
    tally = run_program(seed, schedules, gpu=True, kind=kind)
    assert not tally.failures, tally.failures[0]


def test_threads_that_take_turns_each_read_their_own_sizes_from_data():
    tally = run_program(20182, gpu=True)
    assert not tally.failures, tally.failures[0]


@pytest.mark.parametrize(
    "rule, seed",
    [
        ("check_order", 10),
        ("check_races", 4),
        ("check_folds", 1),
        ("check_points", 10),
        ("check_tensor", 8),
        ("check_cache", 10),
    ],
)
def test_the_fuzzer_finds_wrong_results_without_a_rule(rule, seed):
    options = ["--schedules=10", "--jobs=1", f"--seed={seed}", f"--without={rule}"]
    command = [sys.executable, "-m", "fuzz", *options]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert "WrongResult: the result changed" in run.stdout


@pytest.mark.parametrize("seed", range(4))
def test_random_tensorized_products_are_exact(seed):
    tally = run_product(seed, schedules=3)
    assert not tally.failures, tally.failures[0]


def test_a_ragged_loop_around_an_instruction_keeps_its_end():
    assert not run_product(9001).failures
