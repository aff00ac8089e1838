"""Runs random schedules, and says what went wrong with each that did."""

import re
import traceback
from collections import Counter
from dataclasses import dataclass, field, fields, is_dataclass
from random import Random

import numpy as np
from card import is_simulators_report, mirror_if_wanted

import plait
from fuzz.directives import draw
from fuzz.programs import KINDS
from plait.targets import host
from plait.transforms.derive import derive

mirror_if_wanted()

DIRECTIVES, GPU_DIRECTIVES = 8, 12
SCHEDULES_FOR_EACH_PROGRAM = 10
TARGETS = ["cpu", "cpu", "cpu", "cpu:x86_64-unknown-linux-gnu:x86-64-v3"]


@dataclass
class Tally:
    schedules: int = 0
    tried: Counter = field(default_factory=Counter)
    accepted: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)

    def add(self, other):
        self.schedules += other.schedules
        self.tried += other.tried
        self.accepted += other.accepted
        self.failures += other.failures


class WrongResult(AssertionError):
    pass


def outcome(function, calls):
    """The bits of each call's results, and of its arguments afterwards."""
    found = []
    for arguments in calls:
        arguments = [np.array(argument) for argument in arguments]
        try:
            returned = function(*arguments)
        except plait.CallError as error:
            assert not is_simulators_report(error), f"the simulator: {error}"
            found.append("failed")
            continue
        results = returned if isinstance(returned, tuple) else [returned] * (returned is not None)
        for array in map(np.array, [*results, *arguments]):
            if array.dtype.kind == "f":
                array[np.isnan(array)] = np.nan
            found.append((array.shape, array.tobytes()))
    return found


def run_program(seed, schedules=SCHEDULES_FOR_EACH_PROGRAM, log=None, gpu=False, kind="mixed"):
    """Try some schedules on the program that this seed gives."""
    tally, chosen = Tally(), KINDS[kind](Random(seed))
    expected = outcome(plait.compile(chosen.module, auto=False), chosen.calls)
    blank = plait.Schedule(chosen.module)
    for number in range(schedules):
        steps = []
        try:
            random = Random(f"{seed}.{number}")
            _run_schedule(random, blank, chosen, expected, tally, steps, log, gpu)
        except Exception:
            written = "\n".join(f"  {name}{arguments}" for name, arguments in steps)
            heading = f"seed {seed}, schedule {number}, on {chosen.name}"
            tally.failures.append(f"{heading}:\n{written}\n{traceback.format_exc(-3)}")
        tally.schedules += 1
    return tally


def _run_schedule(random, blank, chosen, expected, tally, steps, log, gpu):
    schedule, earlier = plait.Schedule(blank), []
    for _ in range(GPU_DIRECTIVES if gpu else DIRECTIVES):
        name, arguments = draw(random, schedule, gpu)
        earlier[len(steps) :] = [plait.Schedule(schedule)]
        before = schedule._scheduling.program, schedule._scheduling.directives
        tally.tried[name] += 1
        steps.append((name, arguments))
        try:
            getattr(schedule, name)(*arguments)
        except plait.ScheduleError:
            steps.pop()
            assert (schedule._scheduling.program, schedule._scheduling.directives) == before
        else:
            tally.accepted[name] += 1
    if log:
        log(f"{steps}\n{schedule}")
    if gpu:
        kernel = _simulated([*earlier[: len(steps)], schedule], random.random() < 0.5, tally, steps)
    else:
        target = random.choice(TARGETS) if _runs_avx2() else "cpu"
        kernel = plait.compile(schedule, target=target, auto=random.random() < 0.2)
    if outcome(kernel, chosen.calls) != expected:
        raise WrongResult(f"the result changed under:\n{kernel.schedule}")
    replayed = plait.Schedule(blank)
    replayed.apply(kernel.schedule)
    again = derive(replayed._scheduling.program)
    assert _structure(again) == _structure(kernel._plan.program), (
        "the schedule's text gives other loops"
    )


def _simulated(schedules, auto, tally, steps):
    """The last of the schedules that is within a card's limits, which only `compile` knows."""
    tally.tried["(within limits)"] += 1
    while True:
        schedule = plait.Schedule(schedules[len(steps)])
        for stage in () if auto else schedule.stages:
            schedule.sequential(stage)
        try:
            kernel = plait.compile(schedule, target="cuda-sim", auto=auto)
        except plait.ScheduleError as refusal:
            assert re.search("no constant (extent|size)|the limit|outside a launch", str(refusal))
            steps.pop()
        else:
            tally.accepted["(within limits)"] += len(steps) + 1 == len(schedules)
            text = kernel.source("mlir")
            for feature in ("gpu.barrier", "gpu.shuffle", "workgroup"):
                tally.tried[f"(has {feature})"] += 1
                tally.accepted[f"(has {feature})"] += feature in text
            return kernel


def _structure(value):
    """All that lowering reads of a program, as plain values that can be compared."""
    if is_dataclass(value):
        return type(value), [_structure(getattr(value, each.name)) for each in fields(value)]
    if isinstance(value, dict | tuple):
        return [*map(_structure, value.values() if isinstance(value, dict) else value)]
    return id(value) if isinstance(value, np.ndarray) else value


def _runs_avx2():
    return {"avx2", "fma"} <= host().features
