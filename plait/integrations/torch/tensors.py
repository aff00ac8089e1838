# pyright: reportMissingImports=false
"""Hands tensors to a kernel and takes them back, with no copy.

A kernel's arrays are row-major. A tensor in another layout crosses as its storage, and a stage at
the edge of the function gives the elements their places.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import optimization_hint

from plait.dialects.scalars import numpy_type
from plait.integrations.torch.edges import Layout, Permuted, Strided


def order_of(tensor: Tensor) -> Permuted | None:
    """The dimensions from outermost to innermost in storage, unless that is their own order."""
    strides = [optimization_hint(stride) for stride in tensor.stride()]
    varying = [d for d, size in enumerate(tensor.shape) if optimization_hint(size) > 1]
    moved = dict(zip(varying, sorted(varying, key=lambda d: -strides[d])))
    order = tuple(moved.get(d, d) for d in range(tensor.ndim))
    return Permuted(order) if list(order) != sorted(order) else None


def layout_of(tensor: Tensor, static: bool) -> Layout | None:
    """None if it is row-major, or must be copied: it has gaps, and they may change."""
    if tensor.is_contiguous():
        return None
    if (permuted := order_of(tensor)) and tensor.permute(permuted.order).is_contiguous():
        return permuted
    return Strided(tuple(tensor.shape), tensor.stride()) if static else None


def storage_of(tensor: Tensor, layout: Layout | None) -> Tensor:
    match layout:
        case Permuted(order):
            return tensor.permute(order)
        case Strided():
            return tensor.as_strided([layout.span], [1])
    return tensor


def to_array(tensor: Tensor) -> Any:
    """MLIR's integers are signless, and `Tensor.numpy` knows no bf16."""
    if tensor.dtype is torch.uint8:
        tensor = tensor.view(torch.int8)
    if not tensor.is_cpu:
        return tensor.detach()
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(numpy_type("bf16"))
    return tensor.numpy(force=True)


def to_tensor(array: Any, dtype: torch.dtype, layout: Permuted | None) -> Tensor:
    if isinstance(array, np.ndarray):
        tensor = torch.from_numpy(array.view(np.int16) if dtype is torch.bfloat16 else array)
    else:
        tensor = torch.from_dlpack(array)
    if tensor.dtype is not dtype:
        tensor = tensor.view(dtype).detach()
    return tensor.permute(layout.inverse).detach() if layout else tensor
