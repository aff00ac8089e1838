"""The reference: runs input, te and gpu programs on NumPy, sharing no code with the compiler.

Importing a dialect's module enters its ops in `machine.RULES`.
"""

from plait.interpreter import (  # noqa: F401
    affine,
    arith,
    collectives,
    fixed,
    gpu,
    linalg,
    memref,
    scf,
    te,
    tensor,
    tm_tensor,
    vector,
)
from plait.interpreter.program import Interpreted, evaluate, interpret

__all__ = ["Interpreted", "evaluate", "interpret"]
