"""The chart of `plait tune --plot`: the best time against the trials."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plait.support.diagnostics import printable
from plait.support.errors import PlaitError

_FORMATS = ".png", ".svg", ".pdf"


def plotter(path: str) -> Callable[[Sequence[float], str], bytes]:
    """Takes the history and a title to the contents of a file of this name."""
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise PlaitError(f"cannot draw '{path}': its name must end in {' or '.join(_FORMATS)}")
    return partial(_drawn, suffix[1:])


def _drawn(format: str, history: Sequence[float], title: str) -> bytes:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.step(range(len(history)), [1e3 * seconds for seconds in history], ".-", where="post")
    axes.set(xlabel="trials", ylabel="best time, ms")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title(printable(title), parse_math=False)
    figure.savefig(file := io.BytesIO(), format=format)
    return file.getvalue()
