"""`plait-opt`: runs a pipeline of passes on MLIR text, and prints the result."""

from __future__ import annotations

import argparse
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pkgutil import resolve_name

from xdsl.context import Context
from xdsl.passes import PassPipeline
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from plait.cli.command import STANDARD_STREAM, exit_status, read_source, write_output
from plait.cli.expectations import mismatches
from plait.cli.passes import PASSES
from plait.dialects.module import print_module
from plait.dialects.verify import verify
from plait.parser import parse
from plait.support.diagnostics import Diagnostic, nearest, note
from plait.support.errors import PlaitError, VerifyError
from plait.support.remarks import listening

SEPARATOR = "// -----"


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _run(_Options().parse_args(arguments)))


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__("plait-opt", description="Run passes on MLIR text, and print the result.")
        add, flag = self.add_argument, partial(self.add_argument, action="store_true")
        add("input", nargs="?", default=STANDARD_STREAM, metavar="FILE", help="default: stdin")
        add("-p", "--passes", default="", metavar="PIPELINE", help="such as 'a,b{option=1}'")
        add("-o", "--output", default=STANDARD_STREAM, metavar="OUT", help="default: stdout")
        flag("--split-input-file", help=f"treat the parts between '{SEPARATOR}' lines separately")
        flag("--verify-diagnostics", help="require the diagnostics that expected-* comments name")
        flag("--mlir-print-op-generic", help="print every op in generic form")

    def format_help(self) -> str:
        """Describing the passes imports them all, so it waits until help is asked for."""
        width = max(map(len, PASSES), default=0)
        rows = [f"  {name:{width}}  {_summary(PASSES[name])}\n" for name in sorted(PASSES)]
        return "".join([super().format_help(), "\npasses:\n", *rows])


def _summary(path: str) -> str:
    """The first line of a pass's docstring, or of its module's where it has none."""
    cls = resolve_name(path)
    # A dataclass that has no docstring is given its signature as one.
    documented = inspect.getmodule(cls) if cls.__doc__.startswith(f"{cls.__name__}(") else cls
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def _run(options: argparse.Namespace) -> int:
    pipeline = _pipeline(options.passes)
    source = read_source(options.input)
    text, filename = source.decoded().replace("\r\n", "\n"), source.filename
    outputs, failed = [], False
    for part in _parts(text) if options.split_input_file else [text]:
        diagnostics: list[Diagnostic] = []
        try:
            with listening(diagnostics.append):
                outputs.append(_transform(part, filename, pipeline, options.mlir_print_op_generic))
        except PlaitError as error:
            diagnostics.append(error.diagnostic)
            outputs.append("")
        if options.verify_diagnostics:
            diagnostics = mismatches(part, filename, diagnostics)
        for diagnostic in diagnostics:
            print(diagnostic, file=sys.stderr)
            failed |= diagnostic.severity == "error"
    if not failed or options.output == STANDARD_STREAM:
        write_output(options.output, f"{SEPARATOR}\n".join(outputs))
    return int(failed)


def _pipeline(spec: str) -> PassPipeline:
    try:
        for entry in parse_pipeline(spec):
            if entry.name not in PASSES:
                hints = nearest(entry.name, PASSES) or [note("'plait-opt --help' lists the passes")]
                raise PlaitError(f"unknown pass '{entry.name}'", notes=hints)
        loaders = {name: partial(resolve_name, path) for name, path in PASSES.items()}
        return PassPipeline.parse_spec(dict(loaders), spec)
    except ArgSpecParseError as error:
        reason = str(error).strip().splitlines()[-1].strip()
        raise PlaitError(f"cannot read the pipeline '{spec}': {reason}") from None
    except ValueError as error:
        raise PlaitError(f"wrong options in the pipeline '{spec}': {error}") from None


def _parts(text: str) -> Iterator[str]:
    """The parts of a split file, each after enough empty lines to keep its line numbers."""
    skipped = 0
    for part in re.split(rf"(?m)^[ \t]*{SEPARATOR}[ \t]*$", text):
        yield "\n" * skipped + part
        skipped += part.count("\n")


def _transform(text: str, filename: str, pipeline: PassPipeline, generic: bool) -> str:
    module, context = parse(text, filename), Context()
    for step in pipeline.passes:
        step.apply(context, module)
        try:
            verify(module)
        except VerifyError as error:
            found = error.diagnostic
            blame = note(f"the pass '{step.name}' made this invalid IR")
            raise VerifyError(found.message, found.location, [*found.notes, blame]) from None
    return print_module(module, generic=generic).rstrip("\n") + "\n"
