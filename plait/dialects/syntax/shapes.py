"""A writer for each irregular shape. It gives the pieces of text that follow the op's name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap, AffineSymExpr

from plait.dialects.arith import ATOMIC_KINDS
from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import ints, segments
from plait.dialects.scf import FORALL_BOUNDS
from plait.dialects.syntax.literals import identifier, quoted
from plait.dialects.syntax.regular import applied, mixed, subscripts
from plait.dialects.syntax.table import Syntax, implied_maps

if TYPE_CHECKING:
    from plait.dialects.syntax.printer import Printer

Pieces = Iterable[str]
Writer = Callable[["Printer", Operation, Syntax], Pieces]
WRITERS: dict[str, Writer] = {}


def writer(write: Writer) -> Writer:
    WRITERS[write.__name__] = write
    return write


def _get(op: Operation, key: str) -> Any:
    return op.properties.get(key)


def _flag(op: Operation, key: str, word: str) -> str:
    return word if key in op.properties else ""


def _symbol(op: Operation) -> str:
    return f"@{identifier(_get(op, 'sym_name').data)}" if "sym_name" in op.properties else ""


def _tuple(items: Iterable[str]) -> str:
    return f"({', '.join(items)})"


def _assignments(p: Printer, names: Sequence[str], values: Sequence[SSAValue]) -> str:
    return _tuple(f"{name} = {p.names[value]}" for name, value in zip(names, values))


def _carried(p: Printer, keyword: str, names: Sequence[str], values: Sequence[SSAValue]) -> str:
    types = p.joined(value.type for value in values)
    return f"{keyword}{_assignments(p, names, values)} -> ({types})" if values else ""


def _branches(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    then, otherwise = op.regions
    yield f"-> ({p.joined(op.result_types)})" if op.results else ""
    yield p.region(then, syntax.terminator)
    yield f"else {p.region(otherwise, syntax.terminator)}" if otherwise.blocks else ""


@writer
def module(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return _symbol(op), p.attributes(op, "sym_name", keyword="attributes"), p.body(op.regions[0])[1]


def annotated(p: Printer, op: Operation, key: str, types: Sequence[Attribute]) -> list[str]:
    """Each type, with its dictionary from a property such as `arg_attrs`."""
    entries = [each.data for each in _get(op, key) or ()] or [{}] * len(types)
    return [f"{p.text(t)} {p.dictionary(e)}".rstrip() for t, e in zip(types, entries)]


def function_results(p: Printer, op: Operation) -> str:
    if not (types := _get(op, "function_type").outputs.data):
        return ""
    plain = "res_attrs" not in op.properties
    return f"-> {p.results(types) if plain else _tuple(annotated(p, op, 'res_attrs', types))}"


@writer
def function(p: Printer, op: Operation, _: Syntax) -> Pieces:
    inputs, body = annotated(p, op, "arg_attrs", _get(op, "function_type").inputs.data), ""
    if op.regions[0].blocks:
        names, body = p.body(op.regions[0])
        places = map(p.place, op.regions[0].block.args)
        inputs = [f"{name}: {text}{place}" for name, text, place in zip(names, inputs, places)]
    yield _get(op, "sym_visibility").data if "sym_visibility" in op.properties else ""
    yield from (_symbol(op) + _tuple(inputs), function_results(p, op))
    shown = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")
    yield from (p.attributes(op, *shown, keyword="attributes"), body)


@writer
def literal(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return p.attributes(op, "value"), p.text(op.properties["value"])


@writer
def select(p: Printer, op: Operation, _: Syntax) -> Pieces:
    types = op.operand_types[op.operand_types[0] == builtin.i1 : 2]
    return p.values(op.operands), p.attributes(op), ":", p.joined(types)


@writer
def memref_global(p: Printer, op: Operation, _: Syntax) -> Pieces:
    yield p.text(_get(op, "sym_visibility")) if "sym_visibility" in op.properties else ""
    yield from (_flag(op, "constant", "constant"), _symbol(op), ":", p.text(_get(op, "type")))
    if (initial := _get(op, "initial_value")) is not None:
        has_data = isinstance(initial, ElementsAttr)
        yield f"= {p.elements(initial.data) if has_data else 'uninitialized'}"
    yield p.attributes(op, "sym_visibility", "constant", "sym_name", "type", "initial_value")


@writer
def vector_shuffle(p: Printer, op: Operation, _: Syntax) -> Pieces:
    yield f"{p.values(op.operands)} [{mixed(p, ints(op, 'mask'))}]"
    yield from (p.attributes(op, "mask"), ":", p.joined(op.operand_types))


@writer
def directive(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return ", ".join(map(p.short, _get(op, "arguments"))), p.attributes(op, "arguments")


def _ins_outs(p: Printer, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Pieces:
    yield f"ins({p.typed_values(inputs)})" if inputs else ""
    yield f"outs({p.typed_values(outputs)})" if outputs else ""


def _combiner(p: Printer, op: Operation) -> Pieces:
    _, body = p.body(op.regions[0])
    return f"({p.arguments(op.regions[0].block)})", body


def _with_axes(p: Printer, op: Operation, key: str) -> Pieces:
    operands, half = tuple(op.operands), len(op.operands) // 2
    yield from _ins_outs(p, operands[:half], operands[half:])
    yield from (f"{key} = [{mixed(p, ints(op, key))}]", p.attributes(op, key))


@writer
def linalg_generic(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    traits = {key: value for key, value in op.properties.items() if key in syntax.inherent}
    words = (builtin.StringAttr(iterator.data[1]) for iterator in _get(op, "iterator_types"))
    yield p.dictionary(traits | {"iterator_types": builtin.ArrayAttr(words)})
    yield from _ins_outs(p, *segments(op))
    yield p.attributes(op, *traits, keyword="attrs =")
    yield from (p.region(op.regions[0]), p.arrow(op))


@writer
def linalg_named(p: Printer, op: Operation, _: Syntax) -> Pieces:
    implied = {"kind": None, "indexing_maps": implied_maps(op.name, tuple(op.operands))}
    for key, default in implied.items():
        yield "" if _get(op, key) in (None, default) else f"{key} = {p.text(_get(op, key))}"
    yield from (p.attributes(op, *implied), *_ins_outs(p, *segments(op)), p.arrow(op))


@writer
def linalg_map(p: Printer, op: Operation, _: Syntax) -> Pieces:
    *inputs, output = op.operands
    return *_ins_outs(p, inputs, [output]), p.attributes(op), *_combiner(p, op)


@writer
def linalg_reduce(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return *_with_axes(p, op, "dimensions"), *_combiner(p, op)


@writer
def linalg_transpose(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return _with_axes(p, op, "permutation")


@writer
def linalg_broadcast(p: Printer, op: Operation, _: Syntax) -> Pieces:
    return _with_axes(p, op, "dimensions")


def _bound(p: Printer, attribute: Any, operands: Sequence[SSAValue], extreme: str) -> str:
    match attribute.data:
        case AffineMap(0, 0, (AffineConstantExpr(value),)):
            return str(value)
        case AffineMap(0, 1, (AffineSymExpr(),)):
            return p.values(operands)
        case AffineMap(results=(_,)):
            return applied(p, attribute, operands)
        case _:
            return f"{extreme} {applied(p, attribute, operands)}"


@writer
def affine_for(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    lows, highs, initial = segments(op)
    low = _bound(p, _get(op, "lowerBoundMap"), lows, "max")
    high = _bound(p, _get(op, "upperBoundMap"), highs, "min")
    (counter, *names), body = p.body(op.regions[0], syntax.terminator)
    step = p.scalar(_get(op, "step"))
    yield from (f"{counter} = {low} to {high}", "" if step == "1" else f"step {step}")
    yield from (_carried(p, "iter_args", names, initial), body, p.attributes(op, *syntax.inherent))


@writer
def affine_if(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    condition = applied(p, _get(op, "condition"), tuple(op.operands))
    return condition, *_branches(p, op, syntax), p.attributes(op, "condition")


@writer
def affine_parallel(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    operands = iter(op.operands)

    def bounds(side: str, extreme: str) -> str:
        affine_map = _get(op, f"{side}BoundsMap").data
        used = list(islice(operands, affine_map.num_dims + affine_map.num_symbols))
        terms = iter(subscripts(p, affine_map, used))
        groups = [list(islice(terms, n)) for n in _get(op, f"{side}BoundsGroups").data.array]
        return _tuple(group[0] if len(group) == 1 else extreme + _tuple(group) for group in groups)

    names, body = p.body(op.regions[0], syntax.terminator)
    yield f"{_tuple(names)} = {bounds('lower', 'max')} to {bounds('upper', 'min')}"
    steps = [p.scalar(step) for step in _get(op, "steps")]
    yield f"step {_tuple(steps)}" if set(steps) - {"1"} else ""
    kinds = [quoted(ATOMIC_KINDS[kind.value.data]) for kind in _get(op, "reductions")]
    yield f"reduce {_tuple(kinds)}" if kinds else ""
    yield from (p.arrow(op), body, p.attributes(op, *syntax.inherent))


@writer
def scf_for(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    low, high, step, *initial = op.operands
    (counter, *names), body = p.body(op.regions[0], syntax.terminator)
    yield _flag(op, "unsignedCmp", "unsigned")
    yield f"{counter} = {p.names[low]} to {p.names[high]} step {p.names[step]}"
    yield _carried(p, "iter_args", names, initial)
    yield "" if isinstance(low.type, builtin.IndexType) else f": {p.text(low.type)}"
    yield from (body, p.attributes(op, "unsignedCmp"))


@writer
def scf_if(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    return p.values(op.operands), *_branches(p, op, syntax), p.attributes(op)


@writer
def scf_while(p: Printer, op: Operation, _: Syntax) -> Pieces:
    names, before = p.body(op.regions[0])
    yield _assignments(p, names, tuple(op.operands)) if names else ""
    yield from (":", p.signature(op.operand_types, op.result_types), before)
    yield from ("do", p.region(op.regions[1]), p.attributes(op, keyword="attributes"))


@writer
def scf_parallel(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    lows, highs, steps, initial = map(p.values, segments(op))
    names, body = p.body(op.regions[0], syntax.terminator)
    yield f"{_tuple(names)} = ({lows}) to ({highs}) step ({steps})"
    yield from (initial and f"init ({initial})", p.arrow(op), body, p.attributes(op))


@writer
def scf_reduce(p: Printer, op: Operation, _: Syntax) -> Pieces:
    yield f"({p.typed_values(tuple(op.operands))})" if op.operands else ""
    yield from (", ".join(map(p.region, op.regions)), p.attributes(op))


@writer
def scf_forall(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    keys = FORALL_BOUNDS
    *dynamic, outputs = segments(op)
    lows, highs, steps = (mixed(p, ints(op, key), values) for key, values in zip(keys, dynamic))
    names, body = p.body(op.regions[0], syntax.terminator)
    rank = len(names) - len(outputs)
    normalized = set(ints(op, keys[0])) <= {0} and set(ints(op, keys[2])) <= {1}
    yield _tuple(names[:rank])
    yield f"in ({highs})" if normalized else f"= ({lows}) to ({highs}) step ({steps})"
    yield from (_carried(p, "shared_outs", names[rank:], outputs), body, p.attributes(op, *keys))


@writer
def scf_switch(p: Printer, op: Operation, _: Syntax) -> Pieces:
    default, *cases = op.regions
    yield from (p.values(op.operands), p.attributes(op, "cases"))
    yield f"-> {p.joined(op.result_types)}" if op.results else ""
    yield from (f"case {n} {p.region(region)}" for n, region in zip(ints(op, "cases"), cases))
    yield f"default {p.region(default)}"


def declared(value: str, name: str, prefix: str = "") -> str:
    """A variable's SSA name, followed by its own if that is not `prefix` and the SSA name."""
    return value if name == prefix + value[1:] else f"{value} {quoted(name)}"


def _te_body(p: Printer, op: Operation) -> tuple[list[str], list[str], str]:
    """The axes as they are declared, the names of the other arguments, and the body."""
    axes = [axis.data for axis in _get(op, "axes")]
    names, body = p.body(op.regions[0], defaults=axes)
    return list(map(declared, names, axes)), names[len(axes) :], body


@writer
def te_compute(p: Printer, op: Operation, _: Syntax) -> Pieces:
    axes, _names, body = _te_body(p, op)
    yield from (p.text(_get(op, "name")), _tuple(axes))
    yield f"sizes({p.values(op.operands)})" if op.operands else ""
    yield from (body, p.attributes(op, "name", "axes"), ":", p.joined(op.result_types))


@writer
def te_reduce(p: Printer, op: Operation, _: Syntax) -> Pieces:
    axes, names, body = _te_body(p, op)
    operands, rank = [p.names[operand] for operand in op.operands], len(axes)
    yield _tuple(f"{a} = {low} to {high}" for a, low, high in zip(axes, operands, operands[rank:]))
    starts = zip(names, operands[2 * rank :], op.result_types)
    yield "init" + _tuple(f"{name} = {value} : {p.text(type)}" for name, value, type in starts)
    yield from (body, p.attributes(op, "axes"))
