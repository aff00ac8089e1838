# pyright: reportMissingImports=false
"""Spells out the ATen ops that torch-mlir cannot lower, or lowers wrongly, in simpler ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from torch_mlir.extras.fx_decomp_util import get_decomposition_table


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(get_decomposition_table())
