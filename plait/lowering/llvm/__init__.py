"""Translates the last MLIR level (scf, vector and flat memrefs) to LLVM IR."""

from plait.lowering.llvm.module import translate

__all__ = ["translate"]
