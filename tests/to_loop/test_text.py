"""A derived tree survives the trip through the loop dialect's text, and back to a declared one."""

from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from corpus import FOLDER
from declared import program_of

from plait.dialects.module import Module
from plait.dialects.syntax.printer import print_module
from plait.nest.from_ir import from_ir
from plait.nest.to_ir import to_ir
from plait.parser import parse
from plait.transforms.derive import derive
from plait.transforms.derive.inverse import declared

PATHS = sorted(FOLDER.glob("*.mlir"))


def contents(value):
    """All that a tree says, apart from source locations, in a form that compares by value."""
    if is_dataclass(value):
        parts = {f.name: getattr(value, f.name) for f in fields(value) if f.name != "location"}
        return type(value).__name__, contents(parts)
    if isinstance(value, dict):
        return {key: contents(part) for key, part in value.items()}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return tuple(map(contents, value)) if isinstance(value, tuple) else value


def assert_survives(program):
    module = Module([to_ir(program)])
    for text in (print_module(module), print_module(module, generic=True)):
        [function] = parse(text).ops
        assert contents(from_ir(function)) == contents(program)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_unscheduled_programs(path):
    program = program_of(parse(path.read_text()))
    assert_survives(derive(program))
    assert contents(declared(derive(program))) == contents(program)
