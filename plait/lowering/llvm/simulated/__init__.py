"""Translates kernels to host code for the simulator, with a check before each access."""

from plait.lowering.llvm.simulated.module import translate_kernels

__all__ = ["translate_kernels"]
