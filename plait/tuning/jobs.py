"""What a worker process does: compile a candidate, compare its output, and time it.

Kernels and code arrive as bytes, by which what has been made of them is kept for the next job.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np

from plait.api.artifact import Artifact
from plait.api.comparison import Tolerance
from plait.api.kernel import loaded, machine_of
from plait.api.pipeline import built
from plait.api.programs import Scheduled
from plait.autoschedule.choices import Point, Recipe
from plait.runtime.cuda.driver import driver
from plait.support import disk_cache
from plait.support.errors import CallError, ScheduleError, TargetError
from plait.targets import CpuTarget, Target, host, require_runnable
from plait.transforms.directives import Scheduling
from plait.tuning import space
from plait.tuning.noise import Ratio
from plait.tuning.sandbox import Failed
from plait.tuning.stopwatch import TURN_SECONDS, Function, OnCard, OnHost
from plait.tuning.subject import Subject

_HOPELESS = 1.6
"""A candidate that is this many times slower in two turns gets no more."""

_TURNS_OF_A_HEAT = 31


class Description(NamedTuple):
    target: Target
    kind: str
    release: str


class Built(NamedTuple):
    script: str
    recipe: Recipe
    points: dict[str, Point]
    code: bytes | None
    """None if the script is known already."""


def release() -> str:
    return disk_cache.key_of()


def processor() -> str:
    cpu = host()
    caches = f"{cpu.l1_bytes}/{cpu.l2_bytes}/{cpu.l3_bytes}"
    return f"{cpu.cpu} with {cpu.cores} cores and caches of {caches} bytes"


def describe(name: str, threads: int | None) -> Description:
    """Raises unless this machine can run the target's code."""
    target = machine_of(name, threads)
    if isinstance(target, CpuTarget):
        require_runnable(target)
        return Description(target, processor(), release())
    number = driver().current_card()
    card = driver().cards[number].name()
    if not target.runs_on(driver().capability(number)):
        raise TargetError(f"the {card} cannot run code for {target.architecture}")
    return Description(target, f"{processor()}, {card}", release())


def build_script(data: bytes, script: str, recipe: Recipe) -> Built:
    """Compile a script. Its neighbours are those of the recipe, which may not give it exactly."""
    subject = _subject(data)
    code = _compiled(subject, space.replay(subject.piece, script))
    try:
        points = space.draft(subject.piece, subject.target, recipe).points
    except ScheduleError:
        points = {}
    return Built(script, recipe, points, code)


def build_recipe(data: bytes, recipe: Recipe, known: Collection[str]) -> Built:
    """`known` has the digests of the scripts that need no compiling."""
    subject = _subject(data)
    drafted = space.draft(subject.piece, subject.target, recipe)
    if drafted.refusals > _usual_refusals(data):
        raise Failed("refused", "the planner fell back on a plainer plan")
    is_known = space.digest(drafted.script) in known
    code = None if is_known else _compiled(subject, drafted.scheduling)
    return Built(drafted.script, drafted.recipe, drafted.points, code)


def time_alone(data: bytes, automatic: bytes) -> float:
    return median(_in_turns(_bench(data, automatic), [automatic], 3, 9, 0.1)[0])


def try_out(data: bytes, automatic: bytes, rival: bytes, candidate: bytes) -> Ratio:
    """The candidate's time against the rival's, in as few turns as show that it is slower."""
    bench = _bench(data, automatic)
    bench.require_same(_function(candidate))

    def is_settled(times: list[list[float]]) -> bool:
        turns = len(times[0])
        is_hopeless = turns >= 2 and min(times[0]) > _HOPELESS * min(times[1])
        return is_hopeless or (turns >= 4 and Ratio.of(*times).is_slower)

    return Ratio.of(*_in_turns(bench, [candidate, rival], 5, 15, 0.2, is_settled))


def duel(data: bytes, automatic: bytes, contenders: Sequence[bytes]) -> list[list[float]]:
    """Each one's time in each turn, after those of the automatic schedule. The last challenges
    the others, for as long as noise leaves the matter open."""
    bench = _bench(data, automatic)
    for code in contenders:
        bench.require_same(_function(code))

    codes = [automatic, *contenders]
    earliest = perf_counter() + 0.1 * len(codes)

    def is_settled(times: list[list[float]]) -> bool:
        if len(times[0]) < 11 or perf_counter() < earliest:
            return False
        overall, lead = Ratio.of(times[-1], times[0]), Ratio.of(times[-1], times[-2])
        return not lead.may_be_faster or (overall.is_faster and lead.is_promising)

    return _in_turns(bench, codes, 11, 301, 0.75 * len(codes), is_settled)


def heat(
    data: bytes, automatic: bytes, rivals: Sequence[bytes], seconds: float
) -> list[list[float]]:
    """The same for rivals that have had their duels, and for so many seconds. The turns are as long
    as that allows, since a caller runs one of them over and over."""
    codes = [automatic, *rivals]
    length = max(seconds / (_TURNS_OF_A_HEAT * len(codes)), TURN_SECONDS)
    return _in_turns(_bench(data, automatic), codes, 3, 1001, seconds, length=length)


def _in_turns(
    bench: _Bench,
    codes: Sequence[bytes],
    fewest: int,
    most: int,
    seconds: float,
    is_settled: Callable[[list[list[float]]], bool] = lambda _: False,
    length: float = TURN_SECONDS,
) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in codes]
    order = [*zip(map(_function, codes), times)]
    for function, _ in order:
        # A first call packs the weights, and touches its memory for the first time.
        bench.stopwatch.turn(function)
    end = perf_counter() + seconds
    for turn in range(most):
        if is_settled(times) or (turn >= fewest and perf_counter() > end):
            break
        for function, own in order:
            own.append(bench.stopwatch.turn(function, length))
    return times


class _Bench:
    """A kernel's inputs, and what the automatic schedule makes of them."""

    def __init__(self, subject: Subject, automatic: bytes) -> None:
        program = subject.piece.program
        artifact: Artifact = pickle.loads(automatic)
        self._is_strict = program.numerics == "strict"
        names = (artifact.parameters[position].name for position in artifact.written)
        updated = any(program.buffers[name].role != "result" for name in names)
        scalars = [n for n, each in enumerate(artifact.parameters) if each.kind == "scalar"]
        failures = []
        for inputs in subject.inputs():
            if isinstance(subject.target, CpuTarget):
                self.stopwatch = OnHost(inputs, artifact.written, updated)
            else:
                self.stopwatch = OnCard(inputs, artifact.written, updated, scalars)
            try:
                self._expected = self.stopwatch.outputs(_function(automatic))
                return
            except CallError as error:
                failures.append(error.diagnostic.message)
        raise CallError(f"it needs inputs of your own: {failures[0]}")

    def require_same(self, function: Function) -> None:
        for got, expected in zip(self.stopwatch.outputs(function), self._expected, strict=True):
            if _has_same_bits(got, expected):
                continue
            if self._is_strict or Tolerance().mismatch(got, expected):
                raise Failed("wrong", "its output differs from the automatic schedule's")


def _has_same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    """NaN payloads aside."""
    bits = f"u{first.itemsize}"
    differs = first.view(bits) != second.view(bits)
    return not differs.any() or all((a[differs] != a[differs]).all() for a in (first, second))


def _compiled(subject: Subject, scheduling: Scheduling) -> bytes:
    runnable = Scheduling(subject.runnable(scheduling.program))
    return pickle.dumps(built(Scheduled(runnable, subject.target)))


@lru_cache(64)
def _usual_refusals(data: bytes) -> int:
    subject = _subject(data)
    return space.draft(subject.piece, subject.target, {}).refusals


@lru_cache(64)
def _subject(data: bytes) -> Subject:
    return Subject.unpacked(data)


@lru_cache(6)
def _bench(data: bytes, automatic: bytes) -> _Bench:
    return _Bench(_subject(data), automatic)


@lru_cache(12)
def _function(code: bytes) -> Function:
    return loaded(pickle.loads(code))
