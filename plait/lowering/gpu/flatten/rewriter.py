"""Copies a function's ops to a new body, with a descriptor in place of each memref."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeVar

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects.base import clone, location_of, set_name, unsupported
from plait.dialects.shapes import Mixed, is_any_memref, is_memref
from plait.lowering.gpu.flatten.descriptors import Descriptor
from plait.transforms.integers import Integers

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Flattener(Integers):
    rules: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init__(self, function: Operation) -> None:
        self.function, self.body = function, Block()
        super().__init__(InsertPoint.at_end(self.body), location_of(function))
        self.values: dict[SSAValue, SSAValue] = {}
        self.memrefs: dict[SSAValue, Descriptor] = {}
        self.shared_size: Mixed = 0
        """In a kernel, the bytes of dynamic shared memory."""

    @property
    def in_kernel(self) -> bool:
        return self.function.name == "gpu.func"

    def lookup(self, value: SSAValue) -> Any:
        return self.memrefs[value] if value in self.memrefs else self.values[value]

    def resolve(self, entries: Iterable[Mixed]) -> list[Mixed]:
        return [self.values[each] if isinstance(each, SSAValue) else each for each in entries]

    def bind(self, old: SSAValue, new: Descriptor | Mixed) -> None:
        if isinstance(new, Descriptor):
            self.memrefs[old], value = new, new.base
        else:
            self.values[old] = value = self.ssa(new)
        set_name(value, value.name_hint or old.name_hint)

    def pack(self, op: Operation, values: Iterable[SSAValue]) -> list[SSAValue]:
        """What stands for the values where an op passes them on."""
        packed: list[SSAValue] = []
        for value in values:
            if is_memref(value):
                packed += self.memrefs[value].fields(self, value)
            elif is_any_memref(value):
                raise unsupported(op, f"the rank of {value.type} is not known")
            else:
                packed.append(self.values[value])
        return packed

    def unpack(self, values: Iterable[SSAValue], packed: Iterable[SSAValue]) -> None:
        fields = iter(packed)
        for value in values:
            self.bind(
                value, Descriptor.of_fields(value, fields) if is_memref(value) else next(fields)
            )

    def run(self, block: Block) -> None:
        for op in block.ops:
            self.location = location_of(op)
            if rule := self.rules.get(op.name):
                results = rule(self, op, *map(self.lookup, op.operands))
                if results is not None:
                    self._bind_results(op, results if isinstance(results, Sequence) else [results])
            elif any(
                is_any_memref(v) for each in op.walk() for v in (*each.operands, *each.results)
            ):
                raise unsupported(op)
            else:
                self.insert(clone(op, self.values))

    def _bind_results(self, op: Operation, results: Sequence[Any]) -> None:
        for old, new in zip(op.results, results, strict=True):
            self.bind(old, new.typed(self, op, old) if isinstance(new, Descriptor) else new)

    def region(self, block: Block, like: Sequence[SSAValue] = ()) -> Block:
        """A copy of the block, whose packed arguments have the types of `like`."""
        copy, location = Block(arg_types=[value.type for value in like]), self.location
        with self.at(copy):
            self.unpack(block.args, copy.args)
            self.run(block)
        self.location = location
        return copy


def flattens(op_names: str) -> Callable[[Rule], Rule]:
    """Register `rule(flattener, op, *operands)`, whose memref operands are descriptors. It returns
    the op's results, or None if it has bound them itself."""

    def register(rule: Rule) -> Rule:
        Flattener.rules.update(dict.fromkeys(op_names.split(), rule))
        return rule

    return register
