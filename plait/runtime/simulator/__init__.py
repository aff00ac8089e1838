"""Runs a GPU program's kernels on this host, and reports races and other faults."""

from plait.runtime.simulator.device import Simulator

__all__ = ["Simulator"]
