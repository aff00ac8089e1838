"""Emits a tensorized nest: an instruction for each trip of its unrolled loops, and their operands.

A factor comes from a fragment as it is, from a tile by `ldmatrix` or by a descriptor, and from any
other memory an element at a time. Past the nest's edges it is zero.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product

from xdsl.ir import SSAValue

from plait.dialects.scalars import bit_width
from plait.lowering.to_gpu.code import KernelCode, registers
from plait.lowering.to_gpu.tiles import PlacedTile
from plait.lowering.to_scf.code import type_of
from plait.lowering.to_scf.memory import Place, write
from plait.lowering.to_scf.scope import Scope
from plait.lowering.to_scf.statements import Evaluator
from plait.nest.affine import Affine
from plait.nest.expr import Expr, constant, holds, index, load
from plait.nest.folding import all_of, apply
from plait.nest.tensor_cores.intrinsics import Digit, Operand, Spread
from plait.nest.tensor_cores.matching import Tensorized, Use
from plait.nest.tensor_cores.tiles import is_transposed
from plait.nest.threads import Teamwork

ROW_DIGITS = (Digit(1, 8, 1), Digit(1, 2, 8), Digit(1, 2, 16))
"""Which row a lane names for `ldmatrix`, and of which matrix."""

PAIRS, _ROWS = Digit(2, 4, 1), Digit(1, 8, 4)
"""How `ldmatrix` deals out an 8 x 8 matrix's columns and rows."""

Values = Mapping[str, Affine]
Corner = tuple[Affine, ...]


def lane_digit(digit: Digit) -> str:
    return f"@lane/{digit.lane_step}/{digit.radix}"


def lane_offset(spread: Spread) -> Affine:
    return Affine.combine((lane_digit(digit), digit.step) for digit in spread)


def _is_made_of_matrices(operand: Operand) -> bool:
    """Whether each of its registers is a lane's part of an aligned 8 x 8 matrix."""
    spreads = operand.spreads or ()
    if (PAIRS,) not in spreads:
        return False
    pairs = spreads.index((PAIRS,))
    rows, firsts = spreads[1 - pairs], operand.values[::2]
    seconds = tuple(tuple(i + (n == pairs) for n, i in enumerate(first)) for first in firsts)
    is_aligned = all(i % 8 == 0 for first in firsts for i in first)
    in_warps = all(digit.lane_step >= 32 for digit in rows[1:])
    return rows[:1] == (_ROWS,) and in_warps and is_aligned and operand.values[1::2] == seconds


class Instructions:
    def __init__(self, code: KernelCode, scope: Scope, nest: Tensorized, work: Teamwork) -> None:
        self._code, self._scope, self._nest, self._work = code, scope, nest, work
        self._evaluate = Evaluator(code, scope)
        trips = product(*map(range, nest.repeats.values()))
        self._trips = [dict(zip(nest.repeats, map(Affine, trip))) for trip in trips]
        self._matrices: dict[tuple[Use, Corner], SSAValue] = {}

    def emit(self, pending: int) -> None:
        """`pending` groups of instructions may be left running, if they do not complete at once."""
        code = self._code
        if self._nest.intrinsic.completion == "immediate":
            for trip in self._trips:
                code.ptx(*self._instruction(trip))
            self._keep_sums()
            return
        instructions = [*map(self._instruction, self._trips)]
        # Naming the registers keeps what computes them in front of the fence.
        factors = [
            value for _, read, _ in instructions for value in read if value.type == type_of("i32")
        ]
        code.ptx("wgmma.fence.sync.aligned;", factors, [*map(self._evaluate, self._sums())])
        for instruction in instructions:
            code.ptx(*instruction)
        code.ptx("wgmma.commit_group.sync.aligned;")
        self.finish(pending)

    def finish(self, pending: int = 0) -> None:
        sums = [*map(self._evaluate, self._sums())]
        self._code.ptx(f"wgmma.wait_group.sync.aligned {pending};", (), sums)
        self._keep_sums()

    def _sums(self) -> list[Expr]:
        use = self._nest.uses[0]
        loads = (self._load(use, at) for trip in self._trips for at in self._points(use, trip))
        return [*dict.fromkeys(loads)]

    def _keep_sums(self) -> None:
        """An instruction updates the values that were loaded."""
        storage = self._scope.storage[self._nest.uses[0].buffer]
        for each in self._sums():
            place = Place(storage, each.args, self._scope)
            write(self._code, place, self._evaluate(each), self._evaluate)

    def _instruction(self, trip: Values) -> tuple[str, list[SSAValue], list[SSAValue]]:
        """Its text, the operands that it reads, and those that it updates."""
        (result, *factors), read = self._nest.uses, list[SSAValue]()
        sums = [self._evaluate(self._load(result, at)) for at in self._points(result, trip)]
        fields = {result.operand.name: registers("rw", 0, len(sums))}
        for use in factors:
            name, tile = use.operand.name, self._work.tiles.get(use.buffer)
            if tile and use.operand.spreads is None:
                fields[name] = f"{{$r{len(read)}}}"
                fields[f"{name}_transposed"] = str(
                    int(is_transposed(self._nest, use, tile.order[-1]))
                )
                read.append(self._tile(use).descriptor(self._corner(use, trip), self._scope))
                continue
            if tile and _is_made_of_matrices(use.operand):
                own = [self._matrix(use, corner) for corner in self._corners(use, trip)]
            else:
                own = self._packed(use, [self._element(use, at) for at in self._points(use, trip)])
            fields[name] = registers("r", len(read), len(own))
            read += own
        return self._nest.intrinsic.ptx.format_map(fields), read, sums

    def _points(self, use: Use, trip: Values) -> list[Values]:
        """The values of the nest's variables at each of this lane's elements of an operand."""
        operand = use.operand
        axes = [self._nest.axes[axis] for axis in operand.axes]
        offsets = [*map(lane_offset, operand.spreads or ())]
        return [
            {**trip, **{axis: offset + i for axis, offset, i in zip(axes, offsets, first)}}
            for first in operand.values
        ]

    def _at(self, expression: Affine, values: Values) -> Affine:
        return self._scope.resolve(expression.substitute(values))

    def _load(self, use: Use, at: Values) -> Expr:
        return load(use.buffer, (index(self._at(i, at)) for i in use.indices), use.operand.element)

    def _element(self, use: Use, at: Values) -> SSAValue:
        code, scope, nest, element = self._code, self._scope, self._nest, use.operand.element
        if use.buffer in self._work.tiles:
            corner = self._corner(use, at)
            for dimension, axis in zip(use.dimensions, use.operand.axes):
                corner[dimension] += at[nest.axes[axis]]
            cell = self._tile(use).cell(corner, scope)
            return code.value(
                "memref.load", scope.storage[use.buffer].memory, cell, type=type_of(element)
            )
        is_held = bool(self._work.lanes and use.buffer in self._work.lanes.fragments)
        edges = [edge for edge in nest.edges if not (is_held and nest.cuts_results(edge))]
        tests = [self._at(self._loosest(edge, at), at) for edge in edges]
        tests = scope.open([*tests, *(() if is_held else scope.untested)])
        zero = constant(0, element)
        if tests is None:
            return self._evaluate(zero)
        choice = all_of(map(holds, tests)), self._load(use, at), zero
        return self._evaluate(apply("arith.select" if is_held else "if", choice, element))

    def _loosest(self, edge: Affine, at: Values) -> Affine:
        """An edge along an axis that an operand lacks, at the end where it is loosest."""
        for axis, extent in zip(self._nest.axes, self._nest.intrinsic.extents):
            if axis not in at:
                edge = edge.substitute({axis: Affine((extent - 1) * (edge.coefficient(axis) > 0))})
        return edge

    def _packed(self, use: Use, values: Sequence[SSAValue]) -> list[SSAValue]:
        code, count = self._code, len(values) * bit_width(use.operand.element) // 32
        words = code.value("vector.bitcast", code.vector(values), type=type_of("i32", count))
        return [code.piece(words, range(n, n + 1)) for n in range(count)]

    def _tile(self, use: Use) -> PlacedTile:
        return PlacedTile(self._code, self._work.tiles[use.buffer], self._scope.storage[use.buffer])

    def _corner(self, use: Use, trip: Values) -> list[Affine]:
        return [self._at(index, trip) for index in self._nest.corner(use)]

    def _corners(self, use: Use, trip: Values) -> list[Corner]:
        """Those of the 8 x 8 matrices that a warp has of an operand, one for each register."""
        found = []
        for first in use.operand.values[::2]:
            corner = self._corner(use, trip)
            for dimension, start, spread in zip(use.dimensions, first, use.operand.spreads or ()):
                corner[dimension] += start + lane_offset(spread[1:])
            found.append(tuple(corner))
        return found

    def _matrix(self, use: Use, corner: Corner) -> SSAValue:
        """Loaded with the next ones that will be needed, where one address can step through all."""
        if (use, corner) not in self._matrices:
            needed = dict.fromkeys(c for trip in self._trips for c in self._corners(use, trip))
            waiting = [each for each in needed if (use, each) not in self._matrices]
            groups = (waiting[:count] for count in (4, 2, 1) if count <= len(waiting))
            self._load_matrices(use, next(filter(_is_regular, groups)))
        return self._matrices[use, corner]

    def _load_matrices(self, use: Use, corners: Sequence[Corner]) -> None:
        tile, (row, *digits) = self._tile(use), (Affine.of(lane_digit(d)) for d in ROW_DIGITS)
        indices = [*corners[0]]
        for digit, other in zip(digits, corners[1:3]):
            indices = [i + digit * (b - a).constant for i, a, b in zip(indices, corners[0], other)]
        indices[tile.tile.order[-2]] += row
        pairs = use.dimensions[(use.operand.spreads or ()).index((PAIRS,))]
        form = f"x{len(corners)}" + ".trans" * (pairs != tile.tile.order[-1])
        results = registers("w", 0, len(corners))
        text = f"ldmatrix.sync.aligned.m8n8.{form}.shared.b16 {results}, [{{$r0}}];"
        loaded = self._code.ptx(text, [tile.address(indices, self._scope)], results=len(corners))
        self._matrices.update({(use, corner): value for corner, value in zip(corners, loaded)})


def _is_regular(corners: Sequence[Corner]) -> bool:
    """Whether they are a constant step apart, and four of them a parallelogram."""
    steps = [[b - a for a, b in zip(corners[0], other)] for other in corners[1:]]
    if any(step.terms for each in steps for step in each):
        return False
    return len(steps) < 3 or all(a + b == c for a, b, c in zip(*steps))
