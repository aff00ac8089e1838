"""`plait tune`. All but the program goes to standard error."""

from __future__ import annotations

import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from plait.cli.command import STANDARD_STREAM, read_source, write_output
from plait.support import disk_cache
from plait.support.diagnostics import printable
from plait.support.errors import PlaitError
from plait.support.text import Text


def tune(options: Namespace) -> int:
    with _stopping() as stop:
        # The compiler takes a while to load, and Ctrl-C meanwhile must not lose the output.
        from plait.cli import tuning_display
        from plait.cli.build import printing_diagnostics
        from plait.tuning import session

        records = options.records if options.records is not None else _usual_records()
        _require_apart(options, records)
        _require_writable(options.output)
        draw = options.plot is not None and _plotter(options.plot)
        source = read_source(options.file)
        inputs = _inputs(options, source)
        with printing_diagnostics(options), tuning_display.progress(options.budget) as show:
            tuned = session.tune(
                source,
                options.entry,
                options.target,
                options.numerics,
                options.threads,
                budget=options.budget,
                records=records,
                cluster=options.cluster,
                inputs=inputs,
                size=options.size,
                progress=show,
                stop=stop,
            )
        write_output(options.output, tuned.rstrip("\n") + "\n")
        tuning_display.summary(tuned)
        if records is not None:
            print(f"records: {printable(records)}", file=sys.stderr)
        if draw and options.plot:
            write_output(options.plot, draw(tuned.history, source.filename))
    return 128 + signal.SIGINT if tuned.interrupted else 0


@contextmanager
def _stopping() -> Iterator[threading.Event]:
    """The first Ctrl-C asks the search to stop, and a second ends the command at once."""
    stop = threading.Event()

    def ask(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()

    before = signal.signal(signal.SIGINT, ask)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, before)


def _usual_records() -> str | None:
    if folder := disk_cache.folder():
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder and str(folder / "records.sqlite")


def _require_apart(options: Namespace, records: str | None) -> None:
    """Only the program may be written over, and only by the tuned one."""
    roles = {"--records": records, "--plot": options.plot}
    for other, path in (("-o", options.output), ("FILE", options.file), ("--plot", options.plot)):
        for role, own in roles.items():
            if role != other and own and path and os.path.realpath(own) == os.path.realpath(path):
                raise PlaitError(f"{role} and {other} are the same file, '{path}'")


def _require_writable(path: str) -> None:
    """Before the search, whose time would be lost."""
    place = Path(os.path.realpath(path))
    if path == STANDARD_STREAM or (
        os.path.exists(path) and os.access(path, os.W_OK) and not place.is_dir()
    ):
        return
    if place.is_dir():
        raise PlaitError(f"cannot write '{path}': Is a directory")
    if not place.parent.is_dir():
        raise PlaitError(f"cannot write '{path}': No such file or directory")
    if place.exists() or not os.access(place.parent, os.W_OK):
        raise PlaitError(f"cannot write '{path}': Permission denied")


def _plotter(path: str) -> Any:
    try:
        from plait.cli.tuning_plot import plotter
    except ModuleNotFoundError as error:
        raise PlaitError(f"--plot needs {error.name}: pip install 'plait[plot]'") from None
    _require_writable(path)
    return plotter(path)


def _inputs(options: Namespace, source: Text) -> list[Any] | None:
    from plait.api.pipeline import planned
    from plait.cli.inputs import given
    from plait.targets import host

    if not options.inputs:
        return None
    plan = planned(source, options.entry, host(), options.numerics, auto=False)
    return given(plan.parameters, options.inputs)
