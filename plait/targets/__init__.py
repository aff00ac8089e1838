"""Machine descriptions."""

from plait.targets.cpu import CpuTarget, host, require_runnable, resolve

__all__ = ["CpuTarget", "host", "require_runnable", "resolve"]
