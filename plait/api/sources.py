"""Takes any kind of source to a module, and a module to a program with its directives applied."""

from __future__ import annotations

import os
from typing import cast

from xdsl.dialects.builtin import ModuleOp

from plait.dialects.base import clone
from plait.dialects.extensions import Extensions
from plait.dialects.sched import Directive
from plait.dialects.verify import verify
from plait.lowering.gpu import is_gpu_program
from plait.parser import parse, parse_text
from plait.support.diagnostics import note
from plait.support.errors import PlaitError, ScheduleError
from plait.support.text import Text
from plait.transforms.directives import Scheduling
from plait.transforms.lower_plugins import lower_plugins
from plait.transforms.programs import program_of

Source = str | os.PathLike[str] | Text | ModuleOp


def read(source: Source, extensions: Extensions | None = None) -> ModuleOp:
    """A verified module of built-in ops, which may be changed without the caller seeing it."""
    extensions = extensions or Extensions()
    if isinstance(source, os.PathLike):
        source = Text.of(source)
    if isinstance(source, Text):
        module = parse_text(source, extensions=extensions)
    elif isinstance(source, str):
        module = parse(source, extensions=extensions)
    elif isinstance(source, ModuleOp):
        verify(source)
        module = cast(ModuleOp, clone(source))
    else:
        kind = type(source).__name__
        raise PlaitError(f"a source is MLIR text, a Path, a module or a Schedule, and not {kind}")
    lower_plugins(module, extensions)
    return module


def scheduling_of(module: ModuleOp, entry: str, numerics: str | None) -> Scheduling:
    """The module is used up. `numerics`, if given, overrides what the module records."""
    if is_gpu_program(module, entry):
        message = f"cannot schedule @{entry}, which is written in the gpu dialect"
        raise ScheduleError(message, notes=[note("compile it as it is, for a GPU target")])
    program, directives = program_of(module, entry)
    scheduling = Scheduling(program)
    if numerics is not None:
        scheduling.apply(Directive("numerics", (numerics,)))
        directives = [directive for directive in directives if directive.name != "numerics"]
    scheduling.apply_all(directives)
    return scheduling
