"""Turns LLVM IR into machine code, and calls it."""

from plait.runtime.executable import Executable
from plait.runtime.gpu_executable import GpuExecutable

__all__ = ["Executable", "GpuExecutable"]
