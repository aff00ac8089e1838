"""`plait`: the command line. A command's module, and the compiler with it, loads only to run."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pkgutil import resolve_name

from plait.cli.command import STANDARD_STREAM, exit_status
from plait.support.errors import PlaitError
from plait.tuning.budget import seconds_of

_EXAMPLES = """examples:
  plait run model.mlir --check            on seeded inputs, against the interpreter
  plait run model.mlir x.npy -o y.npy     on your own input, saving the result
  plait compile model.mlir --emit asm     show the machine code
  plait explain model.mlir                what was fused, vectorized and threaded
  plait tune model.mlir -o tuned.mlir     search a minute for a faster schedule

'plait COMMAND --help' lists a command's options. 'plait-opt' runs single passes."""

_NEGATIVE = re.compile(r"-\.?\d")
"""Before Python 3.14, argparse takes -1e-3 for an option."""


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _dispatch(arguments))


def _dispatch(arguments: Sequence[str] | None) -> int | None:
    rows = [f"  {name:9}{summary}\n" for name, (summary, _, _) in _COMMANDS.items()]
    top = argparse.ArgumentParser(
        "plait",
        usage="plait [-h] [--version] COMMAND ...",
        description="".join(["Compile MLIR tensor and loop programs.\n\ncommands:\n", *rows]),
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"plait {version('plait')}")
    top.add_argument("command", metavar="COMMAND", choices=_COMMANDS, help=argparse.SUPPRESS)
    top.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False
    chosen = top.parse_args(arguments)

    # argparse's own subparsers would refuse an option between FILE and its inputs.
    summary, add_options, function = _COMMANDS[chosen.command]
    parser = argparse.ArgumentParser(f"plait {chosen.command}", description=summary)
    parser.add_argument("file", metavar="FILE", help=f"MLIR text, or '{STANDARD_STREAM}' for stdin")
    add_options(parser)
    options = parser.parse_intermixed_args(chosen.rest)
    return resolve_name(function)(options)


def _compiler_options(parser: argparse.ArgumentParser, tuning: bool = False) -> None:
    add = parser.add_argument_group("compiling").add_argument
    add("--entry", default="main", metavar="NAME", help="the function to compile (default: main)")
    add(
        "--target",
        default="cpu",
        help="'cpu' for this host (default), 'cpu:TRIPLE:CPU', 'cuda' for this host's card, "
        "'cuda:sm_90' and the like, or 'cuda-sim' for the simulator",
    )
    add(
        "--numerics",
        choices=["strict", "relaxed"],
        help="relaxed may reorder float reductions (default: what FILE records, else strict)",
    )
    if not tuning:
        add("--no-auto", dest="auto", action="store_false", help="apply only FILE's own schedule")
        add("--records", metavar="DB", help="use the schedules that 'plait tune' recorded there")
    add("--threads", type=_at_least(1), metavar="N", help="default: one for each core")
    add("--remarks", action="store_true", help="print the compiler's remarks on stderr")


def _output_option(add: Callable[..., object]) -> None:
    add("-o", "--output", default=STANDARD_STREAM, metavar="OUT", help="default: stdout")


def _compile_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--emit",
        choices=["mlir", "llvm", "asm", "ptx", "obj", "schedule", "loops"],
        default="mlir",
        help="the last MLIR level (default), optimised LLVM IR, assembly, PTX, "
        "an object file with a C header beside it, "
        "the whole schedule as sched ops, or the scheduled loop nest",
    )
    _output_option(parser.add_argument)
    parser.add_argument(
        "--name", help="of an object file's C function (default: model_main for model.o and @main)"
    )
    _compiler_options(parser)


def _explain_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html",
        action="store_true",
        help="write one self-contained page, which has the stage graph and the code too",
    )
    _output_option(parser.add_argument)
    _compiler_options(parser)


def _run_options(parser: argparse.ArgumentParser) -> None:
    parser._negative_number_matcher = _NEGATIVE
    parser.add_argument(
        "inputs",
        nargs="*",
        default=[],
        metavar="INPUT",
        help="a .npy file or a number for each argument, or one .npz file with them all "
        "(default: seeded inputs that fit the signature)",
    )
    add = parser.add_argument_group("inputs and outputs").add_argument
    add("-i", "--input", nargs="+", action="extend", default=[], help="another way to give INPUT")
    whole = partial(add, type=_at_least(0), metavar="N")
    whole("--seed", default=0, help="for generated inputs (default: %(default)s)")
    whole("--size", default=32, help="their dynamic sizes (default: %(default)s)")
    add("-o", "--output", metavar="OUT", help="save the outputs as .npz, or a single one as .npy")
    whole("--repeat", default=1, help="how many warm calls to time (default: %(default)s)")
    add("--profile", action="store_true", help="time each kernel, with its GFLOP/s and GB/s")
    add = parser.add_argument_group("checking").add_argument
    add("--check", action="store_true", help="compare the outputs with the interpreter's")
    tolerance = partial(add, type=_at_least(0.0), metavar="X")
    tolerance("--rtol", help="relative tolerance (default: by type, 1e-4 for f32)")
    tolerance("--atol", help="absolute tolerance (default: rtol times the output's scale)")
    _compiler_options(parser)


def _tune_options(parser: argparse.ArgumentParser) -> None:
    parser._negative_number_matcher = _NEGATIVE
    parser.add_argument(
        "inputs",
        nargs="*",
        default=[],
        metavar="INPUT",
        help="a typical call's arguments, as for 'plait run', for their sizes and integers",
    )
    add = parser.add_argument_group("searching").add_argument
    _output_option(add)
    add("--budget", type=_budget, default="60s", metavar="TIME", help="as in 20s (default: 60s)")
    add(
        "--records",
        metavar="DB",
        help="the SQLite file to resume from and add to (default: one in the cache's folder)",
    )
    add("--plot", metavar="IMAGE", help="draw the best time against the trials: .png, .svg or .pdf")
    add("--cluster", metavar="ADDRESS", help="compile and measure on this Dask scheduler's workers")
    add(
        "--size",
        type=_at_least(1),
        default=32,
        metavar="N",
        help="the dynamic sizes, with no INPUT (default: %(default)s)",
    )
    _compiler_options(parser, tuning=True)


def _budget(text: str) -> float:
    try:
        return seconds_of(text)
    except PlaitError as error:
        raise argparse.ArgumentTypeError(error.diagnostic.message) from None


def _at_least(least: float) -> Callable[[str], float]:
    """Reads a finite number of the bound's type."""

    def number(text: str) -> float:
        try:
            if least <= (value := type(least)(text)) < math.inf:
                return value
        except ValueError:
            pass
        kind = "an integer" if isinstance(least, int) else "a number"
        raise argparse.ArgumentTypeError(f"must be {kind}, {least:g} or more, and not '{text}'")

    return number


_COMMANDS = {
    "run": ("Compile a function, call it and time it.", _run_options, "plait.cli.run:run"),
    "compile": ("Compile a function and print its code.", _compile_options, "plait.cli.build:emit"),
    "explain": (
        "Show what the schedule does, and why.",
        _explain_options,
        "plait.cli.explain:show",
    ),
    "tune": ("Search for a faster schedule, by measuring.", _tune_options, "plait.cli.tune:tune"),
}
