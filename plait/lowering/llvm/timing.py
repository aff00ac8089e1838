"""Emits an entry function that notes how long each of its calls takes."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from xdsl.ir import Operation

from plait.lowering.llvm.builder import I64, POINTER, Value
from plait.lowering.llvm.emitter import Emitter, Unit, emits
from plait.targets.translation import CLOCK, TIMES, Global


class TimedEmitter(Emitter):
    rules = emits.new_child()

    def __init__(self, unit: Unit, function: Value) -> None:
        super().__init__(unit, function)
        self.calls = 0
        self.times: Any = ir.GlobalVariable(unit.module, ir.ArrayType(I64, 0), TIMES)
        self.times.type = POINTER

    @property
    def storage(self) -> Global:
        return Global(TIMES, 8 * self.calls, None, mutable=True)


@TimedEmitter.rules("func.call")
def _timed_call(f: TimedEmitter, op: Operation, *arguments: Value) -> list[Value]:
    b = f.builder
    start = b.external(CLOCK, I64)
    results = emits["func.call"](f, op, *arguments)
    b.store(b.sub(b.external(CLOCK, I64), start), b.offset(f.times, I64(f.calls), I64))
    f.calls += 1
    return results
