"""Fills the function that runs one thread of a kernel.

A memref is `{address, reach, region}` here, so its bounds follow it through loops and selects.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from llvmlite import ir
from xdsl.ir import Block, Operation, SSAValue

from plait.dialects.base import location_of, unsupported
from plait.lowering.llvm.builder import I1, I8, I32, I64, POINTER, VOID, Type, Value
from plait.lowering.llvm.emitter import Emitter, Unit, emits
from plait.targets.device_code import TensorMap
from plait.targets.simulated_code import FAIL, FRAME, MOST_SITES, TRIPS_WORD, CheckSite, Site, Usage

simulates = emits.new_child()

NULL = ir.Constant(POINTER, None)


class Memory(NamedTuple):
    address: Value
    reach: Value
    """How many elements lie in bounds."""
    region: Value


_MIXER = 0x2545F4914F6CDD1D


class _Token(ir.Type):
    def _to_string(self) -> str:
        return "token"


_TOKEN = _Token()
_NO_TOKEN = ir.FormattedConstant(_TOKEN, "none")


class ThreadEmitter(Emitter):
    rules = simulates
    # Unrolled, a register tile takes longer to compile than it takes to run rolled.
    unrolls = False

    def __init__(self, unit: Unit, function: Value) -> None:
        super().__init__(unit, function)
        self.thread, self.words = self.arguments
        self.sites: list[Site] = []
        self.usage: defaultdict[SSAValue | None, Usage] = defaultdict(Usage)
        """Of default memory, by what each memref was made from. None stands for any argument."""
        self.shared_usage = Usage()
        self.dynamic_shared = Memory(NULL, I64(0), NULL)
        self.tensor_maps: tuple[TensorMap, ...] = ()
        self._parts: dict[int, Memory] = {}
        self._operands: dict[int, Value] = {}
        self._trips: Value = I64(0)
        self._exit = self.new_block("exit")
        self._suspends = False

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        b, outside, parent = self.builder, self._trips, cast(Operation, block.parent_op())
        if parent.name == "scf.for":
            trip = b.resize(b.sub(arguments[0], self.values[parent.operands[0]]), I64, signed=True)
            self._trips = b.add(b.binary("mul", outside, _MIXER), trip)
        results = super().inline(block, arguments)
        self._trips = outside
        return results

    def note_trips(self) -> None:
        """Before an access: lanes make one request together only in the same trip of each loop."""
        b = self.builder
        b.store(self._trips, b.offset(self.frame, I64(TRIPS_WORD), I64))

    def word(self, words: Value, position: int, type_: Type = I64) -> Value:
        return self.builder.load(self.builder.offset(words, I64(position), I64), typ=type_)

    def operand_words(self, count: int) -> Value:
        """Room for an instruction's operands, which the others of that size use too."""
        if count not in self._operands:
            self._operands[count] = self.builder.stack(ir.ArrayType(I64, count + 1))
        return self._operands[count]

    def site(self, op: Operation, site: Site) -> int:
        if len(self.sites) == MOST_SITES:
            raise unsupported(op, f"the simulator tracks at most {MOST_SITES:,} ops in a kernel")
        self.sites.append(site)
        return len(self.sites) - 1

    def routine(self, name: str, *arguments: Value, result: Type = VOID) -> Value:
        return self.builder.external(name, result, self.frame, *arguments)

    def pack(self, memory: Memory) -> Value:
        packed = self.builder.struct(memory)
        self._parts[id(packed)] = memory
        return packed

    def unpack(self, packed: Value) -> Memory:
        known = self._parts.get(id(packed))
        return known or Memory(*(self.builder.extract_value(packed, n) for n in range(3)))

    def address_of(self, memref: SSAValue) -> Value:
        return self.unpack(self.values[memref]).address

    def require(self, condition: Value, op: Operation, message: str) -> None:
        self.unit.failure(op, message)
        self.fault_unless(condition, FAIL, I64(self.site(op, CheckSite(location_of(op), message))))

    def fault_unless(self, condition: Value, routine: str, *arguments: Value) -> None:
        b = self.builder
        passed, failed = self.new_block("passed"), self.new_block("failed")
        b.cbranch(condition, passed, failed)
        b.position_at_end(failed)
        self.routine(routine, *arguments)
        b.unreachable()
        b.position_at_end(passed)

    def suspend(self) -> None:
        """Return to the scheduler, which resumes the thread here. It never destroys one."""
        b, resumed, destroyed = self.builder, *map(self.new_block, ("resumed", "destroyed"))
        switch = b.switch(b.external("llvm.coro.suspend", I8, _NO_TOKEN, I1(0)), self._exit)
        switch.add_case(I8(0), resumed)
        switch.add_case(I8(1), destroyed)
        b.position_at_end(destroyed)
        b.unreachable()
        b.position_at_end(resumed)
        self._suspends = True

    def close(self) -> None:
        """End the function, and make it a coroutine if it suspends."""
        b = self.builder
        b.branch(self._exit)
        if self._suspends:
            b.position_before(self.function.entry_basic_block.terminator)
            identity = b.external("llvm.coro.id", _TOKEN, I32(0), NULL, NULL, NULL)
            layout = (b.external(f"llvm.coro.{what}.i64", I64) for what in ("size", "align"))
            frame = self.routine(FRAME, *layout, result=POINTER)
            handle = b.external("llvm.coro.begin", POINTER, identity, frame)
            b.position_at_end(self._exit)
            b.external("llvm.coro.end", VOID, handle, I1(0), _NO_TOKEN)
            attributes: Any = self.function.attributes
            attributes.update(["presplitcoroutine"])
        b.position_at_end(self._exit)
        b.ret_void()
