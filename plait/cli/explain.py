"""`plait explain`."""

from __future__ import annotations

from argparse import Namespace

from plait.cli.build import printing_diagnostics
from plait.cli.command import read_source, write_output
from plait.explain import explain
from plait.explain.page import page
from plait.explain.text import text
from plait.parser import parse


def show(options: Namespace) -> None:
    with printing_diagnostics(options):
        module = parse(*read_source(options.file))
        explanation = explain(
            module, options.entry, options.target, options.numerics, options.auto, options.threads
        )
    write_output(options.output, (page if options.html else text)(explanation))
