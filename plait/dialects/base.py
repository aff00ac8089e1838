"""Defines op classes from table rows, and reads and builds ops by name.

In memory an op is upstream's generic form: the operands, properties and regions that
`mlir-opt --mlir-print-op-generic` shows. So code dispatches on `op.name`, never on the class.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, ClassVar, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, OpTraits, Region, SSAValue
from xdsl.traits import OpTrait

from plait.dialects.attributes import PositionAttr
from plait.support.diagnostics import Location
from plait.support.errors import VerifyError

Verifier = Callable[[Operation], None]


class TableOp(Operation):
    """The base of the ops of plait's built-in dialects."""

    verifier: ClassVar[Verifier]

    def verify_(self) -> None:
        type(self).verifier(self)


class UnregisteredOp(Operation):
    """The base of the ops that nothing is known about. They are only read, kept and printed."""


@lru_cache(maxsize=1024)
def unregistered(name: str) -> type[Operation]:
    return type("Unregistered", (UnregisteredOp,), {"name": name, "traits": OpTraits(tuple)})


OPS: dict[str, type[TableOp]] = {}
"""Every built-in op. Importing `plait.dialects` fills it."""


def define(names: str, verifier: Verifier, *traits: OpTrait) -> None:
    """Define ops, whose names are separated by spaces. The verifier raises `VerifyError`."""
    for name in names.split():
        members = {"name": name, "verifier": verifier, "traits": OpTraits(lambda: traits)}
        OPS[name] = type(name.title().replace(".", "").replace("_", ""), (TableOp,), members)


def create(
    name: str,
    operands: Sequence[SSAValue] = (),
    results: Sequence[Attribute] = (),
    properties: Mapping[str, Attribute] | None = None,
    regions: Sequence[Region] = (),
    location: Location | None = None,
) -> Operation:
    position = _position(location, id(location)) if location else _NOWHERE
    return OPS[name].create(
        operands=operands,
        result_types=results,
        properties=properties or {},
        regions=regions,
        location=position,
    )


@lru_cache(maxsize=64)
def _position(location: Location, _identity: int) -> Any:
    """Equal locations may differ in their text and origin."""
    return PositionAttr(location)


_NOWHERE = builtin.UnknownLoc()


def location_of(op: Operation) -> Location | None:
    """Where the op was written, or else the nearest op around it."""
    current: Operation | None = op
    while current is not None:
        if isinstance(position := cast(Attribute, current.location), PositionAttr):
            return position.data
        current = current.parent_op()
    return None


def invalid(op: Operation, message: str) -> VerifyError:
    return VerifyError(f"'{op.name}' op {message}", location_of(op))


def require(condition: object, op: Operation, message: str) -> None:
    if not condition:
        raise invalid(op, message)


def unsupported(op: Operation, reason: str = "") -> VerifyError:
    """The error for a well-formed op that plait cannot compile."""
    return VerifyError(f"cannot compile '{op.name}'{reason and ': ' + reason}", location_of(op))


def int_array(values: Iterable[int], element: Any = builtin.i64) -> Attribute:
    return _int_array(tuple(values), element)


@lru_cache(maxsize=1024)
def _int_array(values: tuple[int, ...], element: Any) -> Attribute:
    return builtin.DenseArrayBase.from_list(element, values)


def ints(op: Operation, key: str) -> tuple[int, ...]:
    """The values of a property such as `array<i64: 1, 2>`."""
    return tuple(cast(Any, op.properties[key]).get_values())


def segment_sizes(*groups: Sequence[object]) -> dict[str, Attribute]:
    """The property that divides an op's operands into these groups."""
    return {"operandSegmentSizes": int_array(map(len, groups), builtin.i32)}


def segments(op: Operation) -> list[tuple[SSAValue, ...]]:
    """The operands in their groups."""
    operands, ends = tuple(op.operands), list(accumulate(ints(op, "operandSegmentSizes")))
    return [operands[start:end] for start, end in zip([0, *ends], ends)]


def set_name(value: SSAValue, name: str | None) -> None:
    """Stages are addressed by SSA name, and xDSL's own setter would turn `conv_1` into `conv`."""
    value._name = name


def clone(op: Operation, values: dict[SSAValue, SSAValue] | None = None) -> Operation:
    """A deep copy that keeps SSA names whole. `values` maps operands, and gains the results."""
    values = {} if values is None else values
    blocks = {
        block: Block(arg_types=block.arg_types) for region in op.regions for block in region.blocks
    }
    copy = type(op).create(
        operands=[values.get(operand, operand) for operand in op.operands],
        result_types=op.result_types,
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        regions=[Region([blocks[block] for block in region.blocks]) for region in op.regions],
    )
    pairs = [pair for old, new in blocks.items() for pair in zip(old.args, new.args)]
    for old, new in [*pairs, *zip(op.results, copy.results)]:
        values[old] = new
        set_name(new, old.name_hint)
    for old, new in pairs:
        new.location = old.location
    for old, new in blocks.items():
        new.add_ops(clone(inner, values) for inner in old.ops)
    return copy
