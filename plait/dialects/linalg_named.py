"""linalg's named ops as a table: their loops, their accesses and their implicit bodies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from plait.dialects.attributes import KeywordAttr
from plait.dialects.builder import Builder
from plait.dialects.scalars import bit_width, is_fixed, is_float
from plait.dialects.shapes import INDEX, element_name, element_of


@dataclass(frozen=True)
class NamedOp:
    """A named op. Each letter is a loop, and a capital is the window over its small letter."""

    body: str
    """The kind of body: a key of `_BODIES`."""
    inputs: int
    function: str = ""
    """The elementwise function, or the one that combines a pooling window."""
    loops: str = ""
    accesses: tuple[str, ...] = ()
    """The loops that index each operand. Without them, the op works element by element."""
    strided: bool = False
    """Whether the op has the properties `strides` and `dilations`."""

    @property
    def windows(self) -> str:
        return "".join(filter(str.isupper, self.loops))


UNARY = {
    **{name: f"math.{name}" for name in ("exp", "log", "ceil", "floor", "round")},
    **{name: f"math.{name}" for name in ("sqrt", "rsqrt", "tanh", "erf")},
    "abs": "math.absf",
    "negf": "arith.negf",
    "reciprocal": "arith.divf",
    "square": "arith.mulf",
}
BINARY: dict[str, tuple[str | None, str | None, str | None]] = {
    # The op for floats, for integers and for i1.
    "add": ("arith.addf", "arith.addi", "arith.ori"),
    "sub": ("arith.subf", "arith.subi", None),
    "mul": ("arith.mulf", "arith.muli", "arith.andi"),
    "div": ("arith.divf", "arith.divsi", None),
    "div_unsigned": (None, "arith.divui", None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi"),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi"),
    "max_unsigned": (None, "arith.maxui", "arith.maxui"),
    "min_unsigned": (None, "arith.minui", "arith.minui"),
    "powf": ("math.powf", None, None),
}
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {"select": 3}
"""The elementwise functions, which are the kinds of `linalg.elementwise`."""

_FUNCTION_OF = {"max": "max_signed", "min": "min_signed", "sum": "add"}
_ELEMENTWISE = (*UNARY, "add", "sub", "mul", "div", "div_unsigned", "max", "min", "powf", "select")
_PRODUCTS = {
    # The loops, then the accesses.
    "dot": "k: k, k, ",
    "matvec": "mk: mk, k, m",
    "vecmat": "nk: k, kn, n",
    "matmul": "mnk: mk, kn, mn",
    "mmt4d": "mnkpqr: mkpr, nkqr, mnpq",
    "batch_matvec": "bmk: bmk, bk, bm",
    "batch_vecmat": "bnk: bk, bkn, bn",
    "batch_matmul": "bmnk: bmk, bkn, bmn",
    "batch_mmt4d": "bmnkpqr: bmkpr, bnkqr, bmnpq",
    "batch_reduce_matmul": "bmnk: bmk, bkn, mn",
    "quantized_matmul": "mnk: mk, kn, , , mn",
    "quantized_batch_matmul": "bmnk: bmk, bkn, , , bmn",
}
_WINDOWED = """
    conv_1d conv_1d_ncw_fcw conv_1d_nwc_wcf
    conv_2d conv_2d_nchw_fchw conv_2d_nchw_fchw_q conv_2d_nhwc_fhwc conv_2d_nhwc_fhwc_q
    conv_2d_nhwc_hwcf conv_2d_nhwc_hwcf_q conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw
    conv_2d_ngchw_gfchw_q conv_2d_nhwgc_gfhwc conv_2d_nhwgc_gfhwc_q
    conv_3d conv_3d_ncdhw_fcdhw conv_3d_ndhwc_dhwcf conv_3d_ndhwc_dhwcf_q
    depthwise_conv_1d_ncw_cw depthwise_conv_1d_nwc_wc depthwise_conv_1d_nwc_wcm
    depthwise_conv_2d_nchw_chw depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwc_q
    depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nhwc_hwcm_q
    depthwise_conv_3d_ncdhw_cdhw depthwise_conv_3d_ndhwc_dhwc depthwise_conv_3d_ndhwc_dhwcm
    pooling_ncw_max pooling_ncw_sum pooling_nwc_max pooling_nwc_max_unsigned pooling_nwc_min
    pooling_nwc_min_unsigned pooling_nwc_sum
    pooling_nchw_max pooling_nchw_sum pooling_nhwc_max pooling_nhwc_max_unsigned pooling_nhwc_min
    pooling_nhwc_min_unsigned pooling_nhwc_sum
    pooling_ndhwc_max pooling_ndhwc_min pooling_ndhwc_sum
"""
_TO_WINDOW = str.maketrans("dhw", "DHW")


def _elementwise_op(name: str) -> NamedOp:
    function = _FUNCTION_OF.get(name, name)
    return NamedOp("elementwise", ARITY[function], function)


def _product_op(row: str) -> NamedOp:
    loops, listed = row.split(": ")
    accesses = tuple(listed.split(", "))
    return NamedOp("product", len(accesses) - 1, "", loops, accesses)


def _windowed_op(name: str) -> NamedOp:
    """Read a convolution or a pooling off the layout letters in its name."""
    if name.startswith("pooling"):
        _, image, function = name.split("_", 2)
        window = "".join(filter(str.isupper, image.translate(_TO_WINDOW)))
        function = _FUNCTION_OF.get(function, function)
        return NamedOp("pooling", 2, function, image + window, (image, window, image), True)

    rank, *layouts = name.removeprefix("depthwise_").removesuffix("_q").split("_")[1:]
    space = "dhw"[-int(rank[0]) :]
    image, kernel = layouts or (space, space)
    kernel = kernel.translate(_TO_WINDOW)
    if name.startswith("depthwise"):
        multiplier = "m" if "m" in kernel else ""
        result, inner = image + multiplier, multiplier + space.upper()
        # Upstream puts the channel loop last in three dimensions only.
        loops = "n" + space + (inner + "c" if rank == "3d" else "c" + inner)
    else:
        result = image.replace("c", "f")
        loops = result + "".join(loop for loop in kernel if loop not in result)
    zero_points = ("", "") if name.endswith("_q") else ()
    accesses = (image, kernel, *zero_points, result)
    return NamedOp("product", len(accesses) - 1, "", loops, accesses, bool(layouts))


NAMED_OPS: dict[str, NamedOp] = {
    "linalg.copy": NamedOp("cast", 1),
    "linalg.fill": NamedOp("cast", 1),
    "linalg.fill_rng_2d": NamedOp("random", 3, "", "mn", ("", "", "", "mn")),
    **{f"linalg.{name}": _elementwise_op(name) for name in _ELEMENTWISE},
    **{f"linalg.{name}": _product_op(row) for name, row in _PRODUCTS.items()},
    **{f"linalg.{name}": _windowed_op(name) for name in _WINDOWED.split()},
}
"""The ops whose name says everything, so not `elementwise`, `contract`, `transpose` or
`broadcast`. Each takes its inputs and one output, divided by `operandSegmentSizes`."""


@cache
def named_maps(
    name: str, strides: tuple[int, ...], dilations: tuple[int, ...]
) -> tuple[AffineMap, ...]:
    """The indexing maps of a named op that has accesses."""
    row = NAMED_OPS[name]
    loops = {loop: AffineExpr.dimension(position) for position, loop in enumerate(row.loops)}
    sliding = loops | {
        window.lower(): loops[window.lower()] * stride + loops[window] * dilation
        for window, stride, dilation in zip(row.windows, strides, dilations)
    }
    return tuple(
        AffineMap(len(loops), 0, tuple((loops if operand else sliding)[loop] for loop in access))
        for operand, access in enumerate(row.accesses)
    )


_ON_FIXED = {
    **{function: f"fixed.{function}" for function in ("add", "sub", "mul", "div")},
    **{f"{function}_signed": f"fixed.{function}" for function in ("max", "min")},
}


class _Body(Builder):
    """Builds a body's scalar arithmetic, choosing each op by its operands' types."""

    def __init__(self, block: Block, function: str, unsigned: bool) -> None:
        super().__init__(InsertPoint.at_end(block))
        *self.inputs, self.output = block.args
        self.function, self.unsigned = function, unsigned

    def cast(self, value: SSAValue, to: Attribute | None = None) -> SSAValue:
        """Convert the value, by default to the output's type."""
        to = self.output.type if to is None else to
        source, target, sign = element_name(value), element_name(to), "su"[self.unsigned]
        widens = bit_width(target) > bit_width(source)
        if source == target:
            return value
        if is_fixed(source) or is_fixed(target):
            return self.value("fixed.cast", value, type=to)
        if is_float(source) and is_float(target) and bit_width(source) != bit_width(target):
            name = "extf" if widens else "truncf"
        elif not is_float(source) and not is_float(target):
            resize = f"ext{sign}i" if widens else "trunci"
            name = "index_cast" if "index" in (source, target) else resize
        elif is_float(source) != is_float(target) and "index" not in (source, target):
            name = f"fpto{sign}i" if is_float(source) else f"{sign}itofp"
        else:
            raise ValueError(f"cannot cast {source} to {target}")
        return self.value(f"arith.{name}", value, type=to)

    def apply(self, function: str, *values: SSAValue) -> SSAValue:
        types = [element_name(value) for value in values]
        last, name = types[-1], None
        if function == "select":
            name = "arith.select" if types == ["i1", last, last] else None
        elif is_fixed(last):
            name = _ON_FIXED.get(function) if types == [last, last] else None
        elif function in BINARY and types == [last, last]:
            name = BINARY[function][0 if is_float(last) else 2 if last == "i1" else 1]
        elif function in UNARY and len(types) == 1 and is_float(last):
            name = UNARY[function]
            if function == "reciprocal":
                values = (self.constant(1, values[0].type), *values)
            elif function == "square":
                values *= 2
        if name is None:
            raise ValueError(f"cannot apply '{function}' to {', '.join(types)}")
        return self.value(name, *values)

    def product(self) -> SSAValue:
        factors, zero_points = self.inputs[:2], self.inputs[2:]
        if zero_points:
            pairs = zip(factors, zero_points)
            terms = [self.apply("sub", self.cast(x), self.cast(zero)) for x, zero in pairs]
        else:
            terms = [self.cast(x) for x in factors]
        return self.apply("add", self.output, self.apply("mul", *terms))

    def random(self) -> SSAValue:
        """Two steps of a linear congruential generator, fed the indices, scaled to a range."""
        low, high, state = self.inputs
        i32, f64 = builtin.i32, builtin.f64
        for loop in range(2):
            index = self.value("linalg.index", type=INDEX, dim=builtin.IntegerAttr(loop, 64))
            state = self.apply("add", self.cast(index, i32), state)
            state = self.apply("mul", state, self.constant(1103515245, i32))
            state = self.apply("add", state, self.constant(12345, i32))
        drawn = self.apply("add", self.cast(state, f64), self.constant(2**31 - 1, f64))
        scale = self.apply("mul", self.apply("sub", high, low), self.constant(2.3283064e-10, f64))
        return self.cast(self.apply("add", self.apply("mul", drawn, scale), low))


_BODIES: dict[str, Callable[[_Body], SSAValue]] = {
    "move": lambda body: body.inputs[0],
    "cast": lambda body: body.cast(body.inputs[0]),
    "elementwise": lambda body: body.apply(body.function, *body.inputs),
    "pooling": lambda body: body.apply(body.function, body.output, body.cast(body.inputs[0])),
    "product": _Body.product,
    "random": _Body.random,
}
_CONFIGURED_OPS = {
    "linalg.transpose": NamedOp("move", 1),
    "linalg.broadcast": NamedOp("move", 1),
    "linalg.contract": NamedOp("product", 2),
}


def _keyword(properties: Mapping[str, Attribute], key: str) -> str:
    attribute = properties.get(key)
    return cast(Any, attribute).data[1] if isinstance(attribute, KeywordAttr) else ""


def implicit_body(
    name: str,
    input_types: Sequence[Attribute],
    output_types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
) -> Region:
    """The body that an op's custom form leaves out. Raises ValueError if the types allow none."""
    if name == "linalg.elementwise":
        if (kind := _keyword(properties, "kind")) not in ARITY:
            raise ValueError(f"has no elementwise kind '{kind}'")
        row = _elementwise_op(kind)
    else:
        row = NAMED_OPS.get(name) or _CONFIGURED_OPS[name]
    if (len(input_types), len(output_types)) != (row.inputs, 1):
        counts = f"{len(input_types)} and {len(output_types)}"
        raise ValueError(f"needs {row.inputs} inputs and 1 output, but has {counts}")
    for operand_type in (*input_types, *output_types):
        if not element_name(operand_type):
            raise ValueError(f"cannot compute with {element_of(operand_type)}")

    block = Block(arg_types=[element_of(t) for t in (*input_types, *output_types)])
    unsigned = _keyword(properties, "cast") == "cast_unsigned" or row.function.endswith("unsigned")
    body = _Body(block, row.function, unsigned)
    result = _BODIES[row.body](body)
    if result.type != body.output.type:
        raise ValueError(f"computes {result.type}, but its output holds {body.output.type}")
    body.op("linalg.yield", [result])
    return Region(block)
