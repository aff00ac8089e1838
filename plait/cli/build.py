"""`plait compile`, and the step from a file to a kernel that `plait run` shares with it."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path

import plait
from plait.api.kernel import Kernel, compile
from plait.cli.command import STANDARD_STREAM, read_source, write_output, write_outputs
from plait.runtime.c_header import identifier
from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.support.remarks import listening
from plait.support.text import Text


def printing_diagnostics(options: Namespace) -> AbstractContextManager[None]:
    def show(diagnostic: Diagnostic) -> None:
        if options.remarks or diagnostic.severity != "remark":
            print(diagnostic, file=sys.stderr)

    return listening(show)


def settings(options: Namespace) -> tuple[str, str, str | None, bool, int | None, str | None]:
    """The arguments of `plait.compile` that follow the source."""
    first = options.entry, options.target, options.numerics
    return *first, options.auto, options.threads, options.records


def build(options: Namespace) -> tuple[Text, Kernel]:
    with printing_diagnostics(options):
        source = read_source(options.file)
        return source, compile(source, *settings(options))


def emit(options: Namespace) -> None:
    if options.emit == "obj":
        return _emit_object(options)
    _, kernel = build(options)
    match options.emit:
        case "schedule":
            text = kernel.schedule
        case "loops":
            text = kernel.loops
        case level:
            text = kernel.source(level)
    write_output(options.output, text and text.rstrip("\n") + "\n")


def _emit_object(options: Namespace) -> None:
    path = Path(options.output)
    if options.output == STANDARD_STREAM or path.suffix == ".h" or not path.name:
        raise PlaitError("--emit obj needs '-o NAME.o', and writes NAME.h beside that")
    name = options.name or identifier(f"{path.stem}_{options.entry}")
    with printing_diagnostics(options):
        made = plait.compile_object(read_source(options.file), name, *settings(options))
    write_outputs({options.output: made.code, str(path.with_suffix(".h")): made.header})
