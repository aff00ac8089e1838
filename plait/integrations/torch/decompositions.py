# pyright: reportMissingImports=false
"""Spells out the ATen ops that torch-mlir cannot lower, or lowers wrongly, in simpler ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from plait.integrations.torch.fast_paths import attention, encoder_layer

aten: Any = torch.ops.aten


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    packets = (getattr(aten, name) for name in "add sub mul div gt ge lt le eq ne".split())
    arithmetic = [op for packet in packets for op in (packet.Tensor, packet.Scalar)]
    scatters = aten.scatter.src, aten.scatter.value, aten.scatter_add.default
    along = [*scatters, aten.gather.default, aten._softmax.default]
    copies = aten.view_copy, aten.permute_copy, aten.narrow_copy, aten.unbind_copy
    usual = dict(get_decomposition_table())
    usual.pop(aten._unsafe_index_put.default, None)  # `_put` ends in it.
    return {
        **usual,
        **get_decompositions([aten.mkldnn_rnn_layer, *copies, aten.all.dims]),
        aten._to_copy.default: _converted,
        **{op: partial(_widened, op) for op in arithmetic},
        aten.fmod.Scalar: lambda x, divisor: x.fmod(torch.full_like(x * divisor, divisor)),
        **{op: partial(_along, op) for op in along},
        aten.scatter_reduce.two: _scattered,
        aten.linspace.default: _spaced,
        aten.pow.Tensor_Scalar: _power,
        aten.convolution.default: _convolved,
        aten.logcumsumexp.default: _log_cumulative_sum,
        aten._embedding_bag_forward_only.default: _weighted_bags,
        aten.index_put.default: _put,
        # torch-mlir's own reciprocal asserts that no element is zero.
        aten.reciprocal.default: lambda x: torch.ones_like(x) / x,
        aten.max_pool2d_with_indices.default: partial(_pooled, aten.max_pool2d_with_indices, 2),
        aten.max_pool3d_with_indices.default: partial(_pooled, aten.max_pool3d_with_indices, 3),
        aten.roll.default: _rolled,
        aten.constant_pad_nd.default: _padded,
        aten._native_multi_head_attention.default: attention,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
    }


def _converted(x: Tensor, **options: Any) -> Tensor:
    """torch-mlir takes a float to uint8 as if that were signed, which loses 128 and above."""
    if x.is_floating_point() and options.get("dtype") is torch.uint8:
        return aten._to_copy(x.int(), **options)
    return NotImplemented


def _widened(op: Any, *operands: Any, **options: Any) -> Tensor:
    """Arithmetic on uint8, done on int16, which holds every value as a signed number."""
    if all(getattr(each, "dtype", None) is not torch.uint8 for each in operands):
        return NotImplemented
    wide = [
        each.short() if getattr(each, "dtype", None) is torch.uint8 else each for each in operands
    ]
    result = op(*wide, **options)
    return result.to(torch.result_type(*operands[:2])) if result.dtype is torch.int16 else result


def _along(op: Any, x: Tensor, dim: int, *rest: Any, **options: Any) -> Tensor:
    """torch-mlir can crash on a dimension that counts from the end, and hang on a scalar's."""
    if x.ndim == 0 and not any(getattr(each, "ndim", 0) for each in rest):
        lifted = (each[None] if isinstance(each, Tensor) else each for each in rest)
        return op(x[None], 0, *lifted, **options)[0]
    return op(x, dim + x.ndim, *rest, **options) if -x.ndim <= dim < 0 else NotImplemented


def _scattered(
    x: Tensor, dim: int, index: Tensor, values: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """A mean of integers is rounded down. torch-mlir rounds it towards zero."""
    if reduce != "mean" or x.is_floating_point():
        return _along(
            aten.scatter_reduce.two, x, dim, index, values, reduce, include_self=include_self
        )
    total = x.scatter_reduce(dim, index, values, "sum", include_self=include_self)
    own = torch.full_like(x, include_self, dtype=torch.long)
    count = own.scatter_add(dim, index, torch.ones_like(index, dtype=torch.long))
    return total.div(count.clamp(min=1), rounding_mode="floor").to(x.dtype)


def _spaced(start: float, end: float, steps: int, **options: Any) -> Tensor:
    """Integers come from PyTorch itself, since the slightest other rounding changes some by one."""
    dtype = options.get("dtype")
    if dtype is None or dtype.is_floating_point:
        return NotImplemented
    with _disable_current_modes():
        values = torch.linspace(start, end, steps, **options)
    return aten.lift_fresh_copy(values)


def _power(x: Tensor, exponent: float) -> Tensor:
    """torch-mlir has no powers of integers."""
    if x.is_floating_point() or not isinstance(exponent, int | float):
        return NotImplemented
    base = x.to(torch.result_type(x, exponent))
    if base.is_floating_point():
        return base**exponent
    if exponent < 0:
        return NotImplemented
    result = base * 0 + 1
    for bit in f"{exponent:b}":
        result = result * result * base if bit == "1" else result * result
    return result


def _convolved(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    """torch-mlir fails on a depthwise transposed convolution. It is a plain one over an input with
    zeros between its cells."""
    if not transposed or groups == 1 or groups != x.shape[1]:
        return NotImplemented
    sides = range(2, x.ndim)
    each = (
        [*values] * (len(sides) // len(values))
        for values in (stride, padding, dilation, output_padding)
    )
    margins: list[int] = []
    for dim, step, cut, gap, extra in zip(sides, *each):
        shape = list(x.shape)
        shape[dim] = (shape[dim] - 1) * step + 1
        x = x.new_zeros(shape).slice_scatter(x, dim, step=step)
        margin = gap * (weight.shape[dim] - 1) - cut
        margins = [margin, margin + extra, *margins]
    turned = weight.flatten(0, 1).unsqueeze(1).flip([*sides])
    ones, zeros = [1] * len(sides), [0] * len(sides)
    return aten.convolution(
        _padded(x, margins), turned, bias, ones, zeros, dilation, False, zeros, groups
    )


def _pooled(op: Any, sides: int, x: Tensor, *window: Any) -> tuple[Tensor, ...]:
    """torch-mlir needs a batch dimension."""
    return tuple(y[0] for y in op(x[None], *window)) if x.ndim == sides + 1 else NotImplemented


def _log_cumulative_sum(x: Tensor, dim: int) -> Tensor:
    """A scan in doubling steps. torch-mlir takes each exponential, which soon overflows."""
    step = 1
    while x.ndim and step < (size := x.shape[dim]):
        earlier, later = x.narrow(dim, 0, size - step), x.narrow(dim, step, size - step)
        high, low = earlier.maximum(later), earlier.minimum(later)
        total = torch.where(high.isinf(), high, high + (low - high).exp().log1p())
        x, step = torch.cat([x.narrow(dim, 0, step), total], dim), 2 * step
    return x.clone()


def _weighted_bags(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_index: int = -1,
) -> tuple[Tensor, ...]:
    """For a sum, torch-mlir ignores the weights and the padding index."""
    if mode != 0 or (weights is None and padding_index < 0):
        return NotImplemented
    rows = functional.embedding(indices, table) * (1 if weights is None else weights[:, None])
    rows = rows.masked_fill(indices[:, None] == padding_index, 0)
    in_order = torch.arange(indices.shape[0], dtype=indices.dtype, device=indices.device)
    return aten._embedding_bag_forward_only(
        rows, in_order, offsets, False, mode, False, None, include_last_offset
    )


def _put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """torch-mlir takes a mask for positions, and does not count negative positions from the end."""
    given = {dim: each for dim, each in enumerate(indices) if each is not None}
    if not any(each.dtype in (torch.bool, torch.uint8) for each in given.values()):
        wrapped = {dim: at.where(at >= 0, at + x.shape[dim]) for dim, at in given.items()}
        return aten._unsafe_index_put(
            x, [*map(wrapped.get, range(len(indices)))], values, accumulate
        )
    (dim, mask), *others = given.items()
    if others or values.ndim > (trailing := x.ndim - dim - mask.ndim):
        return NotImplemented
    chosen = mask.bool().reshape(*mask.shape, *[1] * trailing)
    return torch.where(chosen, x + values if accumulate else values, x)


def _rolled(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    """torch-mlir does not wrap a shift that is longer than its dimension."""
    if not dims:
        return x.flatten().roll(shifts[0], 0).view(x.shape)
    sizes = [x.shape[dim] for dim in dims]
    if not x.numel() or all(-size < shift < size for shift, size in zip(shifts, sizes)):
        return NotImplemented
    return aten.roll(x, [shift % size for shift, size in zip(shifts, sizes)], dims)


def _padded(x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """With no `tensor.pad`. MLIR folds one into a strided insertion, such as a transposed
    convolution's, at the wrong offset."""
    sides = list(zip(reversed(range(x.ndim)), pad[::2], pad[1::2]))
    for dim, *both in sides:
        before, after = (each if each > 0 else 0 for each in both)
        if before or after:
            shape = list(x.shape)
            shape[dim] += before + after
            x = x.new_full(shape, value).slice_scatter(x, dim, before, before + x.shape[dim])
    for dim, before, after in sides:
        x = aten.slice(x, dim, -before if before < 0 else None, after if after < 0 else None)
    return x.clone()
