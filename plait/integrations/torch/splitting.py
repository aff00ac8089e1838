# pyright: reportMissingImports=false
"""Parts a graph into what a kernel computes, and what PyTorch does around the call.

A kernel gives fresh tensors. So outputs that are inputs, views that share storage with an input or
with each other, and numbers such as sizes stay outside, where they cost nothing.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


def split(
    whole: GraphModule, compile: Callable[[GraphModule], Callable[..., Sequence[Any]]]
) -> GraphModule:
    """The same function, in which a call of `compile(inner graph)` does the computing."""
    inputs, end = whole.graph.find_nodes(op="placeholder"), whole.graph.output_node()
    around, results = _parted(end.all_input_nodes)
    outer = Graph()
    values = {node: outer.node_copy(node) for node in inputs}
    if results:
        inner, taken = _inner(whole, results)
        kernel = compile(inner)

        def run_kernel(*arguments: Any) -> Sequence[Any]:
            return kernel(*arguments)

        call = outer.call_function(run_kernel, tuple(values[node] for node in taken))
        for position, node in enumerate(results):
            values[node] = outer.call_function(operator.getitem, (call, position))
    for node in whole.graph.nodes:
        if node in around and node not in values:
            values[node] = outer.node_copy(node, values.__getitem__)
    outer.output(map_arg(end.args[0], values.__getitem__))
    return GraphModule(whole, outer)


def _base(node: Node) -> Node:
    """The node that owns the storage."""
    source: Any = node.args[0] if node.target is operator.getitem else node
    return _base(source.args[0]) if getattr(source.target, "is_view", False) else node


def _parted(outputs: Sequence[Node]) -> tuple[set[Node], list[Node]]:
    """The nodes that PyTorch runs, and the kernel's results."""
    sharers = Counter(map(_base, outputs))
    around: set[Node] = set()
    results: dict[Node, None] = {}

    def visit(node: Node) -> None:
        base = _base(node)
        aliases = base is not node and (base.op == "placeholder" or sharers[base] > 1)
        if node.op == "placeholder" or aliases or isinstance(node.meta.get("val"), _NUMBERS):
            if node not in around:
                around.add(node)
                for operand in node.all_input_nodes:
                    visit(operand)
        else:
            results[node] = None

    for output in outputs:
        visit(output)
    return around, list(results)


def _inner(whole: GraphModule, results: Sequence[Node]) -> tuple[GraphModule, list[Node]]:
    """The graph that computes the results, and the inputs that it takes."""
    graph, values = Graph(), dict[Node, Node]()
    graph.graph_copy(whole.graph, values)
    graph.output(tuple(values[node] for node in results))
    inputs = whole.graph.find_nodes(op="placeholder")
    _measure_sizes(graph, [values[node] for node in inputs])
    inner = GraphModule(whole, graph)
    graph.eliminate_dead_code()
    for node in inputs:
        if not values[node].users:
            graph.erase_node(values.pop(node))
    inner.recompile()
    return inner, [node for node in inputs if node in values]


def _measure_sizes(graph: Graph, inputs: Iterable[Node]) -> None:
    """Take each size from a tensor that has it, or the compiler could not tell the two equal."""
    inputs = list(inputs)
    sources = {
        size.node.expr: (node, dimension)
        for node in reversed(inputs)
        for dimension, size in enumerate(getattr(node.meta["val"], "shape", ()))
        if isinstance(size, torch.SymInt)
    }
    for node in inputs:
        value = node.meta["val"]
        if isinstance(value, torch.SymInt) and value.node.expr in sources:
            with graph.inserting_after(inputs[-1]):
                size = graph.call_function(torch.ops.aten.sym_size.int, sources[value.node.expr])
            size.meta["val"] = value
            node.replace_all_uses_with(size)
