"""plait-opt's command line, which is mlir-opt's. Each pass is a flag, and one dash will do."""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module

from plait.cli.command import STANDARD_STREAM
from plait.dialects.extensions import Extensions, builtin_dialects
from plait.pipelines.options import options_of, summary
from plait.pipelines.registry import find_pass, is_pass, pass_names
from plait.support.diagnostics import nearest, note
from plait.support.errors import PlaitError

SEPARATOR = "// -----"

_BARE = {
    "--split-input-file": SEPARATOR,
    "--verify-diagnostics": "all",
    "--verify-each": "true",
}
"""Flags whose value can only follow an `=`, and what it is without one."""


class Flags(argparse.ArgumentParser):
    def __init__(self, extensions: Extensions) -> None:
        description = "Run passes on MLIR text, and print the result."
        super().__init__("plait-opt", "%(prog)s [options] [FILE]", description, allow_abbrev=False)
        self._extensions = extensions
        add, flag = self.add_argument, partial(self.add_argument, action="store_true")
        listed = partial(add, action="extend", type=lambda text: text.split(","), default=[])
        add("input", nargs="?", default=STANDARD_STREAM, metavar="FILE", help="default: stdin")
        add("-o", "--output", default=STANDARD_STREAM, metavar="OUT", help="default: stdout")
        add(
            *("-p", "--passes", "--pass-pipeline"),
            action="append",
            default=[],
            metavar="PIPELINE",
            help="such as 'builtin.module(inline,func.func(cse,canonicalize{max-iterations=1}))'",
        )
        add(
            "--split-input-file",
            metavar="[=LINE]",
            help=f"take the parts between '{SEPARATOR}' apart",
        )
        add(
            "--verify-diagnostics",
            choices=["all", "only-expected"],
            metavar="[=only-expected]",
            help="require the diagnostics that expected-* comments name",
        )
        add(
            "--verify-each",
            type=lambda text: text.lower() not in ("0", "false"),
            default=True,
            metavar="[=false]",
            help="verify after each pass (default)",
        )
        flag("--verify-roundtrip", help="require that the result parses back to the same text")
        flag("--allow-unregistered-dialect", help="keep unknown ops and types as they are written")
        flag("--mlir-print-op-generic", help="print every op in generic form")
        flag("--mlir-print-debuginfo", help="print locations")
        flag("--mlir-print-local-scope", help="print no aliases")
        add(
            "--mlir-elide-elementsattrs-if-larger",
            type=int,
            metavar="N",
            help="leave out the data of constants with more elements",
        )
        for moment in ("before", "after"):
            listed(
                f"--mlir-print-ir-{moment}", metavar="PASSES", help=f"print the IR {moment} these"
            )
            flag(f"--mlir-print-ir-{moment}-all", help=f"print the IR {moment} each pass")
        flag("--mlir-print-ir-after-change", help="but only after a pass that changed it")
        flag("--mlir-print-ir-after-failure", help="print the IR after a pass that failed")
        flag("--mlir-print-ir-module-scope", help="print the whole module, even for a nested pass")
        flag("--mlir-timing", help="print the time that each pass took")
        flag("--mlir-disable-threading", help="has no effect: passes run on one thread")
        flag("--show-dialects", help="list the dialects, and exit")
        flag("--list-passes", help="list the passes with their options, and exit")
        flag("--version", help="print the version, and exit")

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        options = self.parse_args(list(self._respelt(arguments)))
        if options.show_dialects:
            dialects = sorted({*builtin_dialects(), *self._extensions.dialect_names()})
            print(f"Available Dialects: {','.join(dialects)}")
        elif options.list_passes:
            print(*self._pass_lines(), sep="\n")
        elif options.version:
            print(f"plait-opt {import_module('importlib.metadata').version('plait')}")
        else:
            return options
        sys.exit(0)

    def _respelt(self, arguments: Sequence[str]) -> Iterator[str]:
        """As argparse takes them: with two dashes, and each pass as a pipeline of its own."""
        known, words = self._option_string_actions, iter(arguments)
        for word in words:
            name, equals, value = word.lstrip("-").partition("=")
            flag = f"-{name}" if f"-{name}" in known else f"--{name}"
            if word == "--":
                yield from (word, *words)
            elif not (word.startswith("-") and name):
                yield word
            elif flag in _BARE:
                yield f"{flag}={value or _BARE[flag]}"
            elif flag in known and known[flag].nargs == 0 and value in ("true", "1", "false", "0"):
                yield from [flag] * (value in ("true", "1"))
            elif flag in known:
                takes_next = known[flag].nargs != 0 and not equals
                following = next(words, None) if takes_next else value if equals else None
                yield flag if following is None else f"{known[flag].option_strings[-1]}={following}"
            elif is_pass(name, self._extensions):
                yield f"--passes={name}{{{value}}}"
            else:
                names = [*known, *(f"--{each}" for each in pass_names(self._extensions))]
                hints = nearest(flag, names) or [note("'plait-opt --help' lists them")]
                raise PlaitError(f"unknown pass or option '{word.partition('=')[0]}'", notes=hints)

    def format_help(self) -> str:
        """Describing the passes imports them all, so it waits until help is asked for."""
        return "\n".join([super().format_help(), *self._pass_lines(), ""])

    def _pass_lines(self) -> Iterator[str]:
        yield "passes, as --NAME='OPTION=VALUE ...' or in a pipeline as NAME{OPTION=VALUE ...}:"
        for name in sorted(pass_names(self._extensions)):
            try:
                kind = find_pass(name, self._extensions)
            except PlaitError as error:
                print(f"warning: {error.diagnostic.message}", file=sys.stderr)
                continue
            yield _row(f"  --{name}", summary(kind))
            for option in options_of(kind):
                default = f", by default {option.default}" if option.default else ""
                needed = ", required" if option.default is None else default
                yield _row(f"      {option.name}=", f"({option.kind}{needed}) {option.meaning}")


def _row(head: str, text: str) -> str:
    return (
        textwrap.fill(text or " ", 100, initial_indent=f"{head:32} ", subsequent_indent=" " * 33)
        or head
    )
