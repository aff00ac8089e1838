"""Prints the tables of docs/performance.md. It needs the `bench` extra, and an idle machine."""

import argparse
import os
import warnings
from functools import partial
from pathlib import Path
from statistics import median, quantiles

# These would pin OpenBLAS to an older kernel as NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import torch

import plait
from benchmarks import chart, costs, limits, speed
from benchmarks.contenders import CONTENDERS
from benchmarks.gpu_shapes import GPU_SHAPES, UNSEEN_GPU_SHAPES
from benchmarks.other_shapes import OTHER_SHAPES
from benchmarks.timing import one_turn
from benchmarks.unseen_shapes import UNSEEN_SHAPES
from benchmarks.workloads import WORKLOADS
from plait.targets import host, resolve

PARTS = ["main", "other", "unseen", "peaks", "costs"]
PAIRS = 51


def peaks() -> None:
    """The matrix product beside the FMA peak, on this host's widest vectors and on AVX2. A shared
    machine's speed drifts, so each share is of the peak in the same turn."""
    job, flops = speed.prepare("matmul", WORKLOADS["matmul_1024"]), WORKLOADS["matmul_1024"].flops
    print("| Target | FMA peak, GFLOP/s | matmul_1024, GFLOP/s | Share | Its quartiles |")
    print("|---|--:|--:|--:|--:|")
    has_avx512 = "avx512f" in host().features
    for name in ["cpu", *[f"cpu:{host().triple}:x86-64-v3"] * has_avx512]:
        peak, operations = limits.multiply_adds(resolve(name))
        product = partial(plait.compile(job.source, target=name), *job.arrays)
        turns = [(operations / one_turn(peak), flops / one_turn(product)) for _ in range(PAIRS)]
        most, ours = (median(rates) / 1e9 for rates in zip(*turns))
        low, share, high = quantiles(reached / limit for limit, reached in turns)
        print(f"| {name} | {most:.0f} | {ours:.0f} | {share:.0%} | {low:.0%}, {high:.0%} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads, or parts: {', '.join(PARTS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--with", dest="contenders", nargs="+", choices=list(CONTENDERS))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="draw the main table here")
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    other, unseen = (OTHER_SHAPES, UNSEEN_SHAPES) if on_cpu else (GPU_SHAPES, UNSEEN_GPU_SHAPES)
    known = WORKLOADS | other | unseen
    if unknown := set(options.names) - {*PARTS, *known}:
        parser.error(f"there is no workload or part '{min(unknown)}'")
    names = options.names or (PARTS if on_cpu else PARTS[:3])
    contenders = options.contenders or (
        list(CONTENDERS) if on_cpu else ["plait", "eager", "inductor"]
    )
    table = partial(speed.table, device=options.device, contenders=contenders, turns=options.turns)
    own = {name: each for name, each in WORKLOADS.items() if each.devices[0] == options.device}
    machine = f"{host().cpu}, {host().cores} cores" if on_cpu else torch.cuda.get_device_name()
    print(f"On {machine}\n")

    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    # On a card, the fused encoder layer's result is further from the plain one's than is tolerated.
    torch.backends.mha.set_fastpath_enabled(on_cpu)
    if chosen := {name: known[name] for name in names if name in known}:
        table(chosen)
    if "main" in names:
        rows = table(own)
        if options.chart:
            chart.draw(rows, machine, options.chart)
    if "other" in names:
        table(other)
    if "unseen" in names:
        table(unseen)
    if "peaks" in names:
        peaks()
    if "costs" in names:
        costs.report(own)


if __name__ == "__main__":
    main()
