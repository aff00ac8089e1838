"""What the long modes share: jobs that take seeds, each with a process that may hang or crash."""

import argparse
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from plait.tuning.sandbox import Failed, Sandbox

_SECONDS = 120


def parser_for(name, description, unit, count):
    """`--UNITs` says how many cases to run."""
    parser = argparse.ArgumentParser(prog=name, description=description)
    parser.add_argument(f"--{unit}s", dest="count", type=int, default=count)
    parser.add_argument("--seed", type=int, default=0, help=f"the first {unit}'s")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    return parser


def _verdict(sandbox, function, *arguments):
    try:
        return sandbox.call(_SECONDS, function, *arguments)
    except Failed as failure:
        return str(failure)


def tally(outcomes, options):
    """Counts what `outcomes(seed, verdict)` yields. `verdict(function, *arguments)` calls in the
    job's process, and gives the result, or the reason that there is none."""
    seeds = iter(range(options.seed, options.seed + options.count))

    def job(_):
        with closing(Sandbox()) as sandbox:
            verdict = partial(_verdict, sandbox)
            return Counter(each for seed in seeds for each in outcomes(seed, verdict))

    with ThreadPoolExecutor(options.jobs) as pool:
        return sum(pool.map(job, range(options.jobs)), Counter())
