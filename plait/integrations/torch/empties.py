# pyright: reportMissingImports=false
"""Takes the work on empty tensors out of a graph, since torch-mlir divides by their sizes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg


def fold_empties(module: GraphModule) -> None:
    """A result that is empty, or made from empty tensors alone, has one value throughout."""
    graph, known = module.graph, dict[Node, Any]()
    for node in list(graph.nodes):
        example, operands = node.meta.get("val"), node.all_input_nodes
        if _is_static(example) and not example.numel():
            known[node] = torch.empty(example.shape, dtype=example.dtype)
        elif _is_determined(node) and operands and all(each in known for each in operands):
            arguments, keywords = map_arg((node.args, node.kwargs), known.__getitem__)
            known[node] = node.target(*arguments, **keywords)
    for node, value in known.items():
        if node.op == "call_function" and isinstance(value, Tensor):
            first = value.flatten()[:1]
            if torch.isclose(value, first.sum().to(value.dtype), 0, 0, equal_nan=True).all():
                node.target, node.kwargs = torch.ops.aten.full.default, {"dtype": value.dtype}
                node.args = list(value.shape), first.item() if value.numel() else 0
    graph.eliminate_dead_code()


def _is_static(example: Any) -> bool:
    return isinstance(example, Tensor) and all(isinstance(size, int) for size in example.shape)


def _is_determined(node: Node) -> bool:
    """Whether its operands settle its value."""
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return node.op == "call_function" and not is_random
