"""What `plait.tune` gains over the automatic schedule, on the benchmark's CPU kernels.

The tuner's own figures are not used: both programs are compiled afresh, and timed in turns.
A speed-up is the median of the turns' ratios, since the machine's speed drifts between turns.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean, median

import numpy as np

import plait
from benchmarks import limits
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


def speedup(name: str, options: argparse.Namespace) -> float | None:
    """Prints its row. None if it is left out."""
    job = prepare(name, WORKLOADS[name])
    automatic = partial(plait.compile(job.source, numerics=options.numerics), *job.arrays)
    memory = limits.plain_pass(sum(x.nbytes for x in job.arrays), 4 * job.expected.numel())
    peak, peak_flops = limits.multiply_adds(host())
    seconds = in_turns({"automatic": automatic, "memory": memory, "peak": peak}, 3)
    limit = max(seconds["memory"], seconds["peak"] * WORKLOADS[name].flops / peak_flops)
    share = limit / seconds["automatic"]
    if share >= NEAR_THE_LIMIT:
        print(f"| {name} | {share:.0%} | {1e3 * seconds['automatic']:.3g} | | left out | |")
        return None
    settings = {"numerics": options.numerics, "records": options.records}
    tuned = plait.tune(job.source, budget=options.budget, **settings)
    faster = partial(plait.compile(tuned), *job.arrays)
    tolerance = 1e-4 * float(job.expected.abs().max()) * (options.numerics == "relaxed")
    np.testing.assert_allclose(faster(), automatic(), rtol=0, atol=tolerance)
    turns = [in_turns({"automatic": automatic, "tuned": faster}, 1) for _ in range(options.turns)]
    seconds = {key: median(turn[key] for turn in turns) for key in turns[0]}
    gain = median(turn["automatic"] / turn["tuned"] for turn in turns)
    kept = " (same schedule)" * all(kernel.speedup == 1 for kernel in tuned.kernels)
    times = " | ".join(f"{1e3 * each:.3g}" for each in seconds.values())
    print(f"| {name} | {share:.0%} | {times} | {gain:.2f}{kept} | {tuned.status.trials} |")
    return gain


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
    gains = [gain for name in options.names or kernels() if (gain := speedup(name, options))]
    if gains:
        print(f"\nGeometric mean {geometric_mean(gains):.2f}, lowest {min(gains):.2f}.")


if __name__ == "__main__":
    main()
