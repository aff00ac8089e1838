"""The long mode: prints each failure with its network, and then the counts."""

import sys

from campaign import parser_for, tally

from layer_fuzz.comparison import difference
from layer_fuzz.layers import generate


def outcomes(seed, verdict):
    if found := verdict(difference, seed):
        network, x = generate(seed)
        print(f"seed {seed}, on {tuple(x.shape)}: {found}\n{network}", flush=True)
    yield "failed" if found else "agreed"


def main():
    parser = parser_for("layer_fuzz", "Compare networks' results.", "network", 50)
    counts = tally(outcomes, parser.parse_args())
    print(", ".join(f"{counts[each]} {each}" for each in ("agreed", "failed")))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
