"""The long mode: prints each failure, and then the counts."""

import sys

from campaign import parser_for, tally

from series_fuzz.comparison import difference


def outcomes(seed, verdict):
    if found := verdict(difference, seed):
        print(f"seed {seed}: {found}", flush=True)
    yield "failed" if found else "agreed"


def main():
    parser = parser_for("series_fuzz", "Check series of contractions.", "program", 200)
    counts = tally(outcomes, parser.parse_args())
    print(", ".join(f"{counts[each]} {each}" for each in ("agreed", "failed")))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
