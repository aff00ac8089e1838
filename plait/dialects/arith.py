"""The arith dialect. Its ops take scalars, and vectors and tensors element by element."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from plait.dialects.attributes import ElementsAttr, KeywordAttr
from plait.dialects.base import Verifier, invalid
from plait.dialects.scalars import bit_width, is_fixed, is_float, is_signless
from plait.dialects.shapes import element_name, element_of, is_ranked, shape_of
from plait.dialects.signature import (
    PURE,
    Kind,
    define_op,
    enumeration,
    expect_types,
    keyword,
    same_types,
)
from plait.dialects.structure import integer

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
PREDICATES = {"arith.cmpi": INTEGER_PREDICATES, "arith.cmpf": FLOAT_PREDICATES}
ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""The combiners of `memref.atomic_rmw` and `affine.parallel`, in the order of their codes."""
ELEMENTWISE_OPS: set[str] = set()
"""The ops of arith and math that work element by element, which is all but `arith.constant`."""

_FLAGS: dict[str, str | Kind] = {
    "fastmath": keyword("arith.fastmath"),
    "overflowFlags": keyword("arith.overflow"),
    "roundingmode": enumeration(5),
    "isExact": "flag",
}


APPROXIMATE = "afn"
"""The fastmath flag that lets a math function be approximated."""


def keyword_properties(op: str, word: str | None) -> dict[str, Attribute]:
    """For a comparison's keyword, or another op's fastmath flag."""
    if word is None:
        return {}
    if op in PREDICATES:
        return {"predicate": builtin.IntegerAttr(PREDICATES[op].index(word), 64)}
    return {"fastmath": KeywordAttr(("arith.fastmath", word))}


def has_flag(op: Operation, key: str, *flags: str) -> bool:
    """Whether a property such as `#arith.overflow<nsw, nuw>` has any of the flags."""
    attribute = cast(Any, op.properties.get(key))
    given = attribute.data[1].split(",") if attribute else []
    return any(flag.strip() in flags for flag in given)


def predicate_of(op: Operation) -> str | None:
    """A comparison's keyword, such as "slt". Other ops have none."""
    return PREDICATES[op.name][integer(op, "predicate")] if op.name in PREDICATES else None


def check_combiner(op: Operation, code: int, element: str) -> None:
    kind = ATOMIC_KINDS[code]
    suits = is_float if kind.endswith("f") else is_signless
    if not element or (kind != "assign" and not suits(element)):
        raise invalid(op, f"cannot combine {element or 'such'} values with '{kind}'")


def _same_shapes(op: Operation) -> None:
    result = op.results[0].type
    chooses_whole = op.name == "arith.select" and not is_ranked(op.operands[0])
    for value in (*op.operands, *op.results)[chooses_whole:]:
        shaped = is_ranked(value) or is_ranked(result)
        if shaped and (type(value.type), shape_of(value)) != (type(result), shape_of(result)):
            raise invalid(op, f"needs one shape throughout, but has {value.type} and {result}")


def define_elementwise(
    dialect: str,
    mnemonics: str,
    signature: str,
    check: Verifier = same_types,
    required: Mapping[str, Kind] | None = None,
    pure: bool = True,
) -> None:
    names = [f"{dialect}.{mnemonic}" for mnemonic in mnemonics.split()]
    ELEMENTWISE_OPS.update(names)
    define_op(
        " ".join(names),
        signature,
        *([check] if check is same_types else [_same_shapes, check]),
        required=required,
        optional=_FLAGS,
        traits=PURE if pure else (),
    )


def check_test(op: Operation) -> None:
    """The operands have one type, and the last result is a truth value for each element."""
    alike = (*op.operands, *op.results[:-1])
    expect_types(op, "operands", alike, [alike[0]] * len(alike))
    expect_types(op, "result elements", [element_of(op.results[-1])], [builtin.i1])


def _check_select(op: Operation) -> None:
    condition, *choices = op.operands
    expect_types(op, "a condition", [element_of(condition)], [builtin.i1])
    expect_types(op, "choices", choices, [op.results[0]] * 2)


def _check_constant(op: Operation) -> None:
    value = op.properties["value"]
    if isinstance(value, ElementsAttr):
        written = value.data.type
    elif is_fixed(element_name(op.results[0])):
        raise invalid(op, f"cannot make {op.results[0].type}: use 'fixed.constant'")
    elif isinstance(value, builtin.IntegerAttr | builtin.FloatAttr):
        written = value.type
    else:
        raise invalid(op, "needs a number or dense elements as its 'value'")
    expect_types(op, "a result", op.results, [cast(Attribute, written)])


def _cast(requirement: str, allows: Callable[[str, str], bool]) -> Verifier:
    def check(op: Operation) -> None:
        source, target = element_name(op.operands[0]), element_name(op.results[0])
        if not allows(source, target) or ("index" in (source, target)) != ("index" in op.name):
            raise invalid(op, f"cannot cast {source} to {target}: {requirement}")

    return check


_WIDENS = _cast("it widens a type of fixed width", lambda a, b: bit_width(a) < bit_width(b))
_NARROWS = _cast("it narrows a type of fixed width", lambda a, b: bit_width(a) > bit_width(b))
_KEEPS_WIDTH = _cast("it keeps a fixed width", lambda a, b: bit_width(a) == bit_width(b))
_CONVERTS = _cast("the integer needs a fixed width", lambda a, b: True)
_OF_INDEX = _cast("exactly one of them must be index", lambda a, b: a != b)

_FLOAT_PAIR, _INTEGER_PAIR = "floats floats -> floats", "integers integers -> integers"
for _row in [
    ("addf subf mulf divf remf maximumf minimumf maxnumf minnumf", _FLOAT_PAIR),
    ("negf", "floats -> floats"),
    ("addi subi muli andi ori xori shli shrsi shrui maxsi maxui minsi minui", _INTEGER_PAIR),
    ("mulsi_extended mului_extended", f"{_INTEGER_PAIR} integers"),
    ("addui_extended", f"{_INTEGER_PAIR} integers", check_test),
    ("cmpi", _INTEGER_PAIR, check_test, {"predicate": enumeration(len(INTEGER_PREDICATES))}),
    ("cmpf", "floats floats -> integers", check_test, {"predicate": enumeration(16)}),
    ("select", "integers any any -> any", _check_select),
    ("extsi extui", "integers -> integers", _WIDENS),
    ("extf", "floats -> floats", _WIDENS),
    ("scaling_extf", _FLOAT_PAIR, _WIDENS),
    ("trunci", "integers -> integers", _NARROWS),
    ("truncf", "floats -> floats", _NARROWS),
    ("scaling_truncf", _FLOAT_PAIR, _NARROWS),
    ("sitofp uitofp", "integers -> floats", _CONVERTS),
    ("fptosi fptoui", "floats -> integers", _CONVERTS),
    ("index_cast index_castui", "integers -> integers", _OF_INDEX),
    ("bitcast", "numbers -> numbers", _KEEPS_WIDTH),
]:
    define_elementwise("arith", *_row)

# A division by zero fails the call, so these cannot be moved out from under a condition.
define_elementwise(
    "arith", "divsi divui remsi remui ceildivsi ceildivui floordivsi", _INTEGER_PAIR, pure=False
)
define_op("arith.constant", "-> numbers", _check_constant, required={"value": "any"}, traits=PURE)
