"""The long mode: prints one failure of each kind, and then the counts."""

import argparse
import signal
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from random import Random

from text_fuzz import judge
from text_fuzz.damage import damaged
from text_fuzz.sentences import sentence

_SECONDS = 5


def hang(*_):
    raise SystemExit(f"no answer in {_SECONDS} s")


def run(seed):
    """The outcome, and for a failure its report."""
    make = sentence if seed % 3 == 0 else damaged
    text = make(Random(seed))
    signal.signal(signal.SIGALRM, hang)
    signal.alarm(_SECONDS)
    try:
        return f"{make.__name__}: {judge(text)}", ""
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"failed: {type(error).__name__} in {place.name}, line {place.lineno}"
        return kind, f"// seed {seed}, {kind}\n{text}\n{traceback.format_exc(-3)}"
    finally:
        signal.alarm(0)


def main():
    parser = argparse.ArgumentParser(prog="text_fuzz", description="Fuzz the parser.")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the first file's")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    options = parser.parse_args()
    seeds, counts = range(options.seed, options.seed + options.files), Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for outcome, report in pool.map(run, seeds, chunksize=200):
            if report and outcome not in counts:
                print(report, flush=True)
            counts[outcome] += 1
    print(*(f"{count:7} {outcome}" for outcome, count in sorted(counts.items())), sep="\n")
    return any(outcome.startswith("failed") for outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
