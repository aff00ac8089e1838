"""Makes the program of a seed, and cuts one that fails down to the steps that matter."""

from random import Random

import numpy as np

import plait
from differential import linalg_steps, loop_steps, tensor_steps
from differential.program import Program
from differential.writer import Writer

_STEPS = linalg_steps.STEPS | tensor_steps.STEPS | loop_steps.STEPS


def generate(seed):
    random, program = Random(seed), Program()
    is_dynamic = random.random() < 0.35
    for kind in random.choices([*_STEPS], [*_STEPS.values()], k=random.randint(1, 5)):
        writer = Writer(random, program, is_dynamic)
        program.steps.append(writer.step(kind(writer)))
    used = {value for step in program.steps for value in step.uses - {step.value}}
    made = [step.value for step in program.steps]
    return program.keeping([v for v in made if v not in used or random.random() < 0.1])


def shrink(program, fails):
    while smaller := next(filter(fails, _smaller(program)), None):
        program = smaller
    return program


def _smaller(program):
    """With one output, or with a step's value as an argument."""
    for step in program.steps:
        if program.outputs != [step.value]:
            yield program.keeping([step.value])
    for value in (step.value for step in program.steps if step.value not in program.outputs):
        part = program.keeping([value])
        try:
            array = plait.interpret(str(part))(*part.arguments.values())
        except plait.PlaitError:
            continue
        yield program.keeping(program.outputs, {value: np.array(array)})
