"""Reads a length of time, such as `20s`, `1.5m` or `1h30m`."""

from __future__ import annotations

import math
import re

from plait.support.errors import PlaitError

_SECONDS = {"ms": 0.001, "min": 60, "s": 1, "m": 60, "h": 3600}
_PART = rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_SECONDS)})"


def seconds_of(budget: object) -> float:
    """A bare number is seconds."""
    seconds = math.nan
    if isinstance(budget, str):
        text = budget.strip()
        text += "s" * bool(re.fullmatch(r"[\d.]+", text))
        if re.fullmatch(f"(?:{_PART} ?)+", text):
            seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_PART, text))
    elif isinstance(budget, int | float) and not isinstance(budget, bool):
        seconds = budget
    if not 0 < seconds < 1e8:
        raise PlaitError(
            f"a budget is a positive time, such as 20s, 5m or 1h30m, and not {budget!r}"
        )
    return seconds
