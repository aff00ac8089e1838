"""The long mode: prints each failure, shrunk, and then how many programs each engine ran."""

import sys
from functools import partial

from campaign import parser_for, tally

from differential.engines import available, difference
from differential.generate import generate, shrink


def outcomes(options, seed, verdict):
    program = generate(seed)
    for engine in options.engines if seed % options.every == 0 else options.engines[:1]:

        def fails(program, engine=engine):
            return verdict(difference, program, engine, seed)

        if found := fails(program):
            small = shrink(program, fails)
            print(f"// seed {seed}, {engine}: {fails(small) or found}\n{small}", flush=True)
        yield engine, "declined" if found is None else "failed" if found else "agreed"


def main():
    parser = parser_for("differential", "Compare the engines.", "program", 200)
    parser.add_argument("--engines", nargs="+", choices=available(), default=available())
    parser.add_argument("--every", type=int, default=1, help="thin out all but the first engine")
    options = parser.parse_args()
    counts = tally(partial(outcomes, options), options)
    for engine in options.engines:
        figures = (f"{counts[engine, each]} {each}" for each in ("agreed", "failed", "declined"))
        print(f"{engine}: {', '.join(figures)}")
    return any(outcome == "failed" for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
