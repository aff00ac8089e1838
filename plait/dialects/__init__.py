"""Operations, attributes and their verifiers. Importing this package defines every op."""

from plait.dialects import (
    affine,
    arith,
    fixed,
    func,
    gpu_ops,
    linalg,
    linalg_pack,
    loop,
    math,
    memref,
    scf,
    sched,
    te,
    tensor,
    tm_tensor,
    vector,
)

__all__ = [
    "affine",
    "arith",
    "fixed",
    "func",
    "gpu_ops",
    "linalg",
    "linalg_pack",
    "loop",
    "math",
    "memref",
    "scf",
    "sched",
    "te",
    "tensor",
    "tm_tensor",
    "vector",
]
