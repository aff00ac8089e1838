"""The sched dialect: schedule directives as IR.

sched.split "conv.y", 4
sched.tile ["blur.y", "blur.x"], [8, 64]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineMap

from plait.dialects.base import create, define, invalid, location_of, require
from plait.support.diagnostics import Location

SIGNATURES: dict[str, str] = {
    "numerics": "name",
    "split": "name integer",
    "tile": "names integers",
    "reorder": "name name name*",
    "fuse": "name name name*",
    "skew": "name name integer",
    "merge": "name name",
    "fission": "name name",
    "peel": "name integer integer",
    "specialize": "name name",
    "inline": "name",
    "compute_at": "name name",
    "reverse_compute_at": "name name",
    "store_at": "name name",
    "reuse_at": "name name",
    "fold": "name integer integer",
    "prefetch": "name name integer",
    "stream_stores": "name",
    "accumulate_in": "name name",
    "fold_constants": "name",
    "cache_read": "name name name?",
    "cache_write": "name name name?",
    "transform_layout": "name map",
    "rfactor": "name",
    "vectorize": "name",
    "unroll": "name",
    "parallel": "name",
    "bind": "name name",
    "sequential": "name",
    "as_product": "name names names names",
    "extract_factor": "name names",
    "skip_zeros": "name",
    "online_softmax": "name integer integer",
    "tensorize": "name name",
    "pipeline": "name integer",
}
"""The kinds of each directive's arguments. `?` marks an optional one, and `*` any number."""


def _is_a(kind: str, value: object) -> bool:
    if kind.endswith("s"):
        return isinstance(value, tuple) and all(_is_a(kind[:-1], item) for item in value)
    if kind == "integer":
        return type(value) is int and abs(value) < 2**31
    return isinstance(value, {"name": str, "map": AffineMap}[kind])


_WORDS = {
    "name": "a string",
    "names": "a list of names",
    "integer": "an integer below 2**31",
    "integers": "a list of integers below 2**31",
    "map": "an affine map",
}


@dataclass(frozen=True)
class Directive:
    """A sched op as Python values: strings, integers, tuples and affine maps."""

    name: str
    arguments: tuple[Any, ...]
    location: Location | None = None

    def misuse(self) -> str | None:
        """How the arguments depart from the directive's signature, if they do."""
        kinds = SIGNATURES[self.name].split()
        least = sum(kind[-1] not in "?*" for kind in kinds)
        count = len(self.arguments)
        if count < least:
            return f"needs at least {least} arguments, but has {count}"
        if count > len(kinds) and not kinds[-1].endswith("*"):
            return f"takes at most {len(kinds)} arguments, but has {count}"
        for position, value in enumerate(self.arguments):
            kind = kinds[min(position, len(kinds) - 1)].rstrip("?*")
            if not _is_a(kind, value):
                return f"needs {_WORDS[kind]} as argument {position + 1}, not {value!r}"
        return None

    def to_op(self) -> Operation:
        properties = {"arguments": _to_attribute(self.arguments)}
        return create(f"sched.{self.name}", properties=properties, location=self.location)

    @staticmethod
    def from_op(op: Operation) -> Directive:
        arguments = _to_value(op.properties["arguments"])
        return Directive(op.name.removeprefix("sched."), arguments, location_of(op))


def is_directive(op: Operation) -> bool:
    return op.name.startswith("sched.")


def _to_attribute(value: str | int | AffineMap | Sequence[Any]) -> Attribute:
    match value:
        case str():
            return builtin.StringAttr(value)
        case int():
            return builtin.IntegerAttr(value, builtin.i64)
        case AffineMap():
            return builtin.AffineMapAttr(value)
        case _:
            return builtin.ArrayAttr(map(_to_attribute, value))


def _to_value(attribute: Attribute) -> Any:
    match attribute:
        case builtin.StringAttr() | builtin.AffineMapAttr():
            return attribute.data
        case builtin.IntegerAttr():
            return attribute.value.data
        case builtin.ArrayAttr():
            return tuple(map(_to_value, attribute.data))
        case _:
            return attribute


def _verify(op: Operation) -> None:
    require(not (op.operands or op.results or op.regions), op, "takes only attributes")
    listed = isinstance(op.properties.get("arguments"), builtin.ArrayAttr)
    require(listed, op, "needs an array of 'arguments'")
    parent = op.parent_op()
    placed = parent is None or parent.name in ("func.func", "builtin.module")
    require(placed, op, "must stand directly in a function or in the module")
    if misuse := Directive.from_op(op).misuse():
        raise invalid(op, misuse)


define(" ".join(f"sched.{name}" for name in SIGNATURES), _verify)
