"""The differential tests' quick mode, and the proof that they notice a fault."""

from contextlib import closing
from unittest.mock import patch

import pytest
from differential.engines import available, difference
from differential.generate import generate, shrink
from differential.guards import overrun

import plait
from plait.tuning.sandbox import Failed, Sandbox


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox()) as made:
        yield made


@pytest.mark.parametrize("engine", available())
@pytest.mark.parametrize("seed", [*range(20), 80, 249])
def test_every_engine_agrees_with_the_interpreter(sandbox, seed, engine):
    assert not sandbox.call(120, difference, generate(seed), engine, seed)


def test_a_planted_miscompile_is_caught_and_shrunk():
    def miscompile(text, compile=plait.compile, **options):
        return compile(text.replace("arith.subf", "arith.addf"), **options)

    def fails(program):
        with patch.object(plait, "compile", miscompile):
            return difference(program, "cpu", 0)

    programs = (generate(seed) for seed in range(500))
    found = next(p for p in programs if len(p.steps) > 2 and "subf" in str(p) and fails(p))
    small = shrink(found, fails)
    assert len(small.steps) == 1 and "arith.subf" in str(small)


def test_a_read_one_element_too_far_is_caught(sandbox):
    assert sandbox.call(120, overrun, 0) == -21
    with pytest.raises(Failed, match="Segmentation fault"):
        sandbox.call(120, overrun, 1)
