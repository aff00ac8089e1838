"""The long mode: prints each failure with its network, and then the counts."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from layer_fuzz.comparison import difference
from layer_fuzz.layers import generate
from plait.tuning.sandbox import Failed, Sandbox

_SECONDS = 120


def run(seeds):
    counts = Counter()
    with closing(Sandbox()) as sandbox:
        for seed in seeds:
            try:
                found = sandbox.call(_SECONDS, difference, seed)
            except Failed as failure:
                found = str(failure)
            counts["failed" if found else "agreed"] += 1
            if found:
                network, x = generate(seed)
                print(f"seed {seed}, on {tuple(x.shape)}: {found}\n{network}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="layer_fuzz", description="Compare networks' results.")
    parser.add_argument("--networks", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="the first network's")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    seeds = iter(range(options.seed, options.seed + options.networks))
    with ThreadPoolExecutor(options.jobs) as pool:
        counts = sum(pool.map(run, [seeds] * options.jobs), Counter())
    print(", ".join(f"{counts[each]} {each}" for each in ("agreed", "failed")))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
