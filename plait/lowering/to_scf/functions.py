"""Makes a private function of each top-level nest. Nests that come out alike share one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, Region, SSAValue

from plait.dialects.base import create, location_of
from plait.lowering.to_scf.code import Code
from plait.lowering.to_scf.likeness import Likeness
from plait.lowering.to_scf.loops import Nests
from plait.lowering.to_scf.scope import Scope
from plait.nest.tree import Node, Program
from plait.support.diagnostics import Location
from plait.support.names import Names
from plait.targets import CpuTarget


class NestFunctions:
    """They depend on the program's name and numerics, and on nothing else outside their nests."""

    def __init__(
        self, target: CpuTarget, symbols: Names, on_made: Callable[[Operation], None] | None = None
    ) -> None:
        self._target, self._symbols, self._on_made = target, symbols, on_made
        self._new: list[Operation] = []
        self._by_code: dict[tuple[object, ...], str] = {}
        self._by_likeness: dict[Hashable, tuple[str, list[object]]] = {}
        """Each with the keys of the nest's inputs that it takes."""

    def for_nest(self, nest: Node, program: Program, scope: Scope) -> tuple[str, list[SSAValue]]:
        """The function that runs the nest, and what to pass it."""
        likeness = Likeness(nest, program, scope)
        if found := self._by_likeness.get(likeness.key):
            return found[0], [likeness.inputs[each] for each in found[1]]
        code = Code()
        Nests(code, program, self._target).versioned((nest,), scope.captured(code))
        key = tuple(fingerprint(code.block))
        if (name := self._by_code.get(key)) is None:
            names = [stage.name for stage in nest.stages if not stage.internal] or ["check"]
            name = self._by_code[key] = self._symbols.claim(f"{program.name}.{names[-1]}")
            self._new.append(function_of(name, code, program.location, private=True))
            if self._on_made:
                self._on_made(self._new[-1])
        inputs = {value: each for each, value in likeness.inputs.items()}
        tells_where = any(isinstance(part, Location) for part in key)
        if code.captured.keys() <= inputs.keys() and (likeness.is_located or not tells_where):
            self._by_likeness[likeness.key] = name, [inputs[value] for value in code.captured]
        return name, list(code.captured)

    def take_new(self) -> list[Operation]:
        """The functions that were made since this was last called."""
        new, self._new = self._new, []
        return new


def function_of(
    name: str,
    code: Code,
    location: Location | None,
    results: Sequence[SSAValue] = (),
    private: bool = False,
) -> Operation:
    code.op("func.return", results)
    signature = builtin.FunctionType.from_lists(code.block.arg_types, [r.type for r in results])
    properties = {"sym_name": builtin.StringAttr(name), "function_type": signature}
    if private:
        properties["sym_visibility"] = builtin.StringAttr("private")
    return create("func.func", (), (), properties, [Region(code.block)], location)


def fingerprint(block: Block) -> Iterable[object]:
    """What a block does, apart from where it was written. A failed check does tell where."""
    parts: list[object] = []
    numbers: dict[SSAValue, int] = {}

    def visit(block: Block) -> None:
        for arg in block.args:
            numbers[arg] = len(numbers)
        parts.append(tuple(block.arg_types))
        for op in block.ops:
            parts.append((op.name, *map(numbers.__getitem__, op.operands)))
            parts.append((*op.result_types, *op.properties.values(), *op.attributes.items()))
            if op.name == "cf.assert":
                parts.append(location_of(op))
            for result in op.results:
                numbers[result] = len(numbers)
            for region in op.regions:
                for inner in region.blocks:
                    visit(inner)
        parts.append(None)

    visit(block)
    return parts
