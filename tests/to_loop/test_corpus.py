"""Converted programs compute what the interpreter does, and fail where it does."""

import pytest
from corpus import FAILING, PASSING
from declared import Evaluator, program_of

from plait.interpreter import interpret
from plait.support.errors import CallError


@pytest.mark.parametrize("case", PASSING, ids=str)
def test_agrees_with_the_interpreter(case):
    case.assert_agrees(Evaluator(program_of(case.module())))


@pytest.mark.parametrize("case", FAILING, ids=str)
def test_a_check_fails_before_any_bad_access(case):
    with pytest.raises(CallError):
        interpret(case.module(), "main")(*case.arguments())
    with pytest.raises(CallError) as failure:
        Evaluator(program_of(case.module()))(*case.arguments())
    assert case.failure in failure.value.diagnostic.message
    assert failure.value.diagnostic.location.file == case.path.name
