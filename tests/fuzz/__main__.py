"""The long mode: prints each failure, and then how often each directive was accepted."""

import argparse
import faulthandler
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from fuzz.programs import KINDS
from fuzz.tensor_cores import run_product
from fuzz.trial import SCHEDULES_FOR_EACH_PROGRAM, Tally, run_program
from plait.analysis import checker

RULES = ["check_order", "check_races", "check_folds", "check_points", "check_tensor", "check_cache"]


def switch_off(rule):
    if rule:
        setattr(checker, rule, lambda *_: None)


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description="Try random schedules.")
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed")
    parser.add_argument("--on", choices=KINDS, default="mixed", help="the kind of programs")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    parser.add_argument("--show", action="store_true", help="print each schedule")
    parser.add_argument("--without", choices=RULES, help="switch off one rule of the checker")
    parser.add_argument("--gpu", action="store_true", help="bind loops too, and run on cuda-sim")
    parser.add_argument(
        "--tensor-cores", action="store_true", help="try tensorized products instead"
    )
    options = parser.parse_args()
    faulthandler.enable()
    seeds = range(options.seed, options.seed + options.schedules // SCHEDULES_FOR_EACH_PROGRAM)
    total = Tally()
    with ProcessPoolExecutor(
        options.jobs, initializer=switch_off, initargs=[options.without]
    ) as pool:
        general = partial(run_program, gpu=options.gpu, kind=options.on)
        run = run_product if options.tensor_cores else general
        for tally in pool.map(partial(run, log=print if options.show else None), seeds):
            total.add(tally)
            print(*tally.failures, sep="\n", end="\n" * bool(tally.failures), flush=True)
            print(f"\r{total.schedules} schedules", end="", file=sys.stderr)
    print(file=sys.stderr)
    for name in sorted(total.tried):
        share = total.accepted[name] / max(total.tried[name], 1)
        print(f"{name:20}{total.tried[name]:7} tried{share:6.0%} accepted")
    print(f"{total.schedules - len(total.failures)} passed, {len(total.failures)} failed")
    return bool(total.failures)


if __name__ == "__main__":
    sys.exit(main())
