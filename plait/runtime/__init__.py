"""Turns LLVM IR into machine code, and calls it."""

from plait.runtime.executable import Executable
from plait.runtime.translation import Translation

__all__ = ["Executable", "Translation"]
