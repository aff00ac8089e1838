"""Draws each workload's ratio to its fastest peer."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.speed import Row


def draw(rows: Sequence[Row], title: str, path: Path) -> None:
    rows = sorted(rows, key=lambda row: row.ratio)
    figure = Figure((7, 1.2 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colors = ["#2b6cb0" if row.ratio >= 1 else "#c05621" for row in rows]
    bars = axes.barh(
        [row.name for row in rows], [row.ratio - 1 for row in rows], left=1, color=colors
    )
    labels = [f"{row.ratio:.2f} ({row.fastest_peer})" for row in rows]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set(xscale="log", title=title, xlabel="the fastest peer's time over plait's")
    axes.set_xlim(min(rows[0].ratio, 1) / 1.8, rows[-1].ratio * 1.8)
    ticks = [
        tick
        for tick in (0.25, 0.5, 1, 2, 4, 8)
        if rows[0].ratio / 1.8 < tick < rows[-1].ratio * 1.8
    ]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.margins(y=0.01)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
