"""`plait compile`, and the step from a file to a kernel that `plait run` shares with it."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import AbstractContextManager

from plait.api.kernel import Kernel, compile
from plait.cli.command import read_source, write_output
from plait.dialects.module import Module
from plait.parser import parse
from plait.support.diagnostics import Diagnostic
from plait.support.remarks import listening


def printing_diagnostics(options: Namespace) -> AbstractContextManager[None]:
    def show(diagnostic: Diagnostic) -> None:
        if options.remarks or diagnostic.severity != "remark":
            print(diagnostic, file=sys.stderr)

    return listening(show)


def build(options: Namespace) -> tuple[Module, Kernel]:
    with printing_diagnostics(options):
        module = parse(*read_source(options.file))
        return module, compile(
            module, options.entry, options.target, options.numerics, options.auto, options.threads
        )


def emit(options: Namespace) -> None:
    _, kernel = build(options)
    match options.emit:
        case "schedule":
            text = kernel.schedule
        case "loops":
            text = kernel.loops
        case level:
            text = kernel.source(level)
    write_output(options.output, text and text.rstrip("\n") + "\n")
