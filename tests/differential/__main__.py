"""The long mode: prints each failure, shrunk, and then how many programs each engine ran."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from differential.engines import available, difference
from differential.generate import generate, shrink
from plait.tuning.sandbox import Failed, Sandbox

_SECONDS = 120


def verdict(sandbox, program, engine, seed):
    try:
        return sandbox.call(_SECONDS, difference, program, engine, seed)
    except Failed as failure:
        return str(failure)


def run(seeds, options):
    counts = Counter()
    with closing(Sandbox()) as sandbox:
        for seed in seeds:
            program = generate(seed)
            for engine in options.engines if seed % options.every == 0 else options.engines[:1]:

                def fails(program, engine=engine, seed=seed):
                    return verdict(sandbox, program, engine, seed)

                found = fails(program)
                counts[
                    engine, "declined" if found is None else "failed" if found else "agreed"
                ] += 1
                if found:
                    small = shrink(program, fails)
                    print(f"// seed {seed}, {engine}: {fails(small) or found}\n{small}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="differential", description="Compare the engines.")
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first program's")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--engines", nargs="+", choices=available(), default=available())
    parser.add_argument("--every", type=int, default=1, help="thin out all but the first engine")
    options = parser.parse_args()
    seeds = iter(range(options.seed, options.seed + options.programs))
    with ThreadPoolExecutor(options.jobs) as pool:
        counts = sum(pool.map(run, [seeds] * options.jobs, [options] * options.jobs), Counter())
    for engine in options.engines:
        outcomes = (f"{counts[engine, each]} {each}" for each in ("agreed", "failed", "declined"))
        print(f"{engine}: {', '.join(outcomes)}")
    return any(outcome == "failed" for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
