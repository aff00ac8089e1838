"""The long mode: prints each failure, and then how often each directive was accepted."""

import argparse
import faulthandler
import sys
from concurrent.futures import ProcessPoolExecutor

from fuzz.directives import NAMES
from fuzz.trial import SCHEDULES_FOR_EACH_PROGRAM, Tally, run_program


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description="Try random schedules.")
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    parser.add_argument("--show", action="store_true", help="print one program's schedules")
    options = parser.parse_args()
    faulthandler.enable()
    seeds = range(options.seed, options.seed + options.schedules // SCHEDULES_FOR_EACH_PROGRAM)
    total = Tally()
    with ProcessPoolExecutor(options.jobs) as pool:
        shown = (run_program(options.seed, log=print) for _ in range(1))
        for tally in shown if options.show else pool.map(run_program, seeds):
            total.add(tally)
            print(*tally.failures, sep="\n", end="\n" * bool(tally.failures), flush=True)
            print(f"\r{total.schedules} schedules", end="", file=sys.stderr)
    print(file=sys.stderr)
    for name in NAMES:
        share = total.accepted[name] / max(total.tried[name], 1)
        print(f"{name:20}{total.tried[name]:7} tried{share:6.0%} accepted")
    print(f"{total.schedules - len(total.failures)} passed, {len(total.failures)} failed")
    return bool(total.failures)


if __name__ == "__main__":
    sys.exit(main())
