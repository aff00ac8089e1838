"""The intrinsics by name: those of the PTX ISA manual, and those that a user has declared."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from plait.nest.expr import Expr, index, load, node
from plait.nest.tensor_cores.intrinsics import Intrinsic, Layout, axis_variable, declare
from plait.support.declarations import MEANINGS
from plait.support.diagnostics import nearest, note
from plait.support.errors import ScheduleError

HALVES = ("f16", "bf16")


def _update(half: str) -> Expr:
    """What `te.sum(a[i, k].astype("f32") * b[k, j].astype("f32"), axis=k)` comes to."""
    i, j, k = (index(axis_variable(axis)) for axis in range(3))
    factors = (load("a", (i, k), half), load("b", (k, j), half))
    wide = (node("arith.extf", [factor], "f32") for factor in factors)
    return node("math.fma", [*wide, load("c", (i, j), "f32")], "f32")


def _by_rows(lane: int, n: int) -> tuple[int, int]:
    """A and the accumulator alike. Each warp has 16 rows, and each four lanes two of those."""
    return 16 * (lane // 32) + 8 * (n // 2 % 2) + lane // 4 % 8, 8 * (n // 4) + lane % 4 * 2 + n % 2


def _by_columns(lane: int, n: int) -> tuple[int, int]:
    return 8 * (n // 2) + lane % 4 * 2 + n % 2, lane // 4


def _mma(half: str, name: str) -> Intrinsic:
    return declare(
        *(name, (16, 8, 16), _update(half), "c"),
        layouts={"a": _by_rows, "b": _by_columns, "c": _by_rows},
        scope="warp",
        architecture="sm_80",
        ptx=f"mma.sync.aligned.m16n8k16.row.col.f32.{half}.{half}.f32 {{c}}, {{a}}, {{b}}, {{c}};",
    )


def _wgmma(half: str, columns: int, a: Layout | None, name: str) -> Intrinsic:
    transposed = "{b_transposed}" if a else "{a_transposed}, {b_transposed}"
    return declare(
        *(name, (64, columns, 16), _update(half), "c"),
        layouts={"a": a or "shared", "b": "shared", "c": _by_rows},
        scope="warpgroup",
        architecture="sm_90a",
        ptx=f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{half}.{half} "
        f"{{c}}, {{a}}, {{b}}, 1, 1, 1, {transposed};",
        completion="wgmma",
    )


_BUILT_IN: dict[str, Callable[[str], Intrinsic]] = {
    **{f"mma.m16n8k16.{half}": partial(_mma, half) for half in HALVES},
    **{
        f"wgmma.m64n{columns}k16.{half}{suffix}": partial(_wgmma, half, columns, a)
        for half in HALVES
        for columns in range(8, 257, 8)
        for suffix, a in (("", None), (".rs", _by_rows))
    },
}
_DECLARED: dict[str, Intrinsic] = {}


def register(intrinsic: Intrinsic) -> None:
    """A name keeps its first meaning, since schedules that have been proved rely on it."""
    name = intrinsic.name
    if name in _BUILT_IN or _DECLARED.setdefault(name, intrinsic) != intrinsic:
        raise ScheduleError("another intrinsic has that name")
    MEANINGS[name] = repr(intrinsic)


@cache
def intrinsic_named(name: str) -> Intrinsic:
    if name in _BUILT_IN:
        return _BUILT_IN[name](name)
    if name in _DECLARED:
        return _DECLARED[name]
    advice = note("plait.declare_intrinsic adds one")
    notes = [*nearest(name, [*_BUILT_IN, *_DECLARED]), advice]
    raise ScheduleError(f"there is no intrinsic {name!r}", notes=notes)
