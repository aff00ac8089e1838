# pyright: reportMissingImports=false
"""Runs an FX graph as a kernel, which it compiles when it first sees the real tensors."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.fx.traceback import preserve_node_meta

from plait.api.kernel import compile
from plait.integrations.torch.edges import adapt
from plait.integrations.torch.importing import import_graph, refuse
from plait.integrations.torch.options import Options
from plait.integrations.torch.tensors import layout_of, order_of, storage_of, to_array, to_tensor
from plait.support.errors import CallError, ParseError, PlaitError, TargetError, VerifyError

_log = logging.getLogger("plait.torch")


class CompiledGraph:
    """One kernel for all sizes if the graph allows it, and else one for each size that comes."""

    def __init__(self, graph: GraphModule, options: Options, weights: Collection[str]) -> None:
        """`weights` names the inputs that become constants."""
        self._graph, self._options = graph, options
        inputs = graph.graph.find_nodes(op="placeholder")
        self._weights = [position for position, node in enumerate(inputs) if node.name in weights]
        self._dynamic = any(free_symbols(node.meta["val"]) for node in inputs)
        self._specializes = False
        self._calls: dict[Hashable, _Call] = {}
        self._compiling = threading.Lock()

    def __call__(self, *arguments: Any) -> Sequence[Tensor]:
        with self._compiling:
            call = self._find(arguments, self._specializes)
        try:
            return call(arguments)
        except CallError as error:
            if not self._dynamic or call is not self._calls.get(None):
                raise
            return self._retried(arguments, error)

    def _retried(self, arguments: Sequence[Any], error: CallError) -> Sequence[Tensor]:
        """torch-mlir misreads some reshapes of dynamic sizes, which then fail a run-time check.
        If the fault is the caller's, it shows for fixed sizes too."""
        with self._compiling:
            call = self._find(arguments, specializes=True)
        results = call(arguments)
        self._specialize(error)
        return results

    def _specialize(self, error: PlaitError) -> None:
        _log.warning("plait compiles this graph for each size: %s", error.diagnostic.message)
        self._specializes = True

    def _find(self, arguments: Sequence[Any], specializes: bool) -> _Call:
        key = tuple(map(_sizes, arguments)) if specializes else None
        if key in self._calls and not self._calls[key].is_stale(arguments):
            return self._calls[key]
        graph, weights = self._graph, self._weights
        if specializes:
            graph = _specialized(graph, arguments)
        try:
            self._calls[key] = _Call(graph, arguments, self._options, weights)
        except (ParseError, VerifyError) as error:
            if specializes or not self._dynamic:
                refuse(graph, error)
            self._specialize(error)
            return self._find(arguments, specializes=True)
        return self._calls[key]


def _sizes(argument: Any) -> Hashable:
    return (argument.shape, argument.stride()) if isinstance(argument, Tensor) else argument


def _specialized(graph: GraphModule, arguments: Sequence[Any]) -> GraphModule:
    """The graph for these sizes and numbers alone. It takes the numbers, and ignores them."""

    def run(*traced: Any) -> Any:
        pairs = zip(traced, arguments)
        return Interpreter(graph).run(*(t if isinstance(a, Tensor) else a for t, a in pairs))

    examples = [a.detach() if isinstance(a, Tensor) else torch.tensor(a) for a in arguments]
    with preserve_node_meta():
        return make_fx(run, tracing_mode="fake", _allow_non_fake_inputs=True)(*examples)


class _Call:
    """A kernel, and how each tensor crosses."""

    def __init__(
        self,
        graph: GraphModule,
        arguments: Sequence[Any],
        options: Options,
        weights: Collection[int],
    ) -> None:
        inputs = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
        returned: Any = graph.graph.output_node().args[0]
        outputs = [node.meta["val"] for node in returned]
        self._frozen = {n: (arguments[n], _version(arguments[n])) for n in weights}
        self._passed = {
            n: layout_of(each, not free_symbols(inputs[n])) if isinstance(each, Tensor) else None
            for n, each in enumerate(arguments)
            if n not in weights
        }
        self._results = [(output.dtype, order_of(output)) for output in outputs]
        target = options.target or _device_of([*inputs, *outputs])
        threads = torch.get_num_threads() if target.startswith("cpu") else None

        module = import_graph(graph)
        constants = {n: np.array(to_array(arguments[n].cpu()), order="C") for n in weights}
        edges = [(constants | self._passed)[n] for n in range(len(arguments))]
        adapt(next(iter(module.ops)), edges, [layout for _, layout in self._results])
        threads = threads if options.threads is None else options.threads
        self.kernel = compile(module, target=target, numerics=options.numerics, threads=threads)

    def is_stale(self, arguments: Sequence[Any]) -> bool:
        return any(_version(arguments[n]) != version for n, (_, version) in self._frozen.items())

    def __call__(self, arguments: Sequence[Any]) -> list[Tensor]:
        passed = ((arguments[n], layout) for n, layout in self._passed.items())
        arrays = [
            to_array(storage_of(each, layout)) if isinstance(each, Tensor) else each
            for each, layout in passed
        ]
        try:
            results = self.kernel(*arrays)
        except CallError as error:  # Its location is in text that the user has never seen.
            raise CallError(error.diagnostic.message) from None
        results = results if isinstance(results, tuple) else (results,)
        return [to_tensor(array, *how) for array, how in zip(results, self._results)]


def _version(weight: Tensor) -> tuple[int, int]:
    """The weight is kept alive, so no other can take its address. One that was made in inference
    mode counts no updates."""
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


def _device_of(values: Sequence[Any]) -> str:
    devices = {value.device.type for value in values if isinstance(value, Tensor)} - {"cpu"}
    if others := devices - {"cuda"}:
        raise TargetError(f"plait has no target for tensors on the device '{min(others)}'")
    return "cuda" if devices else "cpu"
