"""`plait explain`."""

from __future__ import annotations

from argparse import Namespace

from plait.cli.build import printing_diagnostics, settings
from plait.cli.command import read_source, write_output
from plait.explain import explain
from plait.explain.page import page
from plait.explain.text import text


def show(options: Namespace) -> None:
    with printing_diagnostics(options):
        source = read_source(options.file)
        explanation = explain(source, *settings(options))
    write_output(options.output, (page if options.html else text)(explanation))
