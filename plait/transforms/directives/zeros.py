"""skip_zeros: restates a window over an input with zeros between its cells, which is how a
transposed convolution is exported, as one dense window for each phase of the result.

out[y] = sum over k of z[y + k] * w[k]      where z is 0 at odd indices, gives
out_dense[j] = z[2 * j]
out_weights[p, k] = w[2 * k + p]
out_products[k] = 0 * w[k]
out_zeros[p] = sum over the k for which p + k is odd of out_products[k]
out_phases[p, y] = out_zeros[p] + sum over k of out_dense[y + k + p] * out_weights[p, k]
out[y] = out_phases[y % 2, y // 2]

The terms of `out_zeros` are kept, since an infinite weight makes them NaN. So this only regroups.
Where the stride does not divide the window, phases with fewer terms get a stage of their own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from plait.nest.affine import Affine
from plait.nest.expr import Expr, holds, index, load, node, postorder, substituted
from plait.nest.folding import all_of, apply, rewrite
from plait.nest.reductions import factors, identity, sums_float_products
from plait.nest.tree import Buffer, Node, Program, Stage
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_stage, fresh_name, replaced, with_buffers
from plait.transforms.directives.making import Group, Maker, view_of
from plait.transforms.directives.plain import extents_of, require_plain

_WIDEST_STEP = 32

_PARTS = "weights", "dense", "products", "zeros", "phases"
"""The new stages, which come just before the old one."""


class Gaps(NamedTuple):
    """A dimension of the input, indexed by `axis + term + shift`, that is zero except at
    `first + step * j`."""

    dimension: int
    axis: str
    term: str
    shift: int
    first: int
    step: int

    @property
    def phase(self) -> str:
        """A result's phase is its first term that is not zero."""
        return f"{self.axis}/phase"

    def opposite(self, value: Affine) -> Affine:
        """The phase of a result, or the first result of a phase."""
        return (self.first - self.shift - value) % self.step

    @property
    def dense_index(self) -> Affine:
        lead = (self.opposite(Affine.of(self.phase)) + self.shift - self.first).ceildiv(self.step)
        return Affine.of(self.axis) + Affine.of(self.term) + lead

    def kinds(self, window: int) -> list[Kind]:
        terms, longer = divmod(window, self.step)
        kinds = Kind(self, 0, longer, terms + 1), Kind(self, longer, self.step - longer, terms)
        return [kind for kind in kinds if kind.phases]


class Kind(NamedTuple):
    """Some phases of a dimension, from `start` on, that have the same number of terms."""

    gaps: Gaps
    start: int
    phases: int
    terms: int


class Sparse(NamedTuple):
    source: str
    """The stage with the zeros."""
    factor: Expr
    weight: Expr
    zero: Expr
    gaps: tuple[Gaps, ...]


def sparse_factor(program: Program, stage: Stage) -> Sparse | None:
    if not (stage.pure and sums_float_products(stage) and (sides := factors(stage))):
        return None
    for factor, weight in (sides, sides[::-1]):
        if factor.op != "load" or factor.attribute in weight.reads:
            continue
        writers = [s for s in program.stages if factor.attribute in s.writes]
        if len(writers) != 1 or not writers[0].pure or writers[0].reduction or writers[0].context:
            continue
        found = list(_gaps(stage, factor, weight, writers[0]))
        if len(zeros := {zero for _, zero in found}) == 1:
            gaps = tuple(each for each, _ in found)
            return Sparse(writers[0].name, factor, weight, zeros.pop(), gaps)
    return None


def _gaps(stage: Stage, factor: Expr, weight: Expr, writer: Stage) -> Iterator[tuple[Gaps, Expr]]:
    """Each with the zero that fills them."""
    [value] = (store.value for store in writer.stores if store.buffer == factor.attribute)
    tests = (expr.attribute for expr in postorder([value]) if expr.op == "holds")
    steps = {atom.divisor for test in tests for atom, _ in test.quotients()}
    for dimension, (position, own) in enumerate(zip(factor.args, writer.spatial)):
        others = factor.args[:dimension] + factor.args[dimension + 1 :]
        axes = [a for a in stage.spatial if a in position.variables - weight.variables]
        terms = [a for a in stage.reduction if a in position.variables]
        if not (position.affine and len(axes) == len(terms) == 1):
            continue
        shift = (position.affine - Affine.of(axes[0]) - Affine.of(terms[0])).value
        if shift is None or any(other.variables & position.variables for other in others):
            continue
        for step in sorted((n for n in steps if n <= _WIDEST_STEP), reverse=True):
            cells = [
                rewrite([value], values={own: Affine.of(own) * step + n})[0] for n in range(step)
            ]
            filled = [n for n, cell in enumerate(cells) if cell.number != 0]
            if len(filled) == 1 and len(zeros := set(cells) - {cells[filled[0]]}) == 1:
                yield Gaps(dimension, axes[0], terms[0], shift, filled[0], step), zeros.pop()
                break


def skip_zeros(program: Program, name: str) -> tuple[Program, tuple[str, str]]:
    placed = find_stage(program, name)
    stage, sizes = require_plain(placed), extents_of(placed.stage)
    if (sparse := sparse_factor(program, stage)) is None:
        raise ScheduleError(f"{name} is no window over a stage with zeros between its cells")
    # With no results, nothing is known of the weights, which the new stages would read.
    if any((size.value or 0) < 1 for size in sizes.values()):
        raise ScheduleError(f"the loops of {name} must have constant extents, and not be empty")
    if any(sizes[axis].constant < g.step for g in sparse.gaps for axis in (g.axis, g.term)):
        raise ScheduleError("the window and the result must each be as long as the stride")
    program.require_relaxed(f"it changes the order of the float terms of {name}")

    made = _Phases(program, stage, sparse, sizes)
    operands = made.weights(), made.dense(), made.zeros()
    kinds = product(*(gaps.kinds(sizes[gaps.term].constant) for gaps in sparse.gaps))
    phases = {each: made.phases(each, *operands) for each in kinds}
    view = view_of(placed, _interleaved(phases))
    program = replaced(program, placed.root, {placed.root: [*made.nodes, view]})
    program = with_buffers(program, made.buffers)
    program = replace(program, reordered=(*program.reordered, name))
    return program, (next(iter(phases.values())).attribute, operands[0].attribute)


def _interleaved(phases: Mapping[tuple[Kind, ...], Expr]) -> Expr:
    """A result, from the stage that has its phase. Every stage's index is in range."""
    result = None
    for kinds, loaded in phases.items():
        values, tests = {}, []
        for gaps, start, count, _ in kinds:
            phase = gaps.opposite(Affine.of(gaps.axis))
            values[gaps.axis] = Affine.of(gaps.axis) // gaps.step
            values[gaps.phase] = phase if count == gaps.step else (phase - start) % count
            tests += [holds(phase - start)] if start else []
        [own] = rewrite([loaded], values=values)
        result = apply("arith.select", (all_of(tests), own, result), own.type) if result else own
    assert result
    return result


def _within(value: Expr, limits: Iterable[tuple[Affine, Affine]], otherwise: Expr) -> Expr:
    """The value where each index is below its limit. Elsewhere it is not loaded."""
    inside = all_of(holds(limit - 1 - at) for at, limit in limits)
    return apply("if", (inside, value, otherwise), value.type)


class _Phases:
    """Makes the new stages. Each is written in terms of the old one's axes, and their phases."""

    def __init__(
        self, program: Program, stage: Stage, sparse: Sparse, sizes: Mapping[str, Affine]
    ) -> None:
        self._program, self._stage, self._sparse = program, stage, sparse
        self._phases, self._window = [g.phase for g in sparse.gaps], [g.term for g in sparse.gaps]
        self._channels = [axis for axis in stage.spatial if axis in sparse.weight.variables]
        self._sizes = {**sizes, **{gaps.phase: Affine(gaps.step) for gaps in sparse.gaps}}
        self._in_steps, self._values = dict(self._sizes), dict[str, Affine]()
        """The sizes when axes count whole steps, and the old axes in terms of those."""
        for gaps in sparse.gaps:
            phase = Affine.of(gaps.phase)
            for axis, rest in (gaps.axis, gaps.opposite(phase)), (gaps.term, phase):
                self._values[axis] = Affine.of(axis) * gaps.step + rest
                self._in_steps[axis] = sizes[axis].ceildiv(gaps.step)
        self.nodes: list[Node] = []
        self.buffers: list[Buffer] = []

    def _made(
        self,
        part: str,
        sizes: Mapping[str, Affine],
        spatial: Sequence[str],
        value: Expr,
        terms: Sequence[str] = (),
        init: Expr | None = None,
    ) -> Expr:
        """A load of the new stage. In `value`, the old stage's running value stands for its own."""
        groups = [Group(f"d{n}", {a: sizes[a]}) for n, a in enumerate([*spatial, *terms])]
        known = with_buffers(self._program, self.buffers)
        name, rank = fresh_name(known, f"{self._stage.name}_{part}"), len(spatial)
        maker = Maker(self._stage, name, groups[:rank], groups[rank:], value.type)
        own = rewrite([value], loads={self._running.attribute: lambda _: maker.running})[0]
        serial = self._stage.serial - len(_PARTS) + _PARTS.index(part)
        self.nodes += maker.nodes(maker.moved(own), serial, init and (maker.moved(init),))
        self.buffers.append(maker.buffer)
        return load(name, map(index, spatial), value.type)

    @property
    def _running(self) -> Expr:
        [store] = self._stage.stores
        return load(store.buffer, store.indices, store.value.type)

    def _in_whole_steps(self, value: Expr) -> Expr:
        """An expression of the old axes, whose last step may reach past their ends."""
        uneven = (a for a in self._values if self._sizes[a].constant % self._step(a))
        limits = [(Affine.of(a), self._sizes[a]) for a in uneven if a in value.variables]
        return rewrite([_within(value, limits, self._sparse.zero)], values=self._values)[0]

    def _step(self, axis: str) -> int:
        return self._values[axis].coefficient(axis)

    def _sum(self, part: str, spatial: Sequence[str], terms: Sequence[str], term: Expr) -> Expr:
        if not terms:
            return self._made(part, self._sizes, spatial, term)
        update = node("arith.addf", (self._running, term), term.type)
        return self._made(part, self._sizes, spatial, update, terms, identity("addf", term.type))

    def dense(self) -> Expr:
        factor = self._sparse.factor
        shape = self._program.buffers[factor.attribute].shape
        sizes = {f"{factor.attribute}/{dimension}": size for dimension, size in enumerate(shape)}
        axes, limits = list(sizes), []
        cell = [Affine.of(axis) for axis in axes]
        for gaps in self._sparse.gaps:
            at, spare = gaps.dimension, -self._sizes[gaps.axis].constant % gaps.step
            sizes[axes[at]] = (shape[at] + spare - gaps.first).ceildiv(gaps.step)
            cell[at] = cell[at] * gaps.step + gaps.first
            limits += [(cell[at], shape[at])] if spare else []
        loaded = load(factor.attribute, map(index, cell), factor.type)
        made = self._made("dense", sizes, axes, _within(loaded, limits, self._sparse.zero))
        moved = {gaps.dimension: index(gaps.dense_index) for gaps in self._sparse.gaps}
        indices = (moved.get(dimension, old) for dimension, old in enumerate(factor.args))
        return load(made.attribute, indices, made.type)

    def weights(self) -> Expr:
        axes = [*self._phases, *self._stage.reduction, *self._channels]
        return self._made(
            "weights", self._in_steps, axes, self._in_whole_steps(self._sparse.weight)
        )

    def zeros(self) -> Expr:
        sparse, element = self._sparse, self._sparse.zero.type
        others = [axis for axis in self._stage.reduction if axis not in self._window]
        zero = node("arith.mulf", (sparse.zero, sparse.weight), element)
        products = self._sum("products", [*self._channels, *self._window], others, zero)
        apart = ((Affine.of(g.term) - Affine.of(g.phase)) % g.step for g in sparse.gaps)
        choice = all_of(holds(-each) for each in apart), identity("addf", element), products
        term = apply("arith.select", choice, element)
        return self._sum("zeros", [*self._phases, *self._channels], self._window, term)

    def phases(self, kinds: Sequence[Kind], weights: Expr, dense: Expr, zeros: Expr) -> Expr:
        stage, sparse, spatial = self._stage, self._sparse, list(self._stage.spatial)
        at = min(spatial.index(gaps.axis) for gaps in sparse.gaps)
        spatial[at:at] = self._phases
        sizes, values = dict(self._in_steps), {}
        for gaps, start, count, terms in kinds:
            sizes[gaps.phase], sizes[gaps.term] = Affine(count), Affine(terms)
            values[gaps.phase] = Affine.of(gaps.phase) * (count > 1) + start
        [first] = map(self._in_whole_steps, stage.init or ())
        update = substituted(stage.stores[0].value, {sparse.factor: dense, sparse.weight: weights})
        init = node("arith.addf", (first, zeros), zeros.type)
        update, init = rewrite([update, init], values=values)
        return self._made("phases", sizes, spatial, update, stage.reduction, init)
