"""The progress display of `plait tune`, and its closing table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column, Table

from plait.support.diagnostics import printable
from plait.tuning.findings import Finding, Status, Tuned

_LOG_WIDTH = 160
_MOST_NAMES = 3


def _console() -> Console:
    """Names come from the program, so nothing is read as markup."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else _LOG_WIDTH
    return console


@contextmanager
def progress(budget: float) -> Iterator[Callable[[Status], None]]:
    """A bar on a terminal, and elsewhere a line for each tenth of the budget."""
    console, tenths = _console(), set[int]()
    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    is_live = console.is_interactive
    # A thread that redrew the bar would compete with what is being timed.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not is_live
    ) as bar:
        task = bar.add_task("scheduling automatically", total=budget)
        bar.refresh()

        def show(status: Status) -> None:
            spent = budget - status.seconds_left
            line = f"{_totals(status)}, {status.seconds_left:.0f} s left"
            if is_live:
                bar.update(task, completed=spent, description=line, refresh=True)
            elif status.automatic and (tenth := int(10 * spent / budget)) not in tenths:
                tenths.add(tenth)
                console.print(line)

        yield show


def summary(tuned: Tuned) -> None:
    figures = "count", "automatic, ms", "tuned, ms", "speed-up", "trials"
    table = Table(
        Column("kernel", overflow="fold"),
        *(Column(title, justify="right") for title in figures),
        "notes",
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for kernel in tuned.kernels:
        times = (_milliseconds(each) if each else "" for each in (kernel.automatic, kernel.tuned))
        speedup = f"{kernel.speedup:.2f}" if kernel.automatic or kernel.speedup != 1 else ""
        cells = str(kernel.count), *times, speedup, str(kernel.trials)
        table.add_row(printable(_name(kernel)), *cells, printable(", ".join(_notes(kernel))))
    console = _console()
    with console.capture() as captured:
        console.print(table if tuned.kernels else "the program has no loops to tune")
    console.out("\n".join(line.rstrip() for line in captured.get().splitlines()))
    console.print("interrupted: " * tuned.interrupted + _totals(tuned.status))


def _totals(status: Status) -> str:
    if not status.automatic:
        return "nothing timed"
    best, automatic = map(_milliseconds, (status.tuned, status.automatic))
    return f"best {best} ms, automatic {automatic} ms, {status.trials} trials"


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:.0f}"


def _name(kernel: Finding) -> str:
    if len(kernel.stages) <= _MOST_NAMES:
        return ", ".join(kernel.stages)
    return f"{kernel.stages[0]} ... {kernel.stages[-1]} ({len(kernel.stages)} stages)"


def _notes(kernel: Finding) -> Iterator[str]:
    if kernel.automatic is None:
        yield f"not timed ({kernel.obstacle or 'the budget went to others'})"
    if kernel.resumed:
        yield f"{kernel.resumed} from the records"
    yield from (f"{count} {outcome}" for outcome, count in kernel.failures.items())
