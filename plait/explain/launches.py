"""Where a GPU program's launches start, and where their threads wait for each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from plait.nest.tree import Node
from plait.transforms.launches import Plan
from plait.transforms.launches.barriers import Barriers


def launch_notes(plan: Plan) -> dict[Node, list[str]]:
    notes: dict[Node, list[str]] = defaultdict(list)
    for root, launch in plan.launches.items():
        shape = f"{_sizes(launch.grid)} blocks of {_sizes(launch.block)} threads"
        notes[root].append(f"launch: {'one thread' if launch.is_sequential else shape}")
        barriers = Barriers(launch)
        for node in barriers.before:
            notes[node].append("after a barrier")
        for node in barriers.before_test:
            notes[node].append("a barrier before each test")
    for node in plan.host_work:
        notes[node].append("on the host")
    return notes


def _sizes(sizes: Iterable[int | None]) -> str:
    return " x ".join("?" if n is None else str(n) for n in sizes).removesuffix(" x 1 x 1")
