"""How every benchmark takes a time: contenders take turns, and a figure is a median of medians."""

import time
from collections.abc import Callable, Mapping
from statistics import median

TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.1
"""For the last contender's threads to stop spinning."""


def one_turn(call: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def in_turns(
    calls: Mapping[str, Callable[[], object]],
    turns: int = 5,
    turn: Callable[[Callable[[], object]], float] = one_turn,
) -> dict[str, float]:
    """Seconds for each call."""
    rounds = [{name: turn(call) for name, call in calls.items()} for _ in range(turns)]
    return {name: median(each[name] for each in rounds) for name in calls}
