"""Finds the buffers that a memref may be a view of, through branches, loops and launches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.shapes import is_any_memref
from plait.dialects.structure import body_of, terminator
from plait.lowering.gpu.kernels import launched_kernels

Flow = tuple[Iterable[SSAValue], Iterable[SSAValue]]
"""Values, and those that each of them is passed on as."""


def _flows(op: Operation) -> Iterator[Flow]:
    ends = [
        terminator(block).operands for region in op.regions for block in region.blocks if block.ops
    ]
    if op.name == "scf.for":
        for given in (op.operands[3:], ends[0]):
            yield given, body_of(op).args[1:]
            yield given, op.results
    elif op.name == "scf.while":
        yield from ((given, body_of(op).args) for given in (op.operands, ends[1]))
        yield from ((ends[0][1:], taken) for taken in (body_of(op, 1).args, op.results))
    elif op.name == "scf.if":
        yield from ((given, op.results) for given in ends)
    elif op.name == "arith.select":
        yield from (([given], op.results) for given in op.operands[1:])
    elif op.name.startswith("memref.") and op.name not in ("memref.alloc", "memref.alloca"):
        yield op.operands, op.results


class Origins:
    """A buffer is an allocation's result, a host function's argument, an attribution or a global.
    A global is told by the first value that gets it."""

    def __init__(self, module: Operation) -> None:
        self._sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._found: dict[SSAValue, frozenset[SSAValue]] = {}
        flows = [flow for op in module.walk() for flow in _flows(op)]
        for kernel in launched_kernels(module):
            flows += [(gpu.launch_of(op).operands, kernel.parameters) for op in kernel.launches]
        first: dict[object, Operation] = {}
        for op in module.walk():
            if (
                op.name == "memref.get_global"
                and first.setdefault(op.properties["name"], op) is not op
            ):
                flows.append((first[op.properties["name"]].results, op.results))
        for given, taken in flows:
            for source, value in zip(given, taken):
                if is_any_memref(value):
                    self._sources[value].append(source)

    def __call__(self, memref: SSAValue) -> frozenset[SSAValue]:
        if memref not in self._found:
            seen, pending = {memref}, [memref]
            while pending:
                new = set(self._sources.get(pending.pop(), ())) - seen
                seen |= new
                pending += new
            self._found[memref] = frozenset(seen - self._sources.keys())
        return self._found[memref]
