"""Lowering to LLVM IR."""
