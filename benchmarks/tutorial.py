"""Times each step of docs/scheduling.md, in turns with NumPy's version of the same program."""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "scheduling.md"


def blur(image: np.ndarray) -> np.ndarray:
    across = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def seconds(call: Callable[[], object]) -> float:
    time.sleep(0.2)  # The other contender's threads stop spinning.
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    names: dict[str, Any] = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names)
    for step, (kernel, inputs) in names["steps"].items():
        peer = blur if step.startswith("blur") else np.matmul
        turns = [[seconds(partial(f, *inputs)) for f in (kernel, peer)] for _ in range(3)]
        ours, theirs = map(median, zip(*turns))
        print(f"{step:24}{1e3 * ours:10.2f} ms{theirs / ours:8.2f} of NumPy's speed")


if __name__ == "__main__":
    main()
