"""The gpu dialect's modules, functions, launches and reductions."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from plait.dialects import gpu
from plait.dialects.attributes import TOKEN
from plait.dialects.shapes import INDEX
from plait.dialects.syntax.formats import KINDS
from plait.parser.draft import Draft, Entries
from plait.parser.formats import read_property
from plait.parser.literals import read_string
from plait.parser.shapes.plain import annotate_each, declare_signature, module
from plait.parser.tokens import Parts, Token


def gpu_module(
    op: Draft,
    name: Token,
    handler: Attribute | None,
    targets: Attribute | None,
    attributes: Entries,
    body: Parts,
) -> None:
    given = {"offloadingHandler": handler, "targets": targets}
    op.annotate({key: value for key, value in given.items() if value is not None})
    module(op, name, attributes, body)


def _arguments(op: Draft, inputs: Parts, attributions: Parts) -> Parts:
    """All the body's arguments. The op keeps count of those in workgroup memory."""
    workgroup, private = (written or [] for written in attributions)
    op.attributes[gpu.WORKGROUP_COUNT] = builtin.IntegerAttr(len(workgroup), builtin.i64)
    arguments = [*inputs, *workgroup, *private]
    if not all(argument[0] for argument in arguments):
        raise op.error("must name all of its arguments and attributions")
    return arguments


def gpu_function(
    op: Draft,
    name: Token,
    parameters: Parts,
    results: Parts,
    attributions: Parts,
    kernel: Token | None,
    attributes: Entries,
    body: Parts,
) -> None:
    arguments = _arguments(op, parameters, attributions)
    declare_signature(op, parameters, results)
    for space, written in zip(("workgroup", "private"), attributions):
        annotate_each(op, f"{space}_attrib_attrs", [entry[2] for entry in written or ()])
    op.attributes["sym_name"] = builtin.StringAttr(read_string(name, 1))
    if kernel:
        op.attributes[gpu.KERNEL] = builtin.UnitAttr()
    op.annotate(attributes)
    op.add_region(body, arguments)


def _sizes(op: Draft, tokens: Sequence[Token], type: Attribute) -> list[SSAValue]:
    if len(tokens) != 3:
        raise op.error(f"needs a size for each of x, y and z, but has {len(tokens)}")
    return op.values(tokens, [type] * 3)


def _launch(
    op: Draft,
    order: Parts,
    sizes: Sequence[Sequence[Token] | None],
    type: Attribute,
    shared: Token | None,
    passed: Sequence[SSAValue] = (),
) -> list[Sequence[SSAValue]]:
    """The operands in their segments. `sizes` are those of the clusters, the grid and a block."""
    asynchronous, awaited = order
    op.results += [TOKEN] if asynchronous else []
    cluster, grid, block = (() if given is None else _sizes(op, given, type) for given in sizes)
    shared_size = op.scope.use(shared, builtin.i32) if shared else None
    launch = gpu.Launch(grid, block, passed, shared_size, cluster, op.values(awaited or ()))
    return launch.groups(op.name)


def gpu_launch(
    op: Draft,
    order: Parts,
    clusters: Parts | None,
    blocks: Parts,
    threads: Parts,
    shared: Token | None,
    names: Parts,
    attributions: Parts,
    body: Parts,
    attributes: Entries,
) -> None:
    levels = [clusters, blocks, threads]
    if any(len(ids) != 3 for ids, _ in filter(None, levels)):
        raise op.error("needs an id for each of x, y and z")
    sizes = [level and [value for _, value in level[1]] for level in levels]
    op.set_segments(*_launch(op, order, sizes, INDEX, shared))
    for key, symbol in zip(names[::2], names[1::2]):
        op.annotate({key.value: symbol})
    if any(entry[2] for written in attributions for entry in written or ()):
        raise op.error("takes no attributes on its attributions")
    declared = [*blocks[0], *threads[0], *(name for name, _ in blocks[1] + threads[1])]
    if clusters:
        declared += [*clusters[0], *(name for name, _ in clusters[1])]
    op.add_region(body, _arguments(op, [(name, INDEX) for name in declared], attributions))
    op.annotate(attributes)


def gpu_launch_func(
    op: Draft,
    order: Parts,
    stream: Parts | None,
    kernel: Attribute,
    clusters: Parts | None,
    blocks: Parts,
    threads: Parts,
    type: Attribute | None,
    shared: Token | None,
    arguments: Parts | None,
    attributes: Entries,
) -> None:
    passed = [op.scope.use(*argument[:2]) for argument in arguments or ()]
    *groups, _ = _launch(op, order, [clusters, blocks, threads], type or INDEX, shared, passed)
    op.set_segments(*groups, [op.scope.use(*stream[:2])] if stream else [])
    op.properties["kernel"] = kernel
    op.annotate(attributes)


def _reduction(
    op: Draft, head: Parts, attributes: Entries, signature: builtin.FunctionType
) -> None:
    kind, value, uniform = head
    if kind:
        op.properties["op"] = read_property(KINDS["gpu_reduction"], kind)
    if uniform:
        op.properties["uniform"] = builtin.UnitAttr()
    op.operands = op.values([value], signature.inputs.data)
    op.results += signature.outputs.data
    op.annotate(attributes)


def gpu_all_reduce(
    op: Draft, head: Parts, body: Parts, attributes: Entries, signature: builtin.FunctionType
) -> None:
    _reduction(op, head, attributes, signature)
    op.add_generic_region(body)


def gpu_subgroup_reduce(
    op: Draft, head: Parts, cluster: Parts, attributes: Entries, signature: builtin.FunctionType
) -> None:
    for key, number in zip(("cluster_size", "cluster_stride"), filter(None, cluster)):
        op.properties[key] = read_property(KINDS["i32"], number)
    _reduction(op, head, attributes, signature)
    op.properties.setdefault("cluster_stride", builtin.IntegerAttr(1, builtin.i32))


SHAPES = (
    gpu_module,
    gpu_function,
    gpu_launch,
    gpu_launch_func,
    gpu_all_reduce,
    gpu_subgroup_reduce,
)
