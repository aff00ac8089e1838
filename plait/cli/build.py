"""`plait compile`, and the step from a file to a kernel that `plait run` shares with it."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import AbstractContextManager

from plait.api.kernel import Kernel, compile
from plait.cli.command import read_source, write_output
from plait.support.diagnostics import Diagnostic
from plait.support.remarks import listening
from plait.support.text import Text


def printing_diagnostics(options: Namespace) -> AbstractContextManager[None]:
    def show(diagnostic: Diagnostic) -> None:
        if options.remarks or diagnostic.severity != "remark":
            print(diagnostic, file=sys.stderr)

    return listening(show)


def build(options: Namespace) -> tuple[Text, Kernel]:
    with printing_diagnostics(options):
        source = read_source(options.file)
        return source, compile(
            source, options.entry, options.target, options.numerics, options.auto, options.threads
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
