"""Compares a network's scheduled results with its unscheduled one, and that with PyTorch's."""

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


def _exported(network, x):
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return str(fx.export_and_import(network, x, output_type="linalg-on-tensors"))


def difference(seed):
    """Empty if all agree, and None if torch-mlir cannot export the network."""
    (network, x), random = generate(seed), Random(f"cpu {seed}")
    try:
        source = _exported(network, x)
    except Exception:
        return None
    plain = plait.compile(source, auto=False)(x.numpy())
    if found := _ROUNDING.mismatch(plain, network(x).detach().numpy()):
        return f"unscheduled, beside PyTorch: {found}"
    for numerics, tolerance in ("strict", Tolerance(0, 0)), ("relaxed", _ROUNDING):
        at_end, target = random.random() < 0.75, cpu_target(random)
        with guarding(at_end, apart=random.random() < 0.75):
            kernel = plait.compile(source, target=target, numerics=numerics, threads=2)
            if found := tolerance.mismatch(kernel(guarded_copy(x.numpy(), at_end)), plain):
                return f"{numerics} on {target}: {found}"
    return ""
