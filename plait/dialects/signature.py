"""Defines ops from signatures, so that each op's own check may trust its basic form.

    define_op("tensor.extract", "tensor index* -> scalar", _check_extract)

A signature lists kinds of operands and of results. `?` marks an optional group and `*` one of any
length; an op with several such groups of operands divides them by `operandSegmentSizes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsTerminator, OpTrait, Pure

from plait.dialects.attributes import AsyncTokenType, ElementsAttr, KeywordAttr
from plait.dialects.base import Verifier, define, ints, invalid
from plait.dialects.scalars import is_fixed, is_float, is_signless, scalar_name
from plait.dialects.shapes import Typed, element_name, is_memref, is_tensor, type_of
from plait.dialects.structure import terminator

PURE, TERMINATOR = (Pure(),), (IsTerminator(),)

_FIXED_HINT = ", which is a type of the fixed dialect"

Kind = tuple[str, Callable[[Any], object]]
"""How a message names the kind, and its test."""


def _instance(*classes: type) -> Callable[[Any], bool]:
    return lambda attribute: isinstance(attribute, classes)


def _elements(test: Callable[[str], bool]) -> Callable[[Attribute], bool]:
    memory = (builtin.MemRefType, builtin.UnrankedMemRefType, builtin.UnrankedTensorType)
    return lambda t: not isinstance(t, memory) and bool(name := element_name(t)) and test(name)


def _array_of(test: Callable[[Any], object]) -> Callable[[Any], bool]:
    return lambda array: isinstance(array, builtin.ArrayAttr) and all(map(test, array.data))


def keyword(mnemonic: str, choices: Iterable[str] | None = None) -> Kind:
    """The kind of `#mnemonic<choice>`."""
    allowed = None if choices is None else tuple(choices)

    def test(attribute: Any) -> bool:
        if not isinstance(attribute, KeywordAttr) or attribute.data[0] != mnemonic:
            return False
        return allowed is None or attribute.data[1] in allowed

    return f"#{mnemonic}<{' | '.join(allowed or '…')}>", test


def enumeration(count: int) -> Kind:
    """The kind of an integer that stands for one of `count` cases."""
    return (
        f"an integer from 0 to {count - 1}",
        lambda code: isinstance(code, builtin.IntegerAttr) and 0 <= code.value.data < count,
    )


def array_of(kind: Kind) -> Kind:
    return f"an array with entries that are each {kind[0]}", _array_of(kind[1])


_TYPES: dict[str, Kind] = {
    "any": ("a value", lambda _: True),
    "scalar": ("a scalar", scalar_name),
    "index": ("an index", _instance(builtin.IndexType)),
    "bool": ("an i1", lambda t: scalar_name(t) == "i1"),
    "i32": ("an i32", lambda t: scalar_name(t) == "i32"),
    "token": ("a !gpu.async.token", _instance(AsyncTokenType)),
    "integer": ("an integer or index", lambda t: is_signless(scalar_name(t) or "")),
    "exact": (
        "a fixed-point number or an integer",
        lambda t: (name := scalar_name(t)) and name != "index" and not is_float(name),
    ),
    "floats": ("a float, or a vector or ranked tensor of them", _elements(is_float)),
    "integers": (
        "an integer or index, or a vector or ranked tensor of them",
        _elements(is_signless),
    ),
    "numbers": ("a scalar, a vector or a ranked tensor", _elements(bool)),
    "vector": ("a vector", _instance(builtin.VectorType)),
    "tensor": ("a ranked tensor", is_tensor),
    "memref": ("a ranked memref", is_memref),
    "buffer": ("a ranked tensor or memref", _instance(builtin.TensorType, builtin.MemRefType)),
    "input": (
        "a scalar, or a ranked tensor or memref",
        lambda t: is_tensor(t) or is_memref(t) or scalar_name(t),
    ),
    "any_tensor": ("a tensor", _instance(builtin.TensorType, builtin.UnrankedTensorType)),
    "any_memref": ("a memref", _instance(builtin.MemRefType, builtin.UnrankedMemRefType)),
    "function": ("a function", _instance(builtin.FunctionType)),
}
_PROPERTIES: dict[str, Kind] = {
    "any": ("an attribute", lambda _: True),
    "flag": ("a unit or a boolean", _instance(builtin.UnitAttr, builtin.IntegerAttr)),
    "boolean": ("a boolean", _instance(builtin.IntegerAttr)),
    "integer": (
        "an integer",
        lambda a: isinstance(a, builtin.IntegerAttr) and a.type != builtin.i1,
    ),
    "alignment": (
        "a power of two",
        lambda a: isinstance(a, builtin.IntegerAttr) and (n := a.value.data) > 0 == n & (n - 1),
    ),
    "string": ("a string", _instance(builtin.StringAttr)),
    "symbol": (
        "a symbol such as @f",
        lambda a: isinstance(a, builtin.SymbolRefAttr) and not a.nested_references.data,
    ),
    "map": ("an affine map", _instance(builtin.AffineMapAttr)),
    "set": ("an integer set", _instance(builtin.AffineSetAttr)),
    "dictionary": ("a dictionary", _instance(builtin.DictionaryAttr)),
    "function_type": ("a function type", _instance(builtin.FunctionType)),
    "memref_type": ("a ranked memref type", _instance(builtin.MemRefType)),
    "ints": (
        "an array<i64> or array<i32>",
        lambda a: (
            isinstance(a, builtin.DenseArrayBase) and a.elt_type in (builtin.i32, builtin.i64)
        ),
    ),
    "dense_ints": (
        "a one-dimensional dense<…> of integers",
        lambda a: (
            isinstance(a, ElementsAttr) and (a.data.array.ndim, a.data.array.dtype.kind) == (1, "i")
        ),
    ),
}


def _property_kind(kind: str | Kind) -> Kind:
    if not isinstance(kind, str):
        return kind
    return array_of(_property_kind(kind[1:-1])) if kind[0] == "[" else _PROPERTIES[kind]


class Form(NamedTuple):
    signature: str
    required: tuple[str, ...]
    regions: str


FORMS: dict[str, Form] = {}
"""What each op was defined with, for the reference."""


def define_op(
    names: str,
    signature: str,
    *checks: Verifier,
    required: Mapping[str, str | Kind] | None = None,
    optional: Mapping[str, str | Kind] | None = None,
    regions: str = "",
    traits: Sequence[OpTrait] = (),
) -> None:
    """Define ops that share a signature. The checks run once all else has been verified.

    A property's kind is a key of `_PROPERTIES`, such a key in brackets for an array, or a Kind.
    `regions` has each region's terminator: with `?` the region may be empty, and with `*` there
    may be any number of them. `none` is for a block that has no terminator.
    """
    operands, results = (_Groups(side) for side in signature.split("->"))
    needed = {**(required or {}), **({"operandSegmentSizes": "ints"} if operands.divided else {})}
    kinds = {key: _property_kind(kind) for key, kind in {**needed, **(optional or {})}.items()}
    terminators = regions.split()

    def verify(op: Operation) -> None:
        for key, (description, test) in kinds.items():
            attribute = op.properties.get(key)
            if key in needed if attribute is None else not test(attribute):
                raise invalid(op, f"needs the property '{key}' to be {description}")
        operands.check(op, "operand", tuple(op.operands))
        results.check(op, "result", op.results)
        if terminators or op.regions:
            _check_regions(op, terminators)
        for check in checks:
            check(op)

    define(names, verify, *traits)
    FORMS.update(dict.fromkeys(names.split(), Form(signature, tuple(required or ()), regions)))


class _Groups:
    """One side of a signature."""

    def __init__(self, text: str) -> None:
        self.kinds = [_TYPES[word.rstrip("?*")] for word in text.split()]
        self.marks = [word[-1] if word[-1] in "?*" else "" for word in text.split()]
        self.fixed = self.marks.count("")
        self.divided = len(self.marks) - self.fixed > 1

    def _fits(self, sizes: Sequence[int], total: int) -> bool:
        limits = {"": (1,), "?": (0, 1), "*": range(total + 1)}
        fitting = all(size in limits[mark] for size, mark in zip(sizes, self.marks))
        return fitting and len(sizes) == len(self.marks) and sum(sizes) == total

    def check(self, op: Operation, noun: str, values: Sequence[SSAValue]) -> None:
        total = len(values)
        if self.divided:
            sizes = ints(op, "operandSegmentSizes")
            if not self._fits(sizes, total):
                raise invalid(op, f"cannot divide {count(total, noun)} as {list(sizes)}")
        else:
            sizes = [total - self.fixed if mark else 1 for mark in self.marks]
            if not self._fits(sizes, total):
                optional = "?" in self.marks
                prefix = "at least " if "*" in self.marks else f"{self.fixed} or " * optional
                wanted = count(self.fixed + optional, noun)
                raise invalid(op, f"needs {prefix}{wanted}, but has {total}")
        kinds = (kind for kind, size in zip(self.kinds, sizes) for _ in range(size))
        for position, (value, (description, test)) in enumerate(zip(values, kinds)):
            if not test(value.type):
                found = f"{value.type}{_FIXED_HINT * is_fixed(scalar_name(value.type) or '')}"
                raise invalid(op, f"needs {description} as {noun} {position}, not {found}")


def _check_regions(op: Operation, terminators: list[str]) -> None:
    if terminators and terminators[-1].endswith("*"):
        terminators = terminators[:-1] + terminators[-1:] * (len(op.regions) - len(terminators) + 1)
    expect_count(op, "region", len(op.regions), len(terminators))
    for region, word in zip(op.regions, terminators):
        if not region.blocks and word.endswith("?"):
            continue
        if len(region.blocks) != 1:
            raise invalid(op, f"needs one block in each region, but has {len(region.blocks)}")
        last, name = region.block.last_op, word.rstrip("?*")
        if name != "none" and (last is None or last.name != name):
            raise invalid(op, f"needs its body to end in '{name}'")


def count(number: int, noun: str) -> str:
    plural = "indices" if noun == "index" else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"


def expect_count(op: Operation, noun: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise invalid(op, f"needs {count(wanted, noun)}, but has {found}")


def expect_types(op: Operation, what: str, found: Iterable[Typed], wanted: Iterable[Typed]) -> None:
    actual, expected = list(map(type_of, found)), list(map(type_of, wanted))
    if actual != expected:
        given, needed = (", ".join(map(str, types)) for types in (actual, expected))
        raise invalid(op, f"needs {what} of type ({needed}), but has ({given})")


def expect_block(
    op: Operation, block: Block, arguments: Iterable[Typed], yielded: Iterable[Typed]
) -> None:
    """Check a block's arguments, and the operands of its terminator."""
    expect_types(op, "block arguments", block.args, arguments)
    expect_types(terminator(block), "operands", terminator(block).operands, yielded)


def same_types(op: Operation) -> None:
    """Check that all the operands and results have one type."""
    expect_types(op, "operands", op.operands, [op.results[0]] * len(op.operands))
    if len(op.results) > 1:
        expect_types(op, "results", op.results, [op.results[0]] * len(op.results))
