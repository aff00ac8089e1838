"""`plait-opt`: runs a pipeline of passes on MLIR text, and prints the result."""

from __future__ import annotations

import gc
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial

from plait.cli.command import STANDARD_STREAM, exit_status, read_source, write_output
from plait.cli.opt.expectations import mismatches
from plait.cli.opt.flags import SEPARATOR, Flags
from plait.cli.opt.instruments import Dumps, Timer
from plait.dialects.extensions import Extensions
from plait.dialects.syntax.printer import print_module
from plait.parser import parse
from plait.pipelines.manager import Manager
from plait.pipelines.spec import Step, read_pipeline
from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.support.remarks import listening


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # The process is short, and nearly all that it makes lives to its end.
        gc.freeze()
        gc.set_threshold(200_000)
    with listening(lambda diagnostic: print(diagnostic, file=sys.stderr)):
        return exit_status(lambda: _run(sys.argv[1:] if arguments is None else arguments))


def _run(arguments: Sequence[str]) -> int:
    extensions, timer = Extensions(), Timer()
    options = Flags(extensions).read(arguments)
    extensions.allow_unregistered = options.allow_unregistered_dialect
    steps = [step for text in options.passes for step in read_pipeline(text, extensions)]
    transform = partial(_transform, options, extensions, steps, timer, Dumps(options, extensions))
    source = read_source(options.input)
    text, filename = source.decoded().replace("\r\n", "\n"), source.filename
    outputs, failed = [], False
    for part in _parts(text, options.split_input_file):
        diagnostics: list[Diagnostic] = []
        try:
            with listening(diagnostics.append):
                outputs.append(transform(part, filename))
        except PlaitError as error:
            diagnostics.append(error.diagnostic)
            outputs.append("")
        if options.verify_diagnostics:
            strict = options.verify_diagnostics == "all"
            diagnostics = mismatches(part, filename, diagnostics, strict)
        for diagnostic in diagnostics:
            print(diagnostic, file=sys.stderr)
            failed |= diagnostic.severity == "error"
    if not failed or options.output == STANDARD_STREAM:
        write_output(options.output, f"{SEPARATOR}\n".join(outputs))
    if options.mlir_timing:
        print(timer.report(), file=sys.stderr)
    return int(failed)


def _parts(text: str, separator: str | None) -> Iterator[str]:
    """The parts of a split file, each after enough empty lines to keep its line numbers."""
    skipped, line = 0, rf"(?m)^[ \t]*{re.escape(separator or '')}[ \t]*$"
    for part in re.split(line, text) if separator else [text]:
        yield "\n" * skipped + part
        skipped += part.count("\n")


def _transform(
    options: Namespace,
    extensions: Extensions,
    steps: Sequence[Step],
    timer: Timer,
    dumps: Dumps,
    text: str,
    filename: str,
) -> str:
    with timer.measuring("Parser"):
        module = parse(text, filename, extensions=extensions)
    result = Manager(extensions, [dumps, timer], options.verify_each).run(steps, module)
    with timer.measuring("Output"):
        result = dumps.printed(module) if result is None else result
    if options.verify_roundtrip:
        printed = print_module(module)
        if print_module(parse(printed, "<printed>", extensions=extensions)) != printed:
            raise PlaitError("the module does not print the same after it is parsed back")
    return result.rstrip("\n") + "\n"
