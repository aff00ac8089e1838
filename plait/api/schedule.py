"""`Schedule`: the directives as methods."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir.affine import AffineExpr, AffineMap

from plait.api.sources import Source, read, scheduling_of
from plait.dialects.base import clone, location_of
from plait.dialects.sched import Directive, is_directive
from plait.nest.listing import listing
from plait.parser import parse
from plait.support.errors import ParseError, ScheduleError, VerifyError
from plait.transforms.derive import derive
from plait.transforms.directives.lookup import find_buffer, find_stage


class Schedule:
    """A program, and the directives applied to it so far.

    Stages and loops are addressed by name. A directive returns the names that it makes, or raises
    `ScheduleError` and leaves the schedule as it was.
    """

    def __init__(
        self, source: Source | Schedule, entry: str = "main", numerics: str | None = None
    ) -> None:
        """`numerics` defaults to what the source records, and else to "strict"."""
        if isinstance(source, Schedule):
            self._module, self._scheduling = source._module, source._scheduling.copy()
            if numerics is not None:
                self._apply("numerics", numerics)
        else:
            self._module: ModuleOp = read(source)
            self._scheduling = scheduling_of(cast(ModuleOp, clone(self._module)), entry, numerics)

    @property
    def numerics(self) -> str:
        return self._scheduling.program.numerics

    @property
    def stages(self) -> list[str]:
        """The stages' names, in program order."""
        stages = self._scheduling.program.stages
        return list(dict.fromkeys(stage.name for stage in stages if not stage.internal))

    def loops(self, stage: str) -> list[str]:
        """The names of a stage's loops, outermost first."""
        placed = find_stage(self._scheduling.program, _name(stage))
        return [placed.name_of(loop) for loop in placed.loops]

    def __str__(self) -> str:
        return listing(derive(self._scheduling.program))

    def apply(self, text: str) -> None:
        """Apply directives that are written as sched ops: all of them, or none."""
        try:
            ops = list(parse(_name(text), "<schedule>").ops)
        except (ParseError, VerifyError) as error:
            found = error.diagnostic
            raise ScheduleError(found.message, found.location, found.notes) from None
        if other := next((op for op in ops if not is_directive(op)), None):
            raise ScheduleError(f"'{other.name}' is not a directive", location_of(other))
        trial = self._scheduling.copy()
        trial.apply_all([Directive.from_op(op) for op in ops])
        self._scheduling = trial

    def _apply(self, name: str, *arguments: object) -> Any:
        return self._scheduling.apply(Directive(name, tuple(map(_plain, arguments))))

    def split(self, loop: str, n: int) -> tuple[str, str]:
        """Cut a loop into runs of `n` trips, the last of which may be short."""
        return self._apply("split", loop, n)

    def tile(self, loops: Sequence[str], sizes: Sequence[int]) -> tuple[list[str], list[str]]:
        """Split each loop, and put all the outer parts outside all the inner ones."""
        return self._apply("tile", loops, sizes)

    def reorder(self, *loops: str) -> None:
        """Put these loops of one stage in this order, outermost first, in the places they had."""
        self._apply("reorder", *loops)

    def fuse(self, *loops: str) -> str:
        """Make adjacent loops one."""
        return self._apply("fuse", *loops)

    def skew(self, outer: str, inner: str, factor: int) -> None:
        """Make the inner loop count `inner + factor * outer`. Both keep their names."""
        self._apply("skew", outer, inner, factor)

    def merge(self, first: str, second: str) -> str:
        """Make two sibling loops one, which answers to both names."""
        return self._apply("merge", first, second)

    def fission(self, loop: str, stage: str) -> tuple[str, str]:
        """Make two loops of one, cut after a stage."""
        return self._apply("fission", loop, stage)

    def peel(self, loop: str, front: int = 0, back: int = 0) -> None:
        """Run a loop's first and last trips apart from the others."""
        self._apply("peel", loop, front, back)

    def specialize(self, loop: str, condition: str) -> str:
        """Copy a loop's nest for the sizes that meet a condition such as `"extent % 16 == 0"`.
        Returns the loop's name in the copy, whose stages are named `<stage>_special`."""
        return self._apply("specialize", loop, condition)

    def inline(self, stage: str) -> None:
        """Compute a stage wherever it is read, and store none of it."""
        self._apply("inline", stage)

    def compute_at(self, stage: str, loop: str) -> None:
        """Compute, in each trip of a loop, only the part of a stage that the trip reads."""
        self._apply("compute_at", stage, loop)

    def reverse_compute_at(self, stage: str, loop: str) -> None:
        """Compute, at the end of each trip of a producer's loop, the part of a stage that the
        trip has made possible."""
        self._apply("reverse_compute_at", stage, loop)

    def store_at(self, stage: str, loop: str) -> None:
        """Allocate a stage in a loop at or outside the one that computes it, which then computes
        only what is new in each trip. With a stage's name for the loop, outside its whole nest."""
        self._apply("store_at", stage, loop)

    def reuse_at(self, buffer: str, loop: str) -> str:
        """Keep a loop's sliding window of a buffer, and load only what each trip adds to it."""
        return self._apply("reuse_at", buffer, loop)

    def fold(self, buffer: str, axis: int, n: int) -> None:
        """Keep index `i` of one axis of a buffer at `i % n`."""
        self._apply("fold", buffer, axis, n)

    def prefetch(self, buffer: str, loop: str, distance: int) -> None:
        """Prefetch, in each trip of a loop, what a trip this much later uses of a buffer."""
        self._apply("prefetch", buffer, loop, distance)

    def stream_stores(self, stage: str) -> None:
        """Send a stage's vector stores past a CPU's caches, straight to memory."""
        self._apply("stream_stores", stage)

    def cache_read(self, buffer: str, loop: str, space: str = "local") -> str:
        """Copy what each trip of a loop reads of a buffer, and read the copy. With a stage's name
        for the loop, the whole buffer is copied once, before that stage's nest."""
        return self._apply("cache_read", buffer, loop, *([] if space == "local" else [space]))

    def cache_write(self, stage: str, loop: str, space: str = "local") -> str:
        """Keep what each trip of a loop writes in a small buffer, and copy that back after it."""
        return self._apply("cache_write", stage, loop, *([] if space == "local" else [space]))

    def transform_layout(self, buffer: str, index_map: Callable[..., Sequence[Any]]) -> None:
        """Store the element at `indices` in the cell `index_map(*indices)`."""
        rank = len(find_buffer(self._scheduling.program, _name(buffer)).shape)
        self._apply("transform_layout", buffer, _traced(index_map, rank))

    def rfactor(self, loop: str) -> str:
        """Give each trip of a reduction loop a partial result, in a new stage."""
        return self._apply("rfactor", loop)

    def accumulate_in(self, stage: str, dtype: DTypeLike) -> None:
        """Keep a reduction's running value in a wider type."""
        with suppress(TypeError, ValueError):
            dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        self._apply("accumulate_in", stage, dtype)

    def fold_constants(self, stage: str) -> list[str]:
        """Make one multiply-add of each chain of arithmetic with constant tensors, such as a batch
        norm. Returns the stages that compute the scales and shifts."""
        return self._apply("fold_constants", stage)

    def vectorize(self, loop: str) -> None:
        """Run a loop's trips in the lanes of vectors."""
        self._apply("vectorize", loop)

    def unroll(self, loop: str) -> None:
        """Repeat the body of a loop of constant extent."""
        self._apply("unroll", loop)

    def parallel(self, loop: str) -> None:
        """Share a loop's trips among threads."""
        self._apply("parallel", loop)

    def bind(self, loop: str, axis: str) -> None:
        """Give a loop's trips to a GPU's "block.x" to "block.z" or "thread.x" to "thread.z", or
        else to "threads": all those of the block, in as many turns as it takes."""
        self._apply("bind", loop, axis)

    def as_product(
        self, stage: str, rows: Sequence[str], columns: Sequence[str], terms: Sequence[str]
    ) -> tuple[str, str, str]:
        """Restate a contraction as a product of matrices, whose loops each join some of its own.
        Returns the stages of the product, and of its left and right operands."""
        return self._apply("as_product", stage, rows, columns, terms)

    def extract_factor(self, stage: str, loops: Sequence[str]) -> str:
        """Compute in a new stage the factor of a contraction that moves along just these loops."""
        return self._apply("extract_factor", stage, loops)

    def skip_zeros(self, stage: str) -> tuple[str, str]:
        """Restate a transposed convolution as a dense one for each phase of its result. Returns the
        stages of the phases, and of their weights."""
        return self._apply("skip_zeros", stage)

    def online_softmax(self, stage: str, rows: int, keys: int) -> tuple[str, str, list[str]]:
        """Take a softmax and the product after it in tiles, and store no scores. Returns the loops
        over the tiles of rows and of keys, and the products inside them."""
        return self._apply("online_softmax", stage, rows, keys)

    def tensorize(self, loop: str, intrinsic: str) -> None:
        """Run a loop and all inside it as one instruction, such as "mma.m16n8k16.f16"."""
        self._apply("tensorize", loop, intrinsic)

    def pipeline(self, loop: str, depth: int) -> None:
        """Load a loop's shared caches this many trips before they are used."""
        self._apply("pipeline", loop, depth)

    def sequential(self, stage: str) -> None:
        """Accept that a stage with no bound loop runs on one thread of a GPU."""
        self._apply("sequential", stage)


def _name(value: object) -> str:
    if not isinstance(value, str):
        raise ScheduleError(f"expected a string, and not {value!r}")
    return value


def _plain(value: Any) -> object:
    """Lists as tuples, and NumPy's integers as Python's."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    with suppress(TypeError):
        return value if isinstance(value, bool) else operator.index(value)
    return value


def _traced(function: Any, rank: int) -> AffineMap:
    if isinstance(function, AffineMap):
        return function
    try:
        results = function(*map(AffineExpr.dimension, range(rank)))
        results = results if isinstance(results, list | tuple) else [results]
        return AffineMap(rank, 0, tuple(AffineExpr.constant(0) + result for result in results))
    except Exception as error:
        message = f"the index map must take {rank} indices to affine expressions: {error}"
        raise ScheduleError(message) from error
