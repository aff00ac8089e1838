"""Converts linalg's structured ops.

The outputs that share an indexing map become one stage, which reduces over the loops that the
map leaves out. An op that cannot be divided so becomes loops, in its own iteration order.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from plait.dialects import linalg
from plait.dialects.base import clone
from plait.dialects.shapes import element_of, is_memref, is_ranked, is_tensor, shape_of
from plait.dialects.structure import body_of, integer, terminator
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.aliasing import outputs_may_alias
from plait.transforms.to_te.indices import ZERO, Index, known
from plait.transforms.to_te.naming import name_store
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names, tensor_like
from plait.transforms.to_te.unused import asserts, is_scalar_body


@dataclass(frozen=True)
class _Slice:
    """The part of the body that computes some of the outputs."""

    outputs: list[int]
    """As positions among all the operands."""
    ops: list[Operation]
    arguments: list[int]
    """The operands whose elements it uses."""


class _Structured:
    def __init__(self, op: Operation, build: StageBuilder) -> None:
        self.op, self.build, self.body = op, build, body_of(op)
        self.operands, self.maps = tuple(op.operands), linalg.indexing_maps(op)
        self.outputs = range(len(linalg.inputs(op)), len(self.operands))
        self.yielded = dict(zip(self.outputs, terminator(self.body).operands))
        self.ops = list(self.body.ops)[:-1]
        self.extents = self._extents()

    def _extents(self) -> list[Index]:
        indexed: list[list[tuple[SSAValue, int]]] = [[] for _ in range(self.maps[0].num_dims)]
        for operand, access in zip(self.operands, self.maps):
            for dimension, index in enumerate(access.results):
                if isinstance(index, AffineDimExpr):
                    indexed[index.position].append((operand, dimension))
        return [self.build.common_size(dimensions) for dimensions in indexed]

    def _reduced(self, output: int) -> list[int]:
        return sorted(self.maps[output].unused_dims())

    def _is_covered(self, output: int) -> bool:
        """Whether the output's dimensions are the op's loops, apart from sizes of 1."""
        indices = zip(self.maps[output].results, shape_of(self.operands[output]))
        loops = [index for index, size in indices if (index, size) != (ZERO, 1)]
        distinct = len(set(loops)) == len(loops)
        return distinct and all(isinstance(index, AffineDimExpr) for index in loops)

    def _slice(self, outputs: Iterable[int], with_asserts: bool) -> _Slice:
        """What these outputs need. It grows by each output whose running value they use."""
        members = sorted(outputs)
        needed, ops = {self.yielded[output] for output in members}, []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.results) or (with_asserts and asserts(op)):
                ops.append(op)
                needed.update(operand for inner in op.walk() for operand in inner.operands)
        arguments = [argument.index for argument in self.body.args if argument in needed]
        running = {
            output
            for output in self.outputs
            if output in arguments and (self._reduced(output) or not self._is_covered(output))
        }
        if running.issubset(members):
            return _Slice(members, ops[::-1], arguments)
        return self._slice(running.union(members), with_asserts)

    def separate(self) -> list[_Slice] | None:
        """A slice for each stage, if stages can compute the outputs that are used."""
        distinct = self.build.entry if self.build.arguments_are_distinct else None
        if not is_scalar_body(self.op) or outputs_may_alias(self.op, distinct):
            return None
        used = [output for output, result in zip(self.outputs, self.op.results) if result.first_use]
        live = self._slice(used or self.outputs, with_asserts=True).outputs
        if not all(map(self._is_covered, live)):
            return None
        groups: dict[object, list[int]] = {}
        for output in live:
            key = self.maps[output], shape_of(self.operands[output])
            groups.setdefault(key, []).append(output)
        slices = [self._slice(group, with_asserts=live[0] in group) for group in groups.values()]
        return slices if [part.outputs for part in slices] == list(groups.values()) else None

    def _position(self, operand: int, loops: Sequence[Index]) -> list[Index]:
        return [index.replace_dims_and_symbols(loops, ()) for index in self.maps[operand].results]

    def _copy_body(
        self, part: _Slice, loops: Sequence[Index], elements: dict[int, SSAValue]
    ) -> Values:
        values: dict[SSAValue, SSAValue] = {self.body.args[k]: v for k, v in elements.items()}
        for op in part.ops:
            if op.name == "linalg.index":
                values[op.results[0]] = self.build.materialize(loops[integer(op, "dim")])
            else:
                self.build.insert(clone(op, values))
        return [values.get(value, value) for value in map(self.yielded.__getitem__, part.outputs)]

    def _read(self, operand: int, loops: Sequence[Index]) -> SSAValue:
        value = self.operands[operand]
        return self.build.read(value, self._position(operand, loops)) if is_ranked(value) else value

    def _stage(self, part: _Slice, name: str) -> Values:
        build, first = self.build, part.outputs[0]
        written, reduced = self.maps[first].results, self._reduced(first)
        loop_of = [
            index.position if isinstance(index, AffineDimExpr) else None for index in written
        ]
        extents = [self.extents[loop] for loop in reduced]

        def point(indices: dict[int | None, Index], running: Values) -> Values:
            loops = [indices[loop] for loop in range(len(self.extents))]
            elements = dict(zip(part.outputs, running))
            for operand in part.arguments:
                if operand not in elements:
                    elements[operand] = self._read(operand, loops)
            return self._copy_body(part, loops, elements)

        def initial(output: int, position: list[Index]) -> SSAValue:
            overwritten = output not in part.arguments and all(map(known, extents))
            if overwritten:
                return build.constant(0, element_of(self.operands[output]))
            return build.read(self.operands[output], position)

        def element(position: list[Index]) -> Values:
            outer = dict(zip(loop_of, position))
            if not reduced:
                return point(outer, ())
            return build.reduce(
                axis_names(reduced),
                extents,
                [initial(output, position) for output in part.outputs],
                lambda inner, running: point(outer | dict(zip(reduced, inner)), running),
            )

        axes = [f"u{k}" if loop is None else f"d{loop}" for k, loop in enumerate(loop_of)]
        sizes = [build.index(1) if loop is None else self.extents[loop] for loop in loop_of]
        types = [tensor_like(self.operands[output]) for output in part.outputs]
        return build.compute(name, axes, types, sizes, element)

    def as_stages(self, slices: Sequence[_Slice]) -> Replacement:
        build, results = self.build, dict(zip(self.outputs, self.op.results))
        computed: dict[int, SSAValue] = {}
        for part in slices:
            first = part.outputs[0]
            if part is slices[0] and self.maps[first] == self.maps[self.outputs[0]]:
                name = build.name
            else:
                name = build.names.claim(results[first].name_hint or build.name)
            computed.update(zip(part.outputs, self._stage(part, name)))
        return [computed.get(output) for output in self.outputs]

    def as_stores(self, slices: Sequence[_Slice]) -> Replacement:
        build, computed = self.build, {}
        names = {k: name_store(self.op, self.operands[k], build.names) for k in self.outputs}
        # One stage may read what another's output held before, so the stores come last.
        for part in slices:
            name = build.names.claim(f"{names[part.outputs[0]]}_value")
            computed.update(zip(part.outputs, self._stage(part, name)))
        for output in self.outputs:
            build.store(names[output], computed[output], self.operands[output])
        return []

    def as_loops(self) -> Replacement:
        build = self.build
        used = [argument.index for argument in self.body.args if argument.first_use]
        whole = _Slice(list(self.outputs), self.ops, used)

        def step(loops: list[Index], carried: Values) -> Values:
            current = dict(enumerate(self.operands)) | dict(zip(self.outputs, carried))

            def access(operand: int) -> tuple[list[SSAValue], dict[str, builtin.AffineMapAttr]]:
                operands = [current[operand], *map(build.materialize, loops)]
                return operands, {"map": builtin.AffineMapAttr(self.maps[operand])}

            def read(operand: int) -> SSAValue:
                value = current[operand]
                if is_tensor(value):
                    return build.read(value, self._position(operand, loops))
                if not is_memref(value):
                    return value
                operands, properties = access(operand)
                return build.op("affine.load", operands, [element_of(value)], properties).results[0]

            results = []
            elements = self._copy_body(whole, loops, {operand: read(operand) for operand in used})
            for output, element in zip(self.outputs, elements):
                if carried:
                    position = self._position(output, loops)
                    results.append(build.insert_element(element, current[output], position))
                else:
                    operands, properties = access(output)
                    build.op("affine.store", [element, *operands], (), properties)
            return results

        carried = linalg.outputs(self.op) if self.op.results else ()
        return build.loops(self.extents, carried, step)


def convert(op: Operation, build: StageBuilder) -> Replacement:
    structured = _Structured(op, build)
    if not (slices := structured.separate()):
        return structured.as_loops()
    return structured.as_stages(slices) if op.results else structured.as_stores(slices)
