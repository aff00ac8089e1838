"""The table that `plait run --profile` prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plait.support.diagnostics import printable

if TYPE_CHECKING:
    from plait.api.profile import Timing


def table(timings: Sequence[Timing]) -> str:
    total = sum(timing.seconds for timing in timings)
    rows = [f"{'ms':>10}{'share':>7}{'GFLOP/s':>9}{'GB/s':>8}  stages"]
    for timing in timings:
        share = timing.seconds / total if total else 0
        rates = f"{_rate(timing.flops, timing):>9}{_rate(timing.bytes, timing):>8}"
        stages = printable(", ".join(timing.stages))
        rows.append(f"{timing.seconds * 1e3:10.3f}{share:7.0%}{rates}  {stages}")
    return "\n".join(rows)


def _rate(amount: int | None, timing: Timing) -> str:
    return "?" if amount is None or not timing.seconds else f"{amount / timing.seconds / 1e9:.1f}"
