"""The fixed dialect: arithmetic on scalars of any mix of fixed-point and integer types.

%p = fixed.mul %a, %b rounding(nearest_even) saturate : (!fixed.signed<16, 8>, ui8) -> si12

An op gives the exact result, rounded and then fitted to the type that it states: by default it
takes the floor, and wraps. `arith.bitcast` goes between a value and its raw bits.
"""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from plait.dialects.base import invalid
from plait.dialects.scalars import is_fixed, is_float, scalar_name
from plait.dialects.shapes import Typed, element_name
from plait.dialects.signature import PURE, Kind, define_op, enumeration
from plait.dialects.structure import integer
from plait.support.fixed_point import ROUNDINGS, Format, Mode, integer_format

PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge")
FIXED_OPS = frozenset(
    f"fixed.{name}"
    for name in ("constant", "cast", "neg", "add", "sub", "mul", "div", "max", "min", "cmp")
)


def format_of(typed: Typed) -> Format:
    return integer_format(element_name(typed))


def mode_of(op: Operation) -> Mode:
    rounding = ROUNDINGS[integer(op, "rounding") if "rounding" in op.properties else 0]
    return Mode(rounding, "saturate" if "saturate" in op.properties else "wrap")


def mode_properties(mode: Mode) -> dict[str, Attribute]:
    """The defaults are left out."""
    properties: dict[str, Attribute] = {"saturate": builtin.UnitAttr()} if mode.saturates else {}
    if code := ROUNDINGS.index(mode.rounding):
        properties["rounding"] = builtin.IntegerAttr(code, builtin.i64)
    return properties


def _check_constant(op: Operation) -> None:
    if not is_fixed(element_name(op.results[0])):
        raise invalid(op, f"cannot make {op.results[0].type}: use 'arith.constant'")
    held = format_of(op.results[0])
    if not held.least <= integer(op, "raw") <= held.most:
        raise invalid(op, f"needs a raw integer from {held.least} to {held.most} for {held}")


def _check_cast(op: Operation) -> None:
    source, target = (scalar_name(value.type) or "" for value in (*op.operands, *op.results))
    if "index" in (source, target) or (is_float(source) and is_float(target)):
        raise invalid(op, f"cannot cast {op.operands[0].type} to {op.results[0].type}: use arith")
    if is_float(target) and op.properties.keys() & _MODE:
        raise invalid(op, "rounds to the nearest float, and takes no rounding or overflow mode")


_MODE: dict[str, str | Kind] = {
    "rounding": enumeration(len(ROUNDINGS)),
    "saturate": ("a unit", lambda attribute: isinstance(attribute, builtin.UnitAttr)),
}
define_op("fixed.constant", "-> exact", _check_constant, required={"raw": "integer"}, traits=PURE)
define_op("fixed.cast", "scalar -> scalar", _check_cast, optional=_MODE, traits=PURE)
define_op("fixed.neg", "exact -> exact", optional=_MODE, traits=PURE)
define_op(
    "fixed.add fixed.sub fixed.mul fixed.max fixed.min",
    "exact exact -> exact",
    optional=_MODE,
    traits=PURE,
)
# A division by zero fails the call, so it cannot be moved out from under a condition.
define_op("fixed.div", "exact exact -> exact", optional=_MODE)
define_op(
    "fixed.cmp",
    "exact exact -> bool",
    required={"predicate": enumeration(len(PREDICATES))},
    traits=PURE,
)
