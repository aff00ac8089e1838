"""Times each step of docs/scheduling.md, in turns with NumPy's version of the same program."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import in_turns

PAGE = Path(__file__).parents[1] / "docs" / "scheduling.md"


def blur(image: np.ndarray) -> np.ndarray:
    across = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def main() -> None:
    names: dict[str, Any] = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names)
    for step, (kernel, inputs) in names["steps"].items():
        peer = blur if step.startswith("blur") else np.matmul
        calls = {"plait": partial(kernel, *inputs), "NumPy": partial(peer, *inputs)}
        ours, theirs = in_turns(calls, 3 if "plain" not in step else 1).values()
        print(f"{step:24}{1e3 * ours:10.2f} ms{theirs / ours:8.2f} of NumPy's speed")


if __name__ == "__main__":
    main()
