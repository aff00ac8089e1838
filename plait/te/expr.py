"""Scalar expressions and their operators. An expression is one op of arith, math or affine."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from plait.dialects.scalars import is_float
from plait.te import dtypes
from plait.te.dtypes import BOOL, INDEX, Number
from plait.te.forms import Form
from plait.te.graph import Node, common, mistake

Operand: TypeAlias = "Expr | Number | np.generic"
MOST_ATOMS = 24
"""A larger form becomes a variable of the next, so that no affine map grows without bound."""


def _operators(function: Callable[[Any, Any], Expr]) -> tuple[Any, Any]:
    return (lambda self, other: function(self, other)), (lambda self, other: function(other, self))


class Expr(Node):
    """A scalar value. `op` names the MLIR op that computes it, and `predicate` a comparison's."""

    __array_ufunc__ = None  # NumPy's scalars then leave `scalar * expr` to the expression.
    __hash__ = Node.__hash__

    def __init__(
        self,
        op: str,
        operands: Sequence[Node],
        dtype: str,
        predicate: int | None = None,
        may_fail: bool = False,
    ) -> None:
        super().__init__(operands, may_fail)
        self.op, self.dtype, self.predicate = op, dtype, predicate

    def astype(self, dtype: Any) -> Expr:
        """Floats go to integers towards zero, integers wrap, and a truth value is `!= 0`."""
        return cast(self, dtypes.named(dtype))

    def __repr__(self) -> str:
        return f"<{self.op} : {self.dtype}>"

    def __bool__(self) -> NoReturn:
        raise mistake(
            "an expression has no truth value while the program is built: "
            "use te.if_then_else, te.all, te.any, te.minimum or te.maximum"
        )

    def __index__(self) -> NoReturn:
        raise mistake("an expression is not a Python number: use te's functions, or .astype")

    __add__, __radd__ = _operators(lambda a, b: _additive(a, b, "add"))
    __sub__, __rsub__ = _operators(lambda a, b: _additive(a, b, "sub"))
    __mul__, __rmul__ = _operators(lambda a, b: _multiply(a, b))
    __truediv__, __rtruediv__ = _operators(lambda a, b: _divide(a, b))
    __floordiv__, __rfloordiv__ = _operators(lambda a, b: floordiv(a, b))
    __mod__, __rmod__ = _operators(lambda a, b: floormod(a, b))
    __pow__, __rpow__ = _operators(lambda a, b: power(a, b))
    __and__, __rand__ = _operators(lambda a, b: _bitwise(a, b, "&", "arith.andi"))
    __or__, __ror__ = _operators(lambda a, b: _bitwise(a, b, "|", "arith.ori"))
    __xor__, __rxor__ = _operators(lambda a, b: _bitwise(a, b, "^", "arith.xori"))
    __lshift__, __rlshift__ = _operators(lambda a, b: _shift(a, b, "<<"))
    __rshift__, __rrshift__ = _operators(lambda a, b: _shift(a, b, ">>"))
    __lt__, __gt__ = _operators(lambda a, b: _compare(a, b, "<"))
    __le__, __ge__ = _operators(lambda a, b: _compare(a, b, "<="))
    __eq__ = _operators(lambda a, b: _compare(a, b, "=="))[0]
    __ne__ = _operators(lambda a, b: _compare(a, b, "!="))[0]

    def __pos__(self) -> Expr:
        return self

    def __neg__(self) -> Expr:
        return Expr("arith.negf", [self], self.dtype) if is_float(self.dtype) else 0 - self

    def __abs__(self) -> Expr:
        if self.dtype in (INDEX, BOOL):
            return maximum(self, -self)
        return Expr("math.absf" if is_float(self.dtype) else "math.absi", [self], self.dtype)

    def __invert__(self) -> Expr:
        return _bitwise(self, True if self.dtype == BOOL else -1, "~", "arith.xori")


class Constant(Expr):
    def __init__(self, value: Number, dtype: str) -> None:
        super().__init__("arith.constant", (), dtype)
        self.value = dtypes.represented(value, dtype)

    def __repr__(self) -> str:
        return repr(self.value)


class Variable(Expr):
    """A dynamic size or a scalar argument."""

    def __init__(self, name: str, dtype: str) -> None:
        super().__init__("variable", (), dtype)
        self.name = name

    def __repr__(self) -> str:
        return self.name


class Affine(Expr):
    """`affine.apply`, `affine.min` or `affine.max` of forms whose variables are its operands."""

    def __init__(self, op: str, forms: Sequence[Form], variables: Sequence[Node]) -> None:
        super().__init__(op, variables, INDEX)
        self.forms = tuple(forms)


class Choice(Expr):
    """`then if condition else otherwise`, with only the chosen side evaluated."""

    def __init__(self, condition: Expr, then: Expr, otherwise: Expr) -> None:
        super().__init__("scf.if", [condition, then, otherwise], then.dtype)
        # Built on each side, these would double with every choice in a chain.
        self.shared = common(then, otherwise)

    @property
    def eager(self) -> Sequence[Node]:
        return [self.operands[0], *self.shared]


def const(value: Number, dtype: Any = None) -> Expr:
    """A constant. By default a float is f32, an integer i32, and a NumPy scalar of its own type."""
    if dtype is None and isinstance(value, np.generic):
        dtype = value.dtype
    if isinstance(number := _plain(value), Expr):
        raise mistake("te.const takes a Python number: convert an expression with .astype")
    return Constant(number, dtypes.for_number(number) if dtype is None else dtypes.named(dtype))


def _plain(value: Any) -> Expr | Number:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Expr | int | float):
        return value
    if isinstance(value, Node):
        raise mistake(f"{value!r} is a whole tensor: index it to get an element")
    raise mistake(f"expected an expression or a number, not {type(value).__name__}")


def as_expr(value: Any, beside: str | None = None) -> Expr:
    """An expression as it is, or a number in the type that it takes beside that one."""
    value = _plain(value)
    return value if isinstance(value, Expr) else Constant(value, dtypes.for_number(value, beside))


def as_index(value: Any, role: str) -> Expr:
    expr = as_expr(value, INDEX)
    if is_float(expr.dtype):
        raise mistake(f"{role} must be an integer, not {expr.dtype}")
    return cast(expr, INDEX)


def as_condition(value: Any) -> Expr:
    expr = as_expr(value)
    if expr.dtype != BOOL:
        raise mistake(f"a condition must be a truth value, not {expr.dtype}: compare it with 0")
    return expr


def cast(expr: Expr, dtype: str) -> Expr:
    if dtype == BOOL != expr.dtype:
        return _compare(expr, 0, "!=")
    if isinstance(expr, Constant) and dtype == INDEX and not is_float(expr.dtype):
        return Constant(expr.value, INDEX)
    for op, result in dtypes.conversion(expr.dtype, dtype):
        expr = Expr(op, [expr], result)
    return expr


def unified(*values: Any, lift: Callable[[str], str] = str) -> list[Expr]:
    """The values in the type in which they meet, after `lift` has had its say."""
    plain, dtype = list(map(_plain, values)), None
    for value in sorted(plain, key=lambda value: not isinstance(value, Expr)):
        own = value.dtype if isinstance(value, Expr) else dtypes.for_number(value, dtype)
        dtype = dtypes.promoted(dtype or own, own)
    dtype = lift(dtype or BOOL)
    return [cast(v, dtype) if isinstance(v, Expr) else Constant(v, dtype) for v in plain]


def _numbers(a: Any, b: Any) -> list[Expr]:
    return unified(a, b, lift=dtypes.arithmetic)


def form_of(expr: Expr) -> Form:
    if isinstance(expr, Constant):
        return Form((), int(expr.value))
    if isinstance(expr, Affine) and expr.op == "affine.apply":
        [form] = expr.forms
        if len(list(form.atoms())) < MOST_ATOMS:
            return form
    return Form(((expr.serial, 1),))


def _affine(op: str, forms: Sequence[Form], *sources: Expr) -> Expr:
    known = {node.serial: node for source in sources for node in (source, *source.operands)}
    used = sorted({atom for form in forms for atom in form.atoms() if isinstance(atom, int)})
    variables: list[Any] = [known[serial] for serial in used]
    if not variables:
        return Constant((min if op == "affine.min" else max)(f.constant for f in forms), INDEX)
    if list(forms) == [Form(((used[0], 1),))]:
        return variables[0]
    return Affine(op, forms, variables)


def _typed(a: Expr, b: Expr, on_integers: str, on_floats: str) -> Expr:
    return Expr(f"arith.{on_floats if is_float(a.dtype) else on_integers}", [a, b], a.dtype)


def _additive(a: Any, b: Any, name: str) -> Expr:
    a, b = _numbers(a, b)
    if a.dtype == INDEX:
        return _affine(
            "affine.apply", [form_of(a) + form_of(b) * (1 if name == "add" else -1)], a, b
        )
    return _typed(a, b, f"{name}i", f"{name}f")


def _multiply(a: Any, b: Any) -> Expr:
    a, b = _numbers(a, b)
    for factor, other in ((a, b), (b, a)):
        if a.dtype == INDEX and isinstance(factor, Constant):
            return _affine("affine.apply", [form_of(other) * int(factor.value)], other)
    return _typed(a, b, "muli", "mulf")


def _divide(a: Any, b: Any) -> Expr:
    a, b = _numbers(a, b)
    if not is_float(a.dtype):
        raise mistake("'/' on integers is ambiguous: use '//', or .astype a float type first")
    return Expr("arith.divf", [a, b], a.dtype)


def integer_division(op: str, a: Expr, b: Expr) -> Expr:
    if isinstance(b, Constant) and b.value == 0:
        raise mistake("integer division by zero")
    return Expr(op, [a, b], a.dtype, may_fail=not isinstance(b, Constant))


def _floored(a: Any, b: Any, remainder: bool) -> Expr:
    a, b = _numbers(a, b)
    if a.dtype == INDEX and isinstance(b, Constant) and b.value:
        return _affine("affine.apply", [form_of(a).divided(int(b.value), remainder)], a)
    if not is_float(a.dtype) and not remainder:
        return integer_division("arith.floordivsi", a, b)
    if not is_float(a.dtype):
        return a - integer_division("arith.floordivsi", a, b) * b
    rest = Expr("arith.remf", [a, b], a.dtype)
    crossed = (rest != 0) & ((rest < 0) ^ (b < 0))
    if remainder:
        return Expr("math.copysign", [select(crossed, rest + b, rest), b], a.dtype)
    quotient = Expr("math.roundeven", [(a - rest) / b], a.dtype)
    return select(crossed, quotient - 1, quotient)


def floordiv(a: Operand, b: Operand) -> Expr:
    """Python's `a // b`."""
    return _floored(a, b, remainder=False)


def floormod(a: Operand, b: Operand) -> Expr:
    """Python's `a % b`, which has the sign of `b`."""
    return _floored(a, b, remainder=True)


def power(base: Operand, exponent: Operand) -> Expr:
    a, b = _numbers(base, exponent)
    if not is_float(a.dtype):
        wide = dtypes.promoted(a.dtype, "i64") if a.dtype == INDEX else a.dtype
        return cast(
            Expr("math.ipowi", [cast(a, wide), cast(b, wide)], wide, may_fail=True), a.dtype
        )
    if isinstance(exponent, int):
        return Expr("math.fpowi", [a, Constant(exponent, "i64")], a.dtype)
    return Expr("math.powf", [a, b], a.dtype)


def _bitwise(a: Any, b: Any, symbol: str, op: str) -> Expr:
    a, b = unified(a, b)
    if is_float(a.dtype):
        raise mistake(f"'{symbol}' needs integers or truth values, not {a.dtype}")
    return Expr(op, [a, b], a.dtype)


def _shift(a: Any, b: Any, symbol: str) -> Expr:
    a, b = _numbers(a, b)
    op, scale = ("shli", operator.mul) if symbol == "<<" else ("shrsi", operator.floordiv)
    if a.dtype == INDEX and isinstance(b, Constant) and 0 <= b.value < 63:
        return scale(a, 2**b.value)
    return _bitwise(a, b, symbol, f"arith.{op}")


_PREDICATES = {"==": (0, 1), "!=": (1, 13), "<": (2, 4), "<=": (3, 5)}
"""arith.cmpi's and arith.cmpf's numbers. As in Python, only `!=` holds for a NaN."""


def _compare(a: Any, b: Any, symbol: str) -> Expr:
    a, b = _numbers(a, b)
    floats = is_float(a.dtype)
    return Expr("arith.cmpf" if floats else "arith.cmpi", [a, b], BOOL, _PREDICATES[symbol][floats])


def _extreme(a: Any, b: Any, kind: str) -> Expr:
    a, b = unified(a, b)
    if a.dtype == INDEX:
        return _affine(f"affine.{kind}", [form_of(a), form_of(b)], a, b)
    return _typed(a, b, f"{kind}ui" if a.dtype == BOOL else f"{kind}si", f"{kind}imumf")


def maximum(a: Operand, b: Operand) -> Expr:
    """The greater of two values, or NaN if either is."""
    return _extreme(a, b, "max")


def minimum(a: Operand, b: Operand) -> Expr:
    """The lesser of two values, or NaN if either is."""
    return _extreme(a, b, "min")


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return Expr("arith.select", [condition, then, otherwise], then.dtype)


def if_then_else(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    """One of two values. The other is not evaluated, so its indices may be out of range."""
    test, sides = as_condition(condition), unified(then, otherwise)
    if isinstance(test, Constant):
        return sides[not test.value]
    return Choice(test, *sides) if any(side.may_fail for side in sides) else select(test, *sides)
