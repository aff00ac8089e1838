"""Translates the kernels of the last GPU level to LLVM IR for NVPTX."""

from plait.lowering.llvm.nvptx.module import translate_kernels

__all__ = ["translate_kernels"]
