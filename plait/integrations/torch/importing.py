# pyright: reportMissingImports=false, reportAttributeAccessIssue=false
"""Takes an FX graph through torch-mlir to a module, or finds the op that stands in the way."""

from __future__ import annotations

import operator
import re
from typing import Any, NoReturn

import torch
from torch.fx import Graph, GraphModule, Node
from torch_mlir import ir
from torch_mlir.dialects.torch import register_dialect
from torch_mlir.extras.fx_importer import FxImporter
from torch_mlir.passmanager import PassManager
from xdsl.dialects.builtin import ModuleOp

from plait.api.sources import read, scheduling_of
from plait.integrations.torch.empties import fold_empties
from plait.support.diagnostics import Location, note
from plait.support.errors import PlaitError, VerifyError

_PIPELINE = """builtin.module(
    torchdynamo-export-to-torch-backend-pipeline,
    torch-backend-to-linalg-on-tensors-backend-pipeline
)"""
_SAFE_ON_BYTES = "_to_copy _unsafe_view clone copy sym_size".split()
_FRAME = re.compile(r'File "([^"]+)", line (\d+),.*\n?( *)(.*)')


def import_graph(graph: GraphModule) -> ModuleOp:
    """The graph as `@main`. `fx.stateless_fx_import` would leave a file behind when it fails."""
    if objection := next(filter(None, map(_objection, graph.graph.nodes)), None):
        raise VerifyError(objection)
    # A copy, since the importer too rewrites the graph that it is given.
    fold_empties(graph := GraphModule(graph, _copy(graph.graph)))
    context: Any = ir.Context()
    register_dialect(context)
    try:
        importer = FxImporter(context=context)
        importer.import_stateless_graph(graph.graph)
        PassManager.parse(_PIPELINE, context).run(importer.module.operation)
    except Exception as error:  # Any kind, down to a KeyError for a dtype that it does not know.
        found = getattr(error, "error_diagnostics", None)
        reason = (found[0].message if found else str(error)).partition("\n")[0]
        raise VerifyError(f"torch-mlir cannot lower it: {reason[:200]}") from None
    return read(str(importer.module))


def _objection(node: Node) -> str | None:
    """To what torch-mlir would get wrong, or crash on."""
    if node.op != "call_function":
        return None
    operands: list[Any] = [operand.meta.get("val") for operand in node.all_input_nodes]
    types = {getattr(each, "dtype", torch.int) for each in (*operands, node.meta.get("val"))}
    name = str(node.target).removeprefix("aten.").partition(".")[0]
    takes_bytes = any(getattr(each, "dtype", None) is torch.uint8 for each in operands)
    if takes_bytes and name not in _SAFE_ON_BYTES and not getattr(node.target, "is_view", False):
        return "torch-mlir is not reliable on uint8: convert it with .int() first"
    if any(each.is_complex for each in types):
        return "plait has no complex numbers"
    if name == "index_put":
        return "torch-mlir cannot put a list of values under a mask: use torch.where"
    if name == "nonzero" and not operands[0].ndim:
        return "torch-mlir cannot take a scalar's nonzero positions"
    return None


def _copy(graph: Graph) -> Graph:
    copy = Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def refuse(graph: GraphModule, error: PlaitError) -> NoReturn:
    """Raise the error for a graph that failed, naming the first op that also fails alone."""
    tried: set[str] = set()
    for node in graph.graph.nodes:
        if node.op != "call_function" or node.target is operator.getitem:
            continue
        alone = GraphModule(graph, _alone(node))
        if (key := f"{node.target}{_operand_types(node)}") in tried:
            continue
        tried.add(key)
        try:
            scheduling_of(import_graph(alone), "main", None)
        except PlaitError as own:
            raise _naming(node, own) from None
    raise VerifyError(f"cannot compile the graph: {error.diagnostic.message}") from None


def _operand_types(node: Node) -> str:
    def described(argument: Any) -> str:
        if isinstance(argument, list | tuple):
            return f"[{', '.join(map(described, argument))}]"
        value = argument.meta.get("val", argument) if isinstance(argument, Node) else argument
        if not hasattr(value, "shape"):
            return str(value)
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"

    named = (f"{name}={described(value)}" for name, value in node.kwargs.items())
    return f"({', '.join([*map(described, node.args), *named])})"


def _alone(node: Node) -> Graph:
    graph, values = Graph(), dict[Node, Node]()
    for operand in sorted(node.all_input_nodes, key=lambda each: each.op == "get_attr"):
        if operand.op == "get_attr":
            values[operand] = graph.node_copy(operand)
        else:
            values[operand] = graph.placeholder(operand.name)
            values[operand].meta = operand.meta
    values[node] = graph.node_copy(node, values.__getitem__)
    parts = [user for user in node.users if user.target is operator.getitem]
    results = [graph.node_copy(part, values.__getitem__) for part in parts]
    graph.output(tuple(results or [values[node]] * (node.meta.get("val") is not None)))
    return graph


def _naming(node: Node, error: PlaitError) -> VerifyError:
    notes = [note(error.diagnostic.message)]
    if (written := node.meta.get("original_aten", node.target)) != node.target:
        notes.append(note(f"it is part of {written}"))
    notes.append(note("a function under torch.compiler.disable runs in PyTorch, between kernels"))
    location = None
    if frames := _FRAME.findall(node.stack_trace or ""):
        file, line, _, text = frames[-1]
        location = Location(file, int(line), 1, text)
    return VerifyError(f"cannot compile {node.target}{_operand_types(node)}", location, notes)
