"""Turns LLVM IR into machine code, and calls it."""

from plait.runtime.executable import Executable

__all__ = ["Executable"]
