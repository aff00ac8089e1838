"""The speed table: plait beside its peers and the machine's limits, on the same inputs."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import torch

from benchmarks import limits
from benchmarks.contenders import CONTENDERS, Job
from benchmarks.timing import in_turns, one_turn
from benchmarks.workloads import Workload
from plait.targets import host

TOLERANCE = {torch.float32: 1e-4, torch.float16: 5e-3}
"""On |result - expected| / |expected|, where `expected` is PyTorch's in the next wider type."""


@dataclass(frozen=True)
class Row:
    name: str
    seconds: Mapping[str, float]
    limit: tuple[float, str] | None
    """The least time that the machine could take, and what sets it."""

    @property
    def fastest_peer(self) -> str:
        peers = (name for name in self.seconds if not name.startswith("plait"))
        return min(peers, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds["plait"]

    def __str__(self) -> str:
        peer, ms = self.fastest_peer, {name: f"{1e3 * s:.3g}" for name, s in self.seconds.items()}
        share = (
            f"{self.limit[0] / self.seconds['plait']:.0%} of {self.limit[1]}" if self.limit else ""
        )
        cells = self.name, ms["plait"], ms.get("plait-strict", ""), f"{ms[peer]} {peer}"
        return f"| {' | '.join(cells)} | {self.ratio:.2f} | {share} |"


def prepare(name: str, workload: Workload, device: str = "cpu") -> Job:
    module, inputs = workload.build()
    module, inputs = module.to(device), tuple(x.to(device) for x in inputs)
    wide = torch.float64 if inputs[0].dtype == torch.float32 else torch.float32
    return Job(name, module, inputs, copy.deepcopy(module).to(wide)(*(x.to(wide) for x in inputs)))


def _checked(job: Job, name: str, call: Callable[[], object]) -> Callable[[], object]:
    got = torch.from_dlpack(call()) if job.on_gpu else torch.tensor(np.asarray(call()))
    error = float((got - job.expected).norm() / job.expected.norm())
    if not error <= TOLERANCE[job.inputs[0].dtype]:
        raise SystemExit(f"{name} is wrong on {job.name}: its relative error is {error:.1e}")
    return call


def _turn_on_a_card(call: Callable[[], object]) -> float:
    from triton.testing import do_bench

    return do_bench(call, return_mode="median") / 1e3


def measure(job: Job, flops: int, contenders: Sequence[str], turns: int) -> Row:
    made = ((name, CONTENDERS[name](job)) for name in contenders)
    calls = {name: _checked(job, name, call) for name, call in made if call}
    if job.on_gpu:
        return Row(job.name, in_turns(calls, turns, _turn_on_a_card), None)
    read = sum(x.nbytes for x in (*job.inputs, *job.module.parameters()))
    passes = limits.plain_passes(read, 4 * job.expected.numel())
    calls["FMA"], peak_flops = limits.multiply_adds(host())
    seconds = in_turns(calls | passes, turns, one_turn)
    memory, arithmetic = min(map(seconds.pop, passes)), seconds.pop("FMA") * flops / peak_flops
    return Row(job.name, seconds, max((memory, "memory"), (arithmetic, "FMA")))


def table(
    workloads: Mapping[str, Workload], device: str, contenders: Sequence[str], turns: int
) -> list[Row]:
    """It is printed as Markdown, a row at a time."""
    print("| Workload | plait, ms | Strict, ms | Fastest peer, ms | Ratio | Share of the limit |")
    print("|---|--:|--:|---|--:|---|")
    rows = []
    for name, workload in workloads.items():
        rows.append(measure(prepare(name, workload, device), workload.flops, contenders, turns))
        print(rows[-1], flush=True)
    ratios = [row.ratio for row in rows]
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}.", end=" ")
    if "plait-strict" in contenders:
        strict = geometric_mean(row.seconds["plait"] / row.seconds["plait-strict"] for row in rows)
        print(f"Strict runs at {strict:.2f} of relaxed.", end="")
    print("\n")
    return rows
