"""The reference: runs input and te programs on NumPy, sharing no code with the compiler.

Importing a dialect's module enters its ops in `machine.RULES`.
"""

from plait.interpreter import affine, arith, fixed, linalg, memref, scf, te, tensor  # noqa: F401
from plait.interpreter.program import Interpreted, interpret

__all__ = ["Interpreted", "interpret"]
