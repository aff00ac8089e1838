"""What `plait.tune` gains over the automatic schedule, on the benchmark's CPU kernels.

The tuner's own figures are not used: both programs are compiled afresh, and timed in turns.
A speed-up is the median of the turns' ratios, since the machine's speed drifts between turns.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from statistics import geometric_mean, median

import numpy as np

import plait
from benchmarks import limits
from benchmarks.contenders import Job
from benchmarks.speed import prepare
from benchmarks.timing import in_turns
from benchmarks.workloads import WORKLOADS, Kernel
from plait.targets import host

NEAR_THE_LIMIT = 0.9
"""A kernel at this share of the machine's limit has nothing left to gain."""


def kernels() -> Iterator[str]:
    for name, workload in WORKLOADS.items():
        if workload.devices == ("cpu",) and isinstance(workload.build()[0], Kernel):
            yield name


def share_of_limit(name: str, job: Job, automatic: Callable[[], object]) -> float:
    passes = limits.plain_passes(sum(x.nbytes for x in job.arrays), 4 * job.expected.numel())
    peak, peak_flops = limits.multiply_adds(host())
    calls = {**passes, "automatic": automatic, "peak": peak}
    turns = [in_turns(calls, 1) for _ in range(11)]
    scale = WORKLOADS[name].flops / peak_flops
    return median(
        max(min(turn[each] for each in passes), scale * turn["peak"]) / turn["automatic"]
        for turn in turns
    )


def speedup(name: str, options: argparse.Namespace) -> tuple[float, float]:
    """With the automatic schedule's share of the limit. Prints its row."""
    job = prepare(name, WORKLOADS[name])
    automatic = partial(plait.compile(job.source, numerics=options.numerics), *job.arrays)
    share = share_of_limit(name, job, automatic)
    settings = {"numerics": options.numerics, "records": options.records}
    tuned = plait.tune(job.source, budget=options.budget, **settings)
    faster = partial(plait.compile(tuned), *job.arrays)
    tolerance = 1e-4 * float(job.expected.abs().max()) * (options.numerics == "relaxed")
    np.testing.assert_allclose(faster(), automatic(), rtol=0, atol=tolerance)
    turns = [in_turns({"automatic": automatic, "tuned": faster}, 1) for _ in range(options.turns)]
    seconds = {key: median(turn[key] for turn in turns) for key in turns[0]}
    kept = " (same schedule)" * all(kernel.speedup == 1 for kernel in tuned.kernels)
    # Two compiles of one schedule can differ by a tenth, with where their memory lies.
    gain = 1.0 if kept else median(turn["automatic"] / turn["tuned"] for turn in turns)
    times = " | ".join(f"{1e3 * each:.3g}" for each in seconds.values())
    print(f"| {name} | {share:.0%} | {times} | {gain:.2f}{kept} | {tuned.status.trials} |")
    return gain, share


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("names", nargs="*", help="default: every CPU kernel")
    parser.add_argument("--budget", default="60s", help="for each (default: %(default)s)")
    parser.add_argument("--numerics", default="relaxed", choices=["strict", "relaxed"])
    parser.add_argument("--records", help="a file to keep the measurements in")
    parser.add_argument("--turns", type=int, default=21)
    options = parser.parse_args()
    print("| Kernel | Share of the limit | Automatic, ms | Tuned, ms | Speed-up | Trials |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = [speedup(name, options) for name in options.names or kernels()]
    for label, most in (f"Under {NEAR_THE_LIMIT:.0%} of the limit", NEAR_THE_LIMIT), ("All", inf):
        if gains := [gain for gain, share in rows if share < most]:
            mean = geometric_mean(gains)
            print(f"\n{label}: geometric mean {mean:.3f}, lowest {min(gains):.2f}.")


if __name__ == "__main__":
    main()
