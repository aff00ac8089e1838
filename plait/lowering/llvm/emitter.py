"""Walks the ops of one function, and hands each to the rule for its name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from llvmlite import ir
from xdsl.ir import Block, Operation, SSAValue

from plait.dialects.base import location_of, unsupported
from plait.lowering.llvm.builder import (
    I1,
    I64,
    POINTER,
    VOID,
    Builder,
    Type,
    UnsupportedType,
    Value,
)
from plait.support.chains import Chain
from plait.support.diagnostics import Diagnostic
from plait.targets import CpuTarget, Target
from plait.targets.translation import PARALLEL

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Rules(Chain[str, Callable[..., Any]]):
    """How each op is emitted. `new_child()` gives a table that overrides some of these rules."""

    def __call__(self, *names: str) -> Callable[[Rule], Rule]:
        """Register `rule(emitter, op, *operands)`, which returns a value, a list of them, or None.

        A dialect's name stands for those of its ops that have no rule of their own.
        """

        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return register


emits = Rules()


@contextmanager
def types_of(op: Operation) -> Iterator[None]:
    """Reports a type that LLVM cannot hold as the op's fault."""
    try:
        yield
    except UnsupportedType as error:
        raise _lacking(op, error) from None


def _lacking(op: Operation, error: UnsupportedType) -> Exception:
    return unsupported(op, f"LLVM has no counterpart of {error}")


@dataclass
class Unit:
    """What the functions of one LLVM module share."""

    target: Target
    module: Any
    symbols: dict[str, Value] = field(default_factory=dict)
    """The functions and globals, by their MLIR names."""
    failures: dict[Diagnostic, int] = field(default_factory=dict)
    threads: int = 1
    prefix: str = "plait."
    """Each of the modules that are linked together has its own."""

    def failure(self, op: Operation, message: str) -> int:
        """The code that stands for this failure."""
        return self.failures.setdefault(
            Diagnostic(message, location_of(op)), len(self.failures) + 1
        )

    def unique(self, name: str) -> str:
        """A symbol that shows a user's name, and can be taken for no other symbol."""
        plain = "".join(c if c.isascii() and (c.isalnum() or c in "._") else "_" for c in name)
        return self.module.get_unique_name(f"{self.prefix}{plain[:200]}")

    @staticmethod
    def signature(parameters: Sequence[Type], results: Sequence[Type]) -> Type:
        result = ir.LiteralStructType(results) if results else VOID
        return ir.FunctionType(result, [POINTER, *parameters])

    def declare(
        self,
        name: str,
        parameters: Sequence[Type],
        results: Sequence[Type],
        shared: Sequence[int] = (),
    ) -> Value:
        """A function that takes the frame first. Only the `shared` pointers may have aliases."""
        function = ir.Function(self.module, self.signature(parameters, results), self.unique(name))
        function.linkage = "internal"
        function.attributes.add("noinline")
        for position, argument in enumerate(function.args[1:]):
            if argument.type == POINTER and position not in shared:
                argument.add_attribute("noalias")
        return function


class Emitter:
    """Fills one function. When a check fails, it notes that in the frame and returns at once."""

    rules = emits
    unrolls = True
    """Whether the loops that are marked for it are unrolled."""
    streams = False
    """Whether the function has non-temporal stores."""

    def __init__(self, unit: Unit, function: Value) -> None:
        self.unit, self.function = unit, function
        self.values: dict[SSAValue, Value] = {}
        # The entry block is kept for stack slots.
        self.builder = Builder(function.append_basic_block("entry"), unit.target)
        start = self.new_block("start")
        self.builder.branch(start)
        self.builder.position_at_end(start)
        self.frame, *self.arguments = self.parameters()

    def parameters(self) -> Sequence[Value]:
        """The frame, whose first word notes a failure, and then the function's own arguments."""
        return self.function.args

    def address_of(self, memref: SSAValue) -> Value:
        return self.values[memref]

    def new_block(self, name: str) -> ir.Block:
        return self.function.append_basic_block(name)

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Emit a block's ops at the builder's position, and return its terminator's operands."""
        values = self.values
        values.update(zip(block.args, arguments))
        *body, terminator = block.ops
        for op in body:
            rule = self.rules.get(op.name) or self.rules.get(op.name.partition(".")[0])
            if rule is None:
                raise unsupported(op)
            try:
                results = rule(self, op, *[values[operand] for operand in op.operands])
            except UnsupportedType as error:
                raise _lacking(op, error) from None
            values.update(zip(op.results, results if isinstance(results, list) else [results]))
        return [values[operand] for operand in terminator.operands]

    def finish(self, results: Sequence[Value] = ()) -> None:
        if results:
            self.builder.ret(self.builder.struct(results))
        else:
            self.builder.ret_void()
        if self.streams and cast(CpuTarget, self.unit.target).architecture == "x86_64":
            self._fence()

    def _fence(self) -> None:
        """On x86, a release does not order non-temporal stores. Another thread may take over
        after a return, and at a call."""
        for block in self.function.blocks:
            for instruction in list(block.instructions):
                callee = getattr(instruction, "callee", None)
                if isinstance(instruction, ir.Ret) or (callee and _may_start_threads(callee)):
                    self.builder.position_before(instruction)
                    self.builder.external("llvm.x86.sse.sfence", VOID)

    def require(self, condition: Value, op: Operation, message: str) -> None:
        """Fail the call unless the condition holds. Of several failures, the first counts."""
        self._leave_unless(condition, self.unit.failure(op, message))

    def propagate_failure(self) -> None:
        """Return if the call has failed, in the function just called or on another thread."""
        code = self.builder.load_atomic(self.frame, self.builder.relaxed, 8, typ=I64)
        self._leave_unless(self.builder.compare("eq", code, 0), None)

    def note_failure(self, code: int) -> None:
        self.builder.cmpxchg(self.frame, I64(0), I64(code), self.builder.relaxed, "monotonic")

    def _leave_unless(self, condition: Value, code: int | None) -> None:
        b = self.builder
        passed, failed = self.new_block("passed"), self.new_block("failed")
        b.cbranch(b.intrinsic("expect", condition, I1(1)), passed, failed)
        b.position_at_end(failed)
        if code is not None:
            self.note_failure(code)
        result = self.function.ftype.return_type
        if result == VOID:
            b.ret_void()
        else:
            b.ret(ir.Constant(result, None))
        b.position_at_end(passed)


def _may_start_threads(function: Value) -> bool:
    """The pool can, and so can the program's own functions, which take the frame."""
    takes_frame = function.linkage == "internal" and function.ftype.args[:1] == (POINTER,)
    return takes_frame or function.name == PARALLEL
