"""Scalar expressions and their operators. An expression is one op of a scalar dialect."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NoReturn, TypeAlias

import numpy as np

from plait.dialects.scalars import bit_width, is_fixed, is_float
from plait.support.fixed_point import MOST_BITS, Mode
from plait.te import dtypes, widths
from plait.te.dtypes import BOOL, DEFAULT_MODE, INDEX, Number
from plait.te.forms import Form
from plait.te.graph import Node, mistake
from plait.te.widths import Range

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

    def astype(self, dtype: Any, rounding: str | None = None, overflow: str | None = None) -> Expr:
        """By default a number is rounded down and wraps, and a truth value is `!= 0`. But a float
        goes to a signless integer towards zero, and saturates."""
        target, plain = dtypes.named(dtype), rounding is None and overflow is None
        if is_float(target) or target == BOOL:
            if not plain:
                raise mistake(f"a conversion to {target} takes no rounding or overflow mode")
            return cast(self, target)
        if plain and not is_fixed(self.dtype) and not is_fixed(target):
            return cast(self, target)
        usual = is_float(self.dtype) and not is_fixed(target)
        mode = dtypes.mode(rounding, overflow, dtypes.FLOAT_TO_INTEGER if usual else DEFAULT_MODE)
        return cast(self.fitted("i64" if target == INDEX else target, mode), target)

    def fitted(self, dtype: str, mode: Mode) -> Expr:
        """The value in a fixed-point or integer type."""
        return self if dtype == self.dtype else Fitted("cast", [self], dtype, mode)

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
        if is_fixed(self.dtype):
            return Widened("neg", [self])
        return Expr("arith.negf", [self], self.dtype) if is_float(self.dtype) else 0 - self

    def __abs__(self) -> Expr:
        if is_fixed(self.dtype) and dtypes.limits(self.dtype)[0] == 0:
            return self
        if self.dtype in (INDEX, BOOL) or is_fixed(self.dtype):
            return maximum(self, -self)
        return Expr("math.absf" if is_float(self.dtype) else "math.absi", [self], self.dtype)

    def __invert__(self) -> Expr:
        if is_fixed(self.dtype):
            return Expr("arith.bitcast", [~raw_bits(self)], self.dtype)
        return _bitwise(self, True if self.dtype == BOOL else -1, "~", "arith.xori")


class Constant(Expr):
    def __init__(self, value: Number | Fraction, dtype: str) -> None:
        super().__init__("arith.constant", (), dtype)
        self.value = dtypes.represented(value, dtype)

    def __repr__(self) -> str:
        return str(self.value)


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


class Fitted(Expr):
    """An op of the fixed dialect: its exact result, rounded and fitted to a type."""

    def __init__(
        self, name: str, values: Sequence[Expr | Number], dtype: str, mode: Mode = DEFAULT_MODE
    ) -> None:
        may_fail = name == "div" and isinstance(values[1], Expr)
        super().__init__(f"fixed.{name}", list(map(_exactly, values)), dtype, may_fail=may_fail)
        self.mode = mode


class Widened(Fitted):
    """An op whose type follows from its operands, unless a conversion of its result states one."""

    def __init__(self, name: str, values: Sequence[Expr | Number]) -> None:
        super().__init__(name, values, widths.RESULTS[name](*map(_range, values)).dtype)
        self.name, self.values = name, values

    def fitted(self, dtype: str, mode: Mode) -> Expr:
        return Fitted(self.name, self.values, dtype, mode)


def _range(value: Expr | Number) -> Range:
    return Range.of_type(value.dtype) if isinstance(value, Expr) else Range.of_number(value)


def _exactly(value: Expr | Number) -> Expr:
    """As an operand of the fixed dialect, which has no index."""
    if isinstance(value, Expr):
        return cast(value, "i64") if value.dtype == INDEX else value
    return Constant(value, _range(value).dtype)


def fixed_operands(*values: Any) -> list[Expr | Number] | None:
    """The values, if they meet in fixed point. A Python float makes floats of integers."""
    plain = list(map(_plain, values))
    types = [value.dtype for value in plain if isinstance(value, Expr)]
    if not any(map(is_fixed, types)) or any(map(is_float, types)):
        return None
    floats = any(isinstance(value, float) for value in plain)
    return None if floats and not any(map(dtypes.has_fraction, types)) else plain


def raw_bits(expr: Expr) -> Expr:
    """Of a fixed-point number, as a signless integer."""
    return Expr("arith.bitcast", [expr], f"i{bit_width(expr.dtype)}")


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


def converted(value: Any, dtype: Any, rounding: Any = None, overflow: Any = None) -> Expr:
    """An expression by `astype`, or a number as a constant of the type."""
    expr = value if isinstance(value, Expr) else const(value, dtype)
    return expr.astype(dtype, rounding, overflow)


def as_index(value: Any, role: str) -> Expr:
    expr = as_expr(value, INDEX)
    if is_float(expr.dtype) or dtypes.has_fraction(expr.dtype):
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
    if fixed_operands(*plain):
        dtype = widths.union(*map(_range, plain)).dtype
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
    if values := fixed_operands(a, b):
        return Widened(name, values)
    a, b = _numbers(a, b)
    if a.dtype == INDEX:
        return _affine(
            "affine.apply", [form_of(a) + form_of(b) * (1 if name == "add" else -1)], a, b
        )
    return _typed(a, b, f"{name}i", f"{name}f")


def _multiply(a: Any, b: Any) -> Expr:
    if values := fixed_operands(a, b):
        return Widened("mul", values)
    a, b = _numbers(a, b)
    for factor, other in ((a, b), (b, a)):
        if a.dtype == INDEX and isinstance(factor, Constant):
            return _affine("affine.apply", [form_of(other) * int(factor.value)], other)
    return _typed(a, b, "muli", "mulf")


def _divide(a: Any, b: Any) -> Expr:
    if (values := fixed_operands(a, b)) and any(_range(value).fraction for value in values):
        return Widened("div", _divisible(values))
    a, b = _numbers(a, b)
    if not is_float(a.dtype):
        raise mistake("'/' on integers is ambiguous: use '//', or .astype a float type first")
    return Expr("arith.divf", [a, b], a.dtype)


def integer_division(op: str, a: Expr, b: Expr) -> Expr:
    if isinstance(b, Constant) and b.value == 0:
        raise mistake("integer division by zero")
    return Expr(op, [a, b], a.dtype, may_fail=not isinstance(b, Constant))


def _divisible(values: list[Expr | Number]) -> list[Expr | Number]:
    if isinstance(divisor := _exactly(values[1]), Constant) and divisor.value == 0:
        raise mistake("division by zero")
    return values


def whole_division(values: list[Expr | Number], rounding: str, remainder: bool) -> Expr:
    """The quotient of two fixed-point values as an integer, or what that leaves."""
    a, b = ranges = list(map(_range, _divisible(values)))
    whole = widths.whole(widths.RESULTS["div"](a, b))
    quotient = Fitted("div", values, whole.dtype, Mode(rounding))
    if not remainder:
        return quotient
    # The remainder fits this type, so it does not matter if the product wraps.
    dtype = widths.union(*ranges).dtype
    return Fitted("sub", [values[0], Fitted("mul", [quotient, values[1]], dtype)], dtype)


def _floored(a: Any, b: Any, remainder: bool) -> Expr:
    if values := fixed_operands(a, b):
        return whole_division(values, "floor", remainder)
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
    if values := fixed_operands(base, exponent):
        if not (isinstance(count := values[1], int) and 1 <= count <= MOST_BITS):
            raise mistake(f"a fixed-point power needs a Python integer from 1 to {MOST_BITS}")
        return reduce(_multiply, [as_expr(base)] * count)
    a, b = _numbers(base, exponent)
    if not is_float(a.dtype):
        wide = "i64" if a.dtype == INDEX else a.dtype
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
    if is_fixed(a.dtype):
        return Expr("arith.bitcast", [_bitwise(raw_bits(a), raw_bits(b), symbol, op)], a.dtype)
    return Expr(op, [a, b], a.dtype)


def _shift_raw(x: Expr, count: Expr, symbol: str) -> Expr:
    """The result has the type of `x`. In 64 bits, no count wraps to a small one."""
    if is_float(x.dtype) or is_float(count.dtype) or dtypes.has_fraction(count.dtype):
        raise mistake(f"'{symbol}' cannot shift {x.dtype} by {count.dtype}")
    signed = dtypes.limits(x.dtype)[0] < 0
    wide = raw_bits(x) if is_fixed(x.dtype) else x
    if bit_width(x.dtype) < MOST_BITS:
        wide = Expr("arith.extsi" if signed else "arith.extui", [wide], "i64")
    op = "arith.shli" if symbol == "<<" else "arith.shrsi" if signed else "arith.shrui"
    shifted = Expr(op, [cast(wide, "i64"), cast(count, "i64")], "i64")
    if not is_fixed(x.dtype):
        return cast(shifted, x.dtype)
    if bit_width(x.dtype) < MOST_BITS:
        shifted = Expr("arith.trunci", [shifted], f"i{bit_width(x.dtype)}")
    return Expr("arith.bitcast", [shifted], x.dtype)


def _shift(a: Any, b: Any, symbol: str) -> Expr:
    if fixed_operands(a, b):
        return _shift_raw(unified(a, lift=dtypes.arithmetic)[0], as_expr(b, "i64"), symbol)
    a, b = _numbers(a, b)
    op, scale = ("shli", operator.mul) if symbol == "<<" else ("shrsi", operator.floordiv)
    if a.dtype == INDEX and isinstance(b, Constant) and 0 <= b.value < 63:
        return scale(a, 2**b.value)
    return _bitwise(a, b, symbol, f"arith.{op}")


_PREDICATES = {"==": (0, 1), "!=": (1, 13), "<": (2, 4), "<=": (3, 5)}
"""The numbers of arith.cmpi (and fixed.cmp) and of arith.cmpf. Only `!=` holds for a NaN."""


def _compare(a: Any, b: Any, symbol: str) -> Expr:
    if values := fixed_operands(a, b):
        return Expr("fixed.cmp", list(map(_exactly, values)), BOOL, _PREDICATES[symbol][0])
    a, b = _numbers(a, b)
    floats = is_float(a.dtype)
    return Expr("arith.cmpf" if floats else "arith.cmpi", [a, b], BOOL, _PREDICATES[symbol][floats])


def _extreme(a: Any, b: Any, kind: str) -> Expr:
    if values := fixed_operands(a, b):
        return Widened(kind, values)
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
