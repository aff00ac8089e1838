"""The fuzzer's quick mode, and the proof that it notices a checker with a rule missing."""

import pytest
from fuzz.trial import run_program

from plait.analysis import checker


@pytest.mark.parametrize("seed", range(30))
def test_random_schedules_keep_every_bit(seed):
    tally = run_program(seed, schedules=3)
    assert not tally.failures, tally.failures[0]


@pytest.mark.parametrize("rule", ["check_order", "check_races", "check_folds", "check_points"])
def test_the_fuzzer_finds_wrong_results_without_a_rule(rule, monkeypatch):
    monkeypatch.setattr(checker, rule, lambda *_: None)
    failures = (failure for seed in SEEDS[rule] for failure in run_program(seed).failures)
    assert any("WrongResult" in failure for failure in failures)


SEEDS = {}
