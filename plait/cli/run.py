"""`plait run`: compiles a function, calls it, and reports, checks and saves what it gives.

The outputs are the first call's, because a program's globals may change with each call.
"""

from __future__ import annotations

import statistics
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

import plait
from plait.api.comparison import Tolerance
from plait.api.kernel import Kernel
from plait.cli import array_files, inputs
from plait.cli.build import build
from plait.cli.command import STANDARD_STREAM, write_output
from plait.cli.profile import table
from plait.support.arguments import Parameter
from plait.support.diagnostics import note
from plait.support.errors import CallError, PlaitError


@dataclass(frozen=True)
class Output:
    key: str
    """Its name in a saved .npz file."""
    label: str
    declared: Parameter
    value: np.ndarray
    written: bool = True
    """A memref that the kernel claims not to write is checked, but neither shown nor saved."""

    def __str__(self) -> str:
        detail = f", shape {self.value.shape}" if self.value.shape else f" = {self.value[()]!s}"
        return f"{self.label}: {self.declared.type}{detail}"


@dataclass(frozen=True)
class Call:
    outputs: list[Output]
    """The results, and then the memref arguments as the call left them."""
    seconds: float


def run(options: Namespace) -> None:
    if options.inputs and options.input:
        raise PlaitError("give the inputs either after FILE or with --input, and not both ways")
    if not options.check and (options.rtol, options.atol) != (None, None):
        raise PlaitError("--rtol and --atol need --check")
    start = perf_counter()
    source, kernel = build(options)
    compile_seconds = perf_counter() - start
    if options.output is not None:
        array_files.require_room(options.output, len(kernel.results) + len(kernel.written))

    if words := options.inputs or options.input:
        arguments = inputs.given(kernel.parameters, words)
        first = _call(kernel, kernel, arguments)
    else:
        arguments, first = _call_on_generated(kernel, options.seed, options.size)
    outputs = [output for output in first.outputs if output.written]
    for output in outputs:
        _report(str(output))
    _report(f"compile time: {_duration(compile_seconds)}")
    _report(f"run time: {_timing(kernel, arguments, first, options.repeat)}")
    if options.profile:
        _report(table(kernel.profile(*arguments, repeat=max(options.repeat, 5))))

    if options.check:
        reference = plait.interpret(source, options.entry)
        _check(kernel, reference, arguments, first, Tolerance(options.rtol, options.atol))
        _report("check: ok, the outputs match the interpreter's")
    if options.output is not None:
        array_files.save(options.output, {output.key: output.value for output in outputs})


def _report(line: str) -> None:
    write_output(STANDARD_STREAM, f"{line}\n")


def _call(function: Callable[..., Any], kernel: Kernel, arguments: Sequence[np.ndarray]) -> Call:
    """Call a function that has the kernel's signature, on its own copies of the memrefs."""
    memrefs = {n: p for n, p in enumerate(kernel.parameters) if p.kind == "memref"}
    passed = [array.copy() if n in memrefs else array for n, array in enumerate(arguments)]
    start = perf_counter()
    returned = function(*passed)
    seconds = perf_counter() - start
    values = [returned] if len(kernel.results) == 1 else returned or []
    outputs = [
        Output(f"out{n}", f"out{n}", result, value)
        for n, (result, value) in enumerate(zip(kernel.results, values))
    ]
    outputs += [
        Output(f"after{n}", f"after{n} (%{p.name})", p, passed[n], n in kernel.written)
        for n, p in memrefs.items()
    ]
    return Call(outputs, seconds)


def _call_on_generated(kernel: Kernel, seed: int, size: int) -> tuple[list[np.ndarray], Call]:
    """The first generated arguments that pass the program's run-time checks, and their call."""
    # A failed call could leave its mark on a global, and so on the next attempt.
    attempts = islice(
        inputs.generated(kernel.parameters, seed, size), 1 if kernel.is_stateful else None
    )
    failures = []
    for arguments, description in attempts:
        try:
            call = _call(kernel, kernel, arguments)
        except CallError as error:
            if not arguments:
                raise
            failures.append((error.diagnostic, description))
        else:
            if arguments:
                _report(f"inputs: generated ({description})")
            return arguments, call
    failure, description = failures[0]
    notes = [
        note(f"the inputs were generated ({description}), and may not suit this program"),
        note("give your own after FILE: a .npy file or a number for each argument, or one .npz"),
    ]
    raise CallError(failure.message, failure.location, [*failure.notes, *notes])


def _timing(kernel: Kernel, arguments: Sequence[np.ndarray], first: Call, repeat: int) -> str:
    try:
        times = [_call(kernel, kernel, arguments).seconds for _ in range(repeat)]
    except CallError as error:
        reason = error.diagnostic.message
        return f"{_duration(first.seconds)} (the first call; a later one failed: {reason})"
    if not times:
        return f"{_duration(first.seconds)} (the first call)"
    spread = f" (the median of {repeat}; the best took {_duration(min(times))})"
    return _duration(statistics.median(times)) + spread * (repeat > 1)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3f} ms"


def _check(
    kernel: Kernel,
    reference: Callable[..., Any],
    arguments: Sequence[np.ndarray],
    compiled: Call,
    tolerance: Tolerance,
) -> None:
    try:
        expected = _call(reference, kernel, arguments)
    except CallError as error:
        failure = error.diagnostic
        blame = note("this is the interpreter's failure: the compiled code ran to its end")
        raise CallError(failure.message, failure.location, [*failure.notes, blame]) from None
    notes = [
        note(f"{got.label}: {mismatch}")
        for got, want in zip(compiled.outputs, expected.outputs)
        if (mismatch := tolerance.mismatch(got.value, want.value))
    ]
    if notes:
        raise PlaitError("the compiled code and the interpreter disagree", notes=notes)
