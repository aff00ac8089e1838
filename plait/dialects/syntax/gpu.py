"""Writers for the gpu dialect's irregular shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import segments
from plait.dialects.shapes import INDEX
from plait.dialects.structure import integer
from plait.dialects.syntax.literals import identifier
from plait.dialects.syntax.shapes import Pieces, annotated, function_results, writer
from plait.dialects.syntax.table import Syntax

if TYPE_CHECKING:
    from plait.dialects.syntax.printer import Printer

_IDS = ("block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim")
_LAUNCH_NAMES = [f"{stem}_{axis}" for stem in _IDS for axis in gpu.DIMENSIONS]


@writer
def gpu_module(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    handler, targets = op.properties.get("offloadingHandler"), op.properties.get("targets")
    yield f"@{identifier(gpu.name_of(op))}"
    yield "" if handler is None else f"<{p.text(handler)}>"
    yield "" if targets is None else p.text(targets)
    yield from (p.attributes(op, *syntax.inherent, keyword="attributes"), p.body(op.regions[0])[1])


def _declared(p: Printer, op: Operation, key: str, arguments: Sequence[SSAValue]) -> str:
    types = annotated(p, op, key, [argument.type for argument in arguments])
    return f"({', '.join(f'{p.names[a]}: {type}' for a, type in zip(arguments, types))})"


def _attributions(p: Printer, op: Operation) -> Pieces:
    for space, arguments in zip(("workgroup", "private"), gpu.arguments_of(op)[1:]):
        yield space + _declared(p, op, f"{space}_attrib_attrs", arguments) if arguments else ""


@writer
def gpu_function(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    _, body = p.body(op.regions[0])
    inputs = _declared(p, op, "arg_attrs", gpu.arguments_of(op).inputs)
    yield from (f"@{identifier(gpu.name_of(op))}{inputs}", function_results(p, op))
    yield from (*_attributions(p, op), "kernel" * gpu.is_kernel(op))
    shown = [key for key in syntax.inherent if not key.startswith("known_")]
    yield p.attributes(
        op, *shown, "sym_name", gpu.KERNEL, gpu.WORKGROUP_COUNT, keyword="attributes"
    )
    yield body


def _order(p: Printer, op: Operation, launch: gpu.Launch) -> Pieces:
    yield "async" if op.results else ""
    yield f"[{p.values(launch.dependencies)}]" if launch.dependencies else ""


def _shared_size(p: Printer, launch: gpu.Launch) -> str:
    size = launch.shared_size
    return "" if size is None else f"dynamic_shared_memory_size {p.names[size]}"


@writer
def gpu_launch(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    launch, count = gpu.launch_of(op), len(gpu.arguments_of(op).inputs)
    names, body = p.body(op.regions[0], defaults=_LAUNCH_NAMES[:count])
    yield from _order(p, op, launch)
    for level, values, ids, sizes in (
        ("clusters", launch.cluster, 12, 15),
        ("blocks", launch.grid, 0, 6),
        ("threads", launch.block, 3, 9),
    ):
        assigned = ", ".join(f"{name} = {p.names[v]}" for name, v in zip(names[sizes:], values))
        yield assigned and f"{level}({', '.join(names[ids : ids + 3])}) in ({assigned})"
    yield _shared_size(p, launch)
    for key in ("module", "function"):
        yield f"{key}({p.text(op.properties[key])})" if key in op.properties else ""
    yield from (*_attributions(p, op), body)
    yield p.attributes(op, *syntax.inherent, gpu.WORKGROUP_COUNT)


@writer
def gpu_launch_func(p: Printer, op: Operation, _: Syntax) -> Pieces:
    def typed(values: Sequence[SSAValue]) -> str:
        return ", ".join(p.typed_values([value]) for value in values)

    launch, stream = gpu.launch_of(op), typed(segments(op)[-1])
    yield from (*_order(p, op, launch), stream and f"<{stream}>", p.text(op.properties["kernel"]))
    levels = {"clusters": launch.cluster, "blocks": launch.grid, "threads": launch.block}
    yield from (f"{level} in ({p.values(sizes)})" for level, sizes in levels.items() if sizes)
    yield "" if launch.grid[0].type == INDEX else f": {p.text(launch.grid[0].type)}"
    yield _shared_size(p, launch)
    yield f"args({typed(launch.operands)})" if launch.operands else ""
    yield p.attributes(op, "kernel")


def _reduction(p: Printer, op: Operation, syntax: Syntax, middle: str) -> Pieces:
    yield gpu.word_of(op, "op") if "op" in op.properties else ""
    yield from (p.values(op.operands), "uniform" * ("uniform" in op.properties), middle)
    yield p.attributes(op, *syntax.inherent)
    yield f": {p.signature(op.operand_types, op.result_types)}"


@writer
def gpu_all_reduce(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    return _reduction(p, op, syntax, p.region(op.regions[0]) if op.regions[0].blocks else "{}")


@writer
def gpu_subgroup_reduce(p: Printer, op: Operation, syntax: Syntax) -> Pieces:
    if "cluster_size" not in op.properties:
        return _reduction(p, op, syntax, "")
    size, stride = integer(op, "cluster_size"), gpu.cluster_stride(op)
    return _reduction(
        p, op, syntax, f"cluster(size = {size}{f', stride = {stride}' * (stride > 1)})"
    )
