"""Compares a network's scheduled results with its unscheduled one, and the back end's with eager's.

A plain export is not compared with eager, since torch-mlir gets a few layers wrong.
"""

import warnings
from random import Random

import torch
from differential.engines import cpu_target
from differential.guards import guarded_copy, guarding
from torch_mlir import fx

import plait
from layer_fuzz.layers import generate
from plait.api.comparison import Tolerance

_ROUNDING = Tolerance(rtol=2e-3)


def _scheduled(network, x, random):
    source = str(fx.export_and_import(network, x, output_type="linalg-on-tensors"))
    plain = plait.compile(source, auto=False)(x.numpy())
    for numerics, tolerance in ("strict", Tolerance(0, 0)), ("relaxed", _ROUNDING):
        at_end, target = random.random() < 0.75, cpu_target(random)
        with guarding(at_end, apart=random.random() < 0.75):
            kernel = plait.compile(source, target=target, numerics=numerics, threads=2)
            if found := tolerance.mismatch(kernel(guarded_copy(x.numpy(), at_end)), plain):
                return f"{numerics} on {target}: {found}"
    return ""


def _through_back_end(network, x, random):
    torch.compiler.reset()
    settings = {"dynamic": random.random() < 0.3, "options": {"freeze": random.random() < 0.5}}
    compiled = torch.compile(network, backend="plait", fullgraph=True, **settings)
    found = _ROUNDING.mismatch(compiled(x).numpy(), network(x).numpy())
    return f"the back end, with {settings}: {found}" if found else ""


def difference(seed):
    """Empty if all agree."""
    case = *generate(seed), Random(f"cpu {seed}")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return _scheduled(*case) or _through_back_end(*case)
