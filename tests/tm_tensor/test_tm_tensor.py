"""The tm_tensor ops give the interpreter's results, and the same bits on every target."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from corpus import cases_in

import plait

CASES = cases_in(Path(__file__).with_name("programs"))
TARGETS = ("cpu", "cuda-sim")

SORT = """
func.func @main(%x: tensor<?xf32>, %at: tensor<?xi64>) -> tensor<?xi64> {
  %sorted:2 = tm_tensor.sort dimension(0) outs(%x, %at : tensor<?xf32>, tensor<?xi64>) {
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %first = arith.cmpf PREDICATE, %a, %b : f32
    tm_tensor.yield %first : i1
  } -> tensor<?xf32>, tensor<?xi64>
  return %sorted#1 : tensor<?xi64>
}
"""


@cache
def compiled(path, target):
    return plait.compile(path, target=target)


@pytest.mark.parametrize("case", [case for case in CASES if not case.failure], ids=str)
def test_agrees_with_the_interpreter(case):
    on_cpu, on_gpu = (compiled(case.path, target) for target in TARGETS)
    case.assert_agrees(on_cpu)
    for got, want in zip(case.outcome(on_gpu), case.outcome(on_cpu), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.failure], ids=str)
def test_a_failed_check_is_a_call_error(case):
    with pytest.raises(plait.CallError):
        plait.interpret(case.path)(*case.arguments())
    for target in TARGETS:
        with pytest.raises(plait.CallError, match=case.failure):
            compiled(case.path, target)(*case.arguments())


@pytest.mark.parametrize("engine", [plait.compile, plait.interpret])
def test_a_sort_is_stable_at_every_length_and_puts_nan_last(engine):
    sort, random = engine(SORT.replace("PREDICATE", "ole")), np.random.default_rng(0)
    choices = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 2])
    for length in (*range(18), 1000):
        x = random.choice(choices, length)
        np.testing.assert_array_equal(sort(x, np.arange(length)), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("engine", [plait.compile, plait.interpret])
def test_a_body_that_gives_no_order_still_permutes(engine):
    x = np.float32([3, np.nan, 1, 2, np.nan, 0, 5, 4, np.nan])
    assert sorted(engine(SORT.replace("PREDICATE", "ult"))(x, np.arange(9))) == list(range(9))


FIRST_FEW = """
func.func @main(%x: tensor<80x9xf32>, %at: tensor<80x9xi64>) -> tensor<COUNTx9xi64> {
  %sorted:2 = tm_tensor.sort dimension(0) outs(%x, %at : tensor<80x9xf32>, tensor<80x9xi64>) {
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %first = arith.cmpf PREDICATE, %a, %b : f32
    tm_tensor.yield %first : i1
  } -> tensor<80x9xf32>, tensor<80x9xi64>
  %few = tensor.extract_slice %sorted#1[OFFSET, 0] [COUNT, 9] [1, 1]
    : tensor<80x9xi64> to tensor<COUNTx9xi64>
  return %few : tensor<COUNTx9xi64>
}
"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "predicate, offset, count, held",
    [
        ("oge", 0, 5, (9, 5)),
        ("olt", 0, 1, (9, 1)),
        ("ole", 0, 4, (9, 4)),
        ("ogt", 1, 3, (9, 2, 80)),
    ],
)
def test_only_the_first_few_are_ordered_if_no_more_are_used(target, predicate, offset, count, held):
    source = FIRST_FEW.replace("PREDICATE", predicate).replace("COUNT", str(count))
    source = source.replace("OFFSET", str(offset))
    kernel, random = plait.compile(source, target=target), np.random.default_rng(0)
    assert f"index{list(held)}" in kernel.loops
    x = random.integers(-30, 30, (80, 9)).astype("f")
    x[:, 0], x[:, 1], x[:, 2] = np.arange(80), -np.arange(80), 0
    x[:, 3:6] = random.choice(np.float32([np.nan, np.inf, -np.inf, -0.0, *range(40)]), (80, 3))
    at = np.arange(720).reshape(80, 9)
    np.testing.assert_array_equal(kernel(x, at), plait.interpret(source)(x, at))
