"""Verifies a module."""

from xdsl.ir import Operation


def verify(module: Operation) -> None:
    for op in module.walk():
        op.verify_()
