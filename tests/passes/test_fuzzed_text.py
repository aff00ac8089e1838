"""Randomly scheduled programs lower to the same code after a trip through the loop dialect."""

from contextlib import suppress
from random import Random

import pytest
from fuzz.directives import draw
from fuzz.programs import mixed
from xdsl.dialects.builtin import UnitAttr

import plait
from plait.dialects.loop import SCHEDULED
from plait.dialects.module import Module, print_module
from plait.lowering.to_scf import lower
from plait.nest.to_ir import to_ir
from plait.targets import resolve
from plait.transforms.derive import derive
from plait.transforms.programs import program_of

TARGET = resolve("cpu:x86_64-linux-gnu:haswell")
DIRECTIVES = 12


@pytest.mark.parametrize("seed", range(40))
def test_the_text_lowers_to_the_same_code(seed):
    random = Random(seed)
    schedule = plait.Schedule(mixed(random).module)
    for _ in range(DIRECTIVES):
        name, arguments = draw(random, schedule)
        with suppress(plait.ScheduleError):
            getattr(schedule, name)(*arguments)
    program = derive(schedule._scheduling.program)
    function = to_ir(program)
    function.attributes[SCHEDULED] = UnitAttr()
    text = print_module(Module([function]), generic=seed % 4 == 0)
    again, _ = program_of(plait.parse(text), "main")
    assert str(lower(again, TARGET)) == str(lower(program, TARGET))
