# pyright: reportMissingImports=false
"""The back end of `torch.compile(model, backend="plait")`, for inference.

AOT autograd gives a functional graph of ATen ops, with the weights among its inputs, and itself
applies the updates to inputs and buffers. `splitting` leaves views and sizes to PyTorch, and
`calls` runs the rest as one kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import GraphModule

from plait.integrations.torch.calls import CompiledGraph
from plait.integrations.torch.decompositions import decompositions
from plait.integrations.torch.options import Options
from plait.integrations.torch.splitting import split
from plait.support.diagnostics import note
from plait.support.errors import PlaitError


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The graph as a function, which compiles its kernel when it is first called."""
    compiler = aot_autograd(
        fw_compiler=partial(_forward, Options.of(options or {}, mode)),
        bw_compiler=lambda graph, example_inputs: make_boxed_func(_refuse_gradients),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )
    # A model is often called with gradients enabled, and none is ever asked for. With no budget,
    # the forward graph then returns nothing for the backward one but its own inputs.
    with config.patch(activation_memory_budget=0):
        return compiler(graph, example_inputs)


def _forward(options: Options, graph: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
    inputs = graph.graph.find_nodes(op="placeholder")
    found: Any = TracingContext.get().fw_metadata
    unchanged = set(found.static_input_indices) - set(found.mutated_inp_runtime_indices)
    weights = {inputs[position].name for position in unchanged if options.freeze}
    return make_boxed_func(split(graph, lambda inner: CompiledGraph(inner, options, weights)))


def _refuse_gradients(*_: Any) -> NoReturn:
    advice = "train the model uncompiled, or call it under torch.no_grad() if it is not trained"
    raise PlaitError(
        "plait compiles for inference, and computes no gradients", notes=[note(advice)]
    )
