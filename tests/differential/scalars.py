"""Random scalar code, of only those ops and operands whose every bit MLIR defines."""

import ml_dtypes
import numpy as np

DTYPES = {
    **{"f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": ml_dtypes.bfloat16},
    **{"i32": np.int32, "i64": np.int64, "i16": np.int16, "i8": np.int8, "i1": np.bool_},
    "index": np.int64,
}
_FREQUENCIES = [12, 3, 2, 1, 4, 2, 1, 2, 1, 1]
_ODD_WIDTHS = ["i5", "i24", "i48"]

FLOAT_JOINS = ["addf", "addf", "mulf", "maximumf", "minimumf", "subf"]
INTEGER_JOINS = "addi addi muli subi andi ori xori maxsi minsi maxui minui".split()
_FLOAT_UNARY = (
    "arith.negf math.absf math.sqrt math.floor math.ceil math.roundeven math.trunc".split()
)
_DIVISIONS = "divsi divui remsi remui floordivsi ceildivsi".split()
_FLOAT_TESTS = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno".split()
_INTEGER_TESTS = "eq ne slt sle sgt sge ult ule ugt uge".split()


def any_element(random):
    return random.choices([*DTYPES], _FREQUENCIES)[0]


def is_float(element):
    return "f" in element


def width(element):
    return 64 if element == "index" else int(element.lstrip("bfi"))


def joins(element):
    return FLOAT_JOINS if is_float(element) else INTEGER_JOINS


def array(random, shape, element):
    """Some arrays have a few awkward values, and some have little else."""
    generator, dtype = np.random.default_rng(random.getrandbits(32)), DTYPES[element]
    if element == "i1":
        return np.array(generator.random(shape) < 0.5)
    if is_float(element):
        limits, usual = ml_dtypes.finfo(dtype), 2 * generator.standard_normal(shape)
        awkward = [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -1, limits.max, limits.smallest_subnormal]
    else:
        limits, usual = np.iinfo(dtype), generator.integers(-20, 21, shape)
        awkward = [limits.min, limits.max, 0, -1]
    chosen = generator.random(shape) < random.choice([0, 0, 0.03, 0.5])
    awkward = generator.choice(np.array(awkward, dtype), shape)
    return np.array(np.where(chosen, awkward, np.array(usual).astype(dtype)), dtype)


class Code:
    """Lines of MLIR, whose values' names start with a prefix."""

    def __init__(self, random, prefix):
        self.random, self.lines, self._prefix, self._count = random, [], prefix, 0

    def name(self):
        self._count += 1
        return f"{self._prefix}_{self._count}"

    def line(self, text):
        self.lines.append(f"  {text}\n")

    def let(self, text):
        self.line(f"{(name := self.name())} = {text}")
        return name

    def constant(self, number, element="index"):
        if element == "i1":
            return self.let(f"arith.constant {str(bool(number)).lower()}")
        return self.let(
            f"arith.constant {float(number) if is_float(element) else number} : {element}"
        )

    def any_constant(self, element):
        numbers = [0.0, -0.0, 1, -1, 0.5, 3, 0.1] if is_float(element) else [0, 1, -1, 2, 7]
        return self.constant(self.random.choice(numbers), element)

    def binary(self, op, left, right, element):
        return self.let(f"arith.{op} {left}, {right} : {element}")

    def test(self, left, right, element):
        op, tests = ("cmpf", _FLOAT_TESTS) if is_float(element) else ("cmpi", _INTEGER_TESTS)
        return self.let(f"arith.{op} {self.random.choice(tests)}, {left}, {right} : {element}")

    def cast(self, value, source, target):
        if source == target:
            return value
        choice = self.random.choice
        if "index" in (source, target) and "i64" not in (source, target):
            return self.cast(self.cast(value, source, "i64"), "i64", target)
        if "index" in (source, target):
            op = "index_cast"
        elif is_float(source) and is_float(target):
            if width(source) == width(target):
                return self.cast(self.cast(value, source, "f32"), "f32", target)
            op = "extf" if width(source) < width(target) else "truncf"
        elif is_float(target):
            op = choice(["sitofp", "uitofp"])
        elif not is_float(source):
            op = choice(["extsi", "extui"]) if width(source) < width(target) else "trunci"
        elif width(target) < 8:
            return self.cast(self.cast(value, source, "i32"), "i32", target)
        else:
            size, limit = self.let(f"math.absf {value} : {source}"), self.constant(100, source)
            fits = self.let(f"arith.cmpf olt, {size}, {limit} : {source}")
            op, value = "fptosi", self.let(f"arith.select {fits}, {value}, {limit} : {source}")
        return self.let(f"arith.{op} {value} : {source} to {target}")

    def expression(self, leaves, element, depth=2):
        """`leaves` are pairs of a value and its type."""
        random = self.random
        if depth == 0:
            if not leaves or random.random() < 0.15:
                return self.any_constant(element)
            return self.cast(*random.choice(leaves), element)

        def operand(element=element):
            return self.expression(leaves, element, random.randrange(depth))

        kind = random.randrange(8)
        if kind == 0:
            compared = random.choice([element, *(type for _, type in leaves)])
            test = self.test(operand(compared), operand(compared), compared)
            return self.let(f"arith.select {test}, {operand()}, {operand()} : {element}")
        if kind == 1:
            other = random.choice([any_element(random), random.choice(_ODD_WIDTHS)])
            return self.cast(self.expression(leaves, other, depth - 1), other, element)
        if kind == 2 and is_float(element):
            return self.let(f"{random.choice(_FLOAT_UNARY)} {operand()} : {element}")
        if kind == 3 and is_float(element):
            return self.binary("divf", operand(), operand(), element)
        if kind in (2, 3) and element != "i1":
            op = random.choice(_DIVISIONS if kind == 2 else ["shli", "shrsi", "shrui"])
            small = self.binary("andi", operand(), self.constant(3, element), element)
            positive = self.binary("addi", small, self.constant(1, element), element)
            return self.binary(op, operand(), positive, element)
        return self.binary(random.choice(joins(element)), operand(), operand(), element)
