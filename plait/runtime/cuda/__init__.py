"""Runs kernels on an NVIDIA card through PyCUDA, which is imported only when a card is needed."""

from plait.runtime.cuda.arrays import DeviceArray
from plait.runtime.cuda.card import Card
from plait.runtime.cuda.context import release_memory
from plait.runtime.cuda.driver import present_target

__all__ = ["Card", "DeviceArray", "present_target", "release_memory"]
