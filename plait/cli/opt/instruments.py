"""What plait-opt can do around each pass: print the IR, and take the time."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from plait.dialects.extensions import Extensions
from plait.dialects.syntax.printer import print_module
from plait.pipelines.registry import find_pass
from plait.support.errors import PlaitError


class Dumps:
    def __init__(self, options: Namespace, extensions: Extensions) -> None:
        self._options = options
        for name in (*options.mlir_print_ir_before, *options.mlir_print_ir_after):
            find_pass(name, extensions)

    def printed(self, op: Operation, generic: bool = False) -> str:
        options = self._options
        return print_module(
            op,
            generic or options.mlir_print_op_generic,
            debuginfo=options.mlir_print_debuginfo,
            local_scope=options.mlir_print_local_scope or op.parent is not None,
            elide_above=options.mlir_elide_elementsattrs_if_larger,
        )

    @contextmanager
    def __call__(self, step: ModulePass, op: Operation) -> Iterator[None]:
        options = self._options
        shown = op.get_toplevel_object() if options.mlir_print_ir_module_scope else op
        assert isinstance(shown, Operation)

        def dump(moment: str, text: str, outcome: str = "") -> None:
            title = f"IR Dump {moment} {type(step).__name__}{outcome} ({step.name})"
            print(f"// -----// {title} //----- //\n{text}\n", file=sys.stderr)

        after = options.mlir_print_ir_after_all or step.name in options.mlir_print_ir_after
        before = self.printed(shown) if after and options.mlir_print_ir_after_change else None
        if options.mlir_print_ir_before_all or step.name in options.mlir_print_ir_before:
            dump("Before", self.printed(shown))
        try:
            yield
        except PlaitError:
            if after or options.mlir_print_ir_after_failure:
                dump("After", self.printed(shown, generic=True), " Failed")
            raise
        if after and (text := self.printed(shown)) != before:
            dump("After", text)


class Timer:
    def __init__(self) -> None:
        self._start, self._seconds = time.perf_counter(), defaultdict[str, float](float)

    def __call__(self, step: ModulePass, _: Operation) -> AbstractContextManager[None]:
        return self.measuring(f"{type(step).__name__} ({step.name})")

    @contextmanager
    def measuring(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[name] += time.perf_counter() - start

    def report(self) -> str:
        total, rule = time.perf_counter() - self._start, f"==={'-' * 73}==="
        rows = {**self._seconds, "Rest": total - sum(self._seconds.values()), "Total": total}
        head = [rule, f"{'... Execution time report ...':^79}".rstrip(), rule]
        head += [
            f"  Total Execution Time: {total:.4f} seconds",
            "",
            "  ----Wall Time----  ----Name----",
        ]
        lines = (f"  {spent:8.4f} ({spent / total:6.1%})  {name}" for name, spent in rows.items())
        return "\n".join([*head, *lines])
