"""Makes a rewrite pattern of a function that says, in tensor expressions, what an op computes.

@te.lowering("signal.gain")
def gain(op, x, factor):
    return te.compute(x.shape, lambda i: x[i] * factor)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from plait.dialects.base import clone, create, location_of, set_name, unsupported
from plait.dialects.scalars import scalar_name
from plait.dialects.shapes import DYNAMIC, compatible, element_name, element_of, is_tensor, shape_of
from plait.dialects.structure import ancestors, body_of, data, terminator
from plait.support.names import Names
from plait.te.program import Input, module
from plait.te.tensors import listed, placeholder, var

Definition = Callable[..., Any]
"""Takes the op, and then a placeholder or a `te.var` for each operand. Gives its results."""


def lowering(op_name: str) -> Callable[[Definition], RewritePattern]:
    return lambda definition: _Lowering(op_name, definition)


@dataclass(frozen=True)
class _Lowering(RewritePattern):
    op_name: str
    definition: Definition

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name != self.op_name:
            return
        inputs = [_input(op, position) for position in range(len(op.operands))]
        body = body_of(next(iter(module(inputs, listed(self.definition(op, *inputs))).ops)))
        values = dict[SSAValue, SSAValue](zip(body.args, op.operands))
        made = [clone(each, values) for each in list(body.ops)[:-1]]
        for inner in (inner for each in made for inner in each.walk()):
            inner.location = op.location
        results = [values[value] for value in terminator(body).operands]
        if len(results) != len(op.results):
            raise unsupported(op, f"its lowering gives {len(results)} results")
        _name_stages(op, made, results)
        for position, (old, new) in enumerate(zip(op.results, results)):
            if old.type != new.type:
                made.append(_cast(op, new, old))
                results[position] = made[-1].results[0]
        names = [value.name_hint for value in results]
        rewriter.replace(op, made, results)
        for value, name in zip(results, names):
            set_name(value, name)


def _input(op: Operation, position: int) -> Input:
    value = op.operands[position]
    name = value.name_hint or f"operand{position}"
    if scalar := scalar_name(value.type):
        return var(name, scalar)
    if not isinstance(value.type, builtin.TensorType) or not element_name(value):
        raise unsupported(op, f"a te lowering takes tensors and scalars, and not {value.type}")
    sizes = (var(f"{name}_{d}") if n == DYNAMIC else n for d, n in enumerate(shape_of(value)))
    return placeholder(tuple(sizes), element_name(value), name)


def _name_stages(op: Operation, made: list[Operation], results: list[SSAValue]) -> None:
    """The stage of a result takes that result's name, and every name stays a function's own."""
    function = next((each for each in ancestors(op) if each.name == "func.func"), op)
    values = [*body_of(function).args, *(r for each in function.walk() for r in each.results)]
    names = Names(value.name_hint for value in values if value.owner is not op)
    wanted = {new.owner: old.name_hint for old, new in zip(op.results, results)}
    for stage in sorted((s for s in made if s.name == "te.compute"), key=lambda s: s not in wanted):
        name = names.claim(wanted.get(stage) or data(stage, "name"))
        stage.properties["name"] = builtin.StringAttr(name)
        set_name(stage.results[0], name if name.isidentifier() else None)


def _cast(op: Operation, new: SSAValue, old: SSAValue) -> Operation:
    is_alike = is_tensor(old) and element_of(old) == element_of(new)
    if not (is_alike and compatible(shape_of(old), shape_of(new))):
        raise unsupported(op, f"its lowering gives {new.type} for {old.type}")
    return create("tensor.cast", [new], [old.type], location=location_of(op))
