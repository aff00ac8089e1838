"""online_softmax: takes a softmax and the product after it a tile of terms at a time.

for each tile of rows:
  max, sum, total = the maximum's initial value, 0, 0
  for each tile of keys:
    scores, logits;  top = the greatest logit so far;  weights = exp(logits - top)
    sum, total = each times exp(max - top), plus this tile's part;  max = top
  out = total / sum
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import inf

from plait.dialects.arith import APPROXIMATE
from plait.dialects.scalars import bit_width
from plait.nest.affine import Affine, between
from plait.nest.expr import Expr, constant, index, load, substituted
from plait.nest.folding import apply, rewrite
from plait.nest.reductions import factors
from plait.nest.tree import Alloc, Buffer, Loop, Node, Program, Range, Stage, Store, perfect_nest
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_stage, fresh_name, replaced, with_buffers
from plait.transforms.directives.plain import extents_of, require_plain
from plait.transforms.directives.softmax_form import Softmax, softmax_in

_LARGEST_TILE = 4096


def online_softmax(
    program: Program, name: str, rows: int, keys: int
) -> tuple[Program, tuple[str, str, list[str]]]:
    """Returns the loops over the tiles of rows and of keys, and the products inside them."""
    if not (1 <= rows <= _LARGEST_TILE and 1 <= keys <= _LARGEST_TILE):
        raise ScheduleError(f"a tile has from 1 to {_LARGEST_TILE:,} rows and keys")
    placed = find_stage(program, name)
    last = require_plain(placed)
    product, axes = _product_of(program, last)
    softmax = softmax_in(program, product)
    program.require_relaxed(
        f"it rescales the running sums of {product.name}, which changes their rounding"
    )
    builder = _Builder(program, last, product, softmax, rows, keys)
    nest = builder.build(axes)
    inputs = set(map(program.root, nest.reads - builder.buffers.keys()))
    if writer := next((s for s in program.stages if not s.pure and inputs & s.writes), None):
        raise ScheduleError(f"{writer.name} updates {min(inputs & writer.writes)} in place")
    program = with_buffers(
        replaced(program, placed.root, {placed.root: [nest]}), builder.buffers.values()
    )
    program = _without_unread(program, {product, *softmax.absorbed} - {last})
    sums = (
        s.name for s in softmax.absorbed if s.reduction and s.stores[0].value.op == "arith.addf"
    )
    program = replace(program, reordered=(*program.reordered, *sums, product.name))
    return program, (f"{name}.rows", f"{builder.products[-1]}.keys", builder.products)


def _product_of(program: Program, last: Stage) -> tuple[Stage, dict[str, Affine]]:
    """The stage itself, or the product that it finishes. And each of its axes, in the product's."""
    if last.reduction:
        return last, {axis: Affine.of(axis) for axis in last.spatial}
    sizes, errors = extents_of(last), list[ScheduleError]()
    for stage in (s for s in program.stages if s.reduction and s.writes <= last.reads):
        product = require_plain(find_stage(program, stage.name))
        uses = {access.indices for access in last.accesses if access.buffer in product.writes}
        own = extents_of(product)
        values = {axis: Affine(0) for axis in sizes if sizes[axis].value == 1}
        for axis, position in zip(product.spatial, next(iter(uses))):
            found = min(position.variables - values.keys(), default="") if position else ""
            if position == Affine.of(found) and sizes.get(found) == own[axis]:
                values[found] = Affine.of(axis)
            elif own[axis].value != 1:
                values = {}
                break
        if len(uses) == 1 and values.keys() == sizes.keys():
            try:
                softmax_in(program, product)
            except ScheduleError as error:
                errors.append(error)
            else:
                return product, values
    message = f"{last.name} is no product, and does not read each element of one just once"
    raise errors[0] if errors else ScheduleError(message)


def _without_unread(program: Program, stages: set[Stage]) -> Program:
    for stage in sorted(stages, key=lambda stage: -stage.serial):
        [buffer] = stage.writes
        readers = (s for s in program.stages if s is not stage and buffer in s.reads)
        if program.buffers[buffer].role == "temporary" and not any(readers):
            body = (n for n in program.body if n is not program.nests[stage.name])
            body = (n for n in body if not (isinstance(n, Alloc) and n.buffer == buffer))
            buffers = {name: each for name, each in program.buffers.items() if name != buffer}
            program = replace(program, body=tuple(body), buffers=buffers)
    return program


def _converted(value: Expr, type: str) -> Expr:
    if value.type == type:
        return value
    op = "arith.extf" if bit_width(type) > bit_width(value.type) else "arith.truncf"
    return apply(op, [value], type)


def _plus(first: Expr, value: Expr) -> Expr:
    """A sum's initial value, which is not rescaled with its terms."""
    return value if first.number == 0 else apply("arith.addf", (first, value), value.type)


def _quotient(value: Expr, divisor: Expr) -> Expr:
    """One reciprocal serves a whole row, in the types in which relaxed numerics allow it."""
    if bit_width(value.type) < 32:
        return apply("arith.divf", (value, divisor), value.type)
    inverse = apply("arith.divf", (constant(1, value.type), divisor), value.type)
    return apply("arith.mulf", (value, inverse), value.type)


class _Builder:
    """A statement's own axes are `i`, `j` and `d`: a tile's row and key, and the result's column.
    Expressions are written in those, and in the product's axes."""

    def __init__(
        self, program: Program, last: Stage, product: Stage, softmax: Softmax, rows: int, keys: int
    ) -> None:
        self._program, self._last, self._product, self._softmax = program, last, product, softmax
        self.buffers: dict[str, Buffer] = {}
        self.products: list[str] = []
        self._serial, sizes = last.serial, extents_of(product)
        [value] = (e for e in factors(product) or () if e is not softmax.weight)
        spatial = sorted(product.spatial, key=lambda axis: sizes[axis].value != 1)
        across = [a for a in spatial if a not in softmax.weight.variables]
        down = [a for a in spatial if a not in value.variables and a not in across]
        if not (down and across) or sizes[across[-1]].terms:
            raise ScheduleError(f"{product.name} needs rows, and a constant number of columns")
        row, column, [key] = down[-1], across[-1], product.reduction
        batch = [axis for axis in product.spatial if axis not in (row, column)]
        self._context = {f"b{n}": sizes[axis] for n, axis in enumerate(batch)}
        self._context |= {"rows": sizes[row].ceildiv(rows), "keys": sizes[key].ceildiv(keys)}
        self._sizes = {"i": Affine(rows), "j": Affine(keys), "d": sizes[column]}
        self._source = {axis: Affine.of(self._loop(f"b{n}")) for n, axis in enumerate(batch)} | {
            row: Affine.of(self._loop("rows")) * rows + Affine.of("i"),
            key: Affine.of(self._loop("keys")) * keys + Affine.of("j"),
            column: Affine.of("d"),
        }
        self._limits = {
            "i": sizes[row] - 1 - self._source[row],
            "j": sizes[key] - 1 - self._source[key],
        }

    def _loop(self, label: str) -> str:
        return f"{self._last.name}/online.{label}"

    def _buffer(self, part: str, axes: str, element: str) -> Expr:
        """A new buffer, as its load at a statement's own axes."""
        name = fresh_name(
            with_buffers(self._program, self.buffers.values()), f"{self._last.name}_{part}"
        )
        self.buffers[name] = Buffer(name, element, tuple(self._sizes[axis] for axis in axes))
        return load(name, map(index, axes), element)

    def _statement(
        self, name: str, depth: int, spatial: str, store: Store, **fields: object
    ) -> Node:
        """Inside the first `depth` of the nest's loops. `fields` are those of a `Stage`."""
        context = [*self._context][:depth]
        stage = replace(Stage(name, self._serial, (), (), (), (store,)), **fields)
        labels = [*spatial, *stage.reduction]
        own = {label: Affine.of(f"{name}.{label}") for label in labels}
        values = {axis: value.substitute(own) for axis, value in self._source.items()} | own
        domain = [
            c for n in context for c in between(0, Affine.of(self._loop(n)), self._context[n])
        ]
        axes = (*map(self._loop, context), *(f"{name}.{label}" for label in labels))
        stage = replace(
            stage,
            axes=axes,
            domain=(*domain, *(c.substitute(own) for c in self._bounds(spatial))),
            binding=tuple(map(Affine.of, axes)),
            location=self._last.location,
            context=depth * stage.pure,
            reduction=axes[len(axes) - len(stage.reduction) :],
            terms=tuple(term.substitute(values) for term in stage.terms),
        )
        self._serial += 1
        facts = stage.facts
        return perfect_nest(
            stage.rewritten(lambda roots: rewrite(roots, values=values, facts=facts)), labels
        )

    def _bounds(self, axes: str) -> list[Affine]:
        ends = [self._limits[axis] for axis in axes if axis in self._limits]
        return [*(c for a in axes for c in between(0, Affine.of(a), self._sizes[a])), *ends]

    def _set(self, target: Expr, value: Expr, depth: int, suffix: str = "") -> Node:
        name = fresh_name(self._program, target.attribute + suffix) if suffix else target.attribute
        return self._statement(
            name, depth, _axes_of(target), Store(target.attribute, target.args, value)
        )

    def _computed(self, target: Expr, value: Expr, **fields: object) -> list[Node]:
        store, depth = Store(target.attribute, target.args, value), len(self._context)
        nest = self._statement(
            target.attribute, depth, _axes_of(target), store, pure=True, **fields
        )
        return [Alloc(target.attribute), nest]

    def _folded(self, target: Expr, value: Expr, first: Expr) -> list[Node]:
        return self._computed(
            target, value, init=(first,), reduction=("j",), terms=self._bounds("j")
        )

    def _scores(self) -> tuple[list[Node], Expr]:
        """The stages of a tile's scores, and the logit that reads those."""
        nodes, tiles = list[Node](), dict[Expr, Expr]()
        for found, stage in self._softmax.scores.items():
            tiles[found] = tile = self._buffer("scores", "ij", found.type)
            [store], terms = stage.stores, [f"k{n}" for n in range(len(stage.reduction))]
            values = dict(zip(stage.spatial, (position.attribute for position in found.args)))
            values |= dict(zip(stage.reduction, map(Affine.of, terms)))
            roots, running = [store.value, *(stage.init or ())], {store.buffer: lambda _, t=tile: t}
            value, first = rewrite(roots, values=values, loads=running)
            bounds = [term.substitute(values) for term in stage.terms]
            nodes += self._computed(tile, value, init=(first,), reduction=terms, terms=bounds)
            self.products.append(tile.attribute)
        return nodes, substituted(self._softmax.logit, tiles)

    def _tile(self, greatest: Expr, sum: Expr, total: Expr) -> list[Node]:
        softmax, element = self._softmax, greatest.type

        def arith(op: str, *args: Expr) -> Expr:
            return apply(op, args, args[-1].type)

        nodes, logit = self._scores()
        logits, top = self._buffer("logits", "ij", element), self._buffer("top", "i", element)
        nodes += self._computed(logits, logit)
        nodes += self._folded(top, arith(softmax.maximum.op, top, logits), greatest)
        # While all of a row's logits have been minus infinity, its weights are 0, and not NaN.
        is_empty = apply("arith.cmpf", (top, constant(-inf, element)), "i1", "oeq")
        shift = arith("arith.select", is_empty, constant(0, element), top)
        scale, powers = self._buffer("scale", "i", element), self._buffer("powers", "ij", element)
        # Weights that are rounded to 16 bits have no use for an exponential's last few.
        flag = APPROXIMATE if any(bit_width(cast.type) <= 16 for cast in softmax.casts) else None
        for target, value in ((scale, greatest), (powers, logits)):
            power = apply("math.exp", [arith("arith.subf", value, shift)], element, flag)
            nodes += self._computed(target, power)
        new_sum = self._buffer("new_sum", "i", element)
        first = arith("arith.mulf", sum, scale)
        nodes += self._folded(new_sum, arith("arith.addf", new_sum, powers), first)

        # The weights are kept at their narrowest, as a matrix unit would take them.
        casts, weight = softmax.casts, powers
        kept = max((n + 1 for n, cast in enumerate(casts) if cast.op == "arith.truncf"), default=0)
        for position, cast in enumerate(casts, 1):
            weight = apply(cast.op, [weight], cast.type)
            if position == kept:
                nodes += self._computed(stored := self._buffer("weights", "ij", cast.type), weight)
                weight = stored
        [store], new_total = self._product.stores, self._buffer("new_total", "id", total.type)
        running = load(store.buffer, store.indices, total.type)
        update = substituted(store.value, {softmax.weight: weight, running: new_total})
        nodes += self._folded(
            new_total, update, arith("arith.mulf", total, _converted(scale, total.type))
        )
        self.products.append(new_total.attribute)
        pairs = (greatest, top), (sum, new_sum), (total, new_total)
        return [*nodes, *(self._set(old, new, len(self._context), "_kept") for old, new in pairs)]

    def build(self, axes: Mapping[str, Affine]) -> Node:
        """`axes` has each axis of the last stage, in the product's."""
        softmax, product, last = self._softmax, self._product, self._last
        depth = len(self._context) - 1
        assert product.init
        element, [first], [made] = softmax.logit.type, product.init, product.writes
        greatest, sum = self._buffer("max", "i", element), self._buffer("sum", "i", element)
        total = self._buffer("total", "id", first.type)
        body: list[Node] = []
        for target, value in (
            (greatest, softmax.least),
            (sum, constant(0, element)),
            (total, constant(0, total.type)),
        ):
            body += Alloc(target.attribute), self._set(target, value, depth)
        body.append(
            Loop("keys", (Range(self._loop("keys")),), tuple(self._tile(greatest, sum, total)))
        )

        result = _quotient(total, _converted(_plus(softmax.extra, sum), total.type))
        value = result = _plus(first, result)
        [store] = last.stores
        if last is not product:
            [value] = rewrite([store.value], values=axes, loads={made: lambda _: result})
        indices = tuple(rewrite(store.indices, values=axes))
        body.append(self._statement(last.name, depth, "id", Store(store.buffer, indices, value)))
        nest = tuple(body)
        for label in reversed([*self._context][:-1]):
            nest = (Loop(label, (Range(self._loop(label)),), nest),)
        return nest[0]


def _axes_of(target: Expr) -> str:
    return "".join(str(position.attribute) for position in target.args)
