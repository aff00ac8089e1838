# pyright: reportMissingImports=false
"""Spells out the ATen ops that torch-mlir cannot lower, or lowers wrongly, in simpler ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten: Any = torch.ops.aten


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    packets = (getattr(aten, name) for name in "add sub mul div gt ge lt le eq ne".split())
    arithmetic = [op for packet in packets for op in (packet.Tensor, packet.Scalar)]
    return {
        **get_decomposition_table(),
        **get_decompositions([aten.mkldnn_rnn_layer]),
        aten._to_copy.default: _converted,
        **{op: partial(_widened, op) for op in arithmetic},
        aten.fmod.Scalar: lambda x, divisor: x.fmod(torch.full_like(x * divisor, divisor)),
        aten.roll.default: _rolled,
        aten.constant_pad_nd.default: _padded,
        aten._native_multi_head_attention.default: _attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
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


def _rolled(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    """torch-mlir does not wrap a shift that is longer than its dimension."""
    sizes = [x.shape[dim] for dim in dims] or [x.numel()]
    if all(statically_known_true(abs(shift) < size) for shift, size in zip(shifts, sizes)):
        return NotImplemented
    return get_decompositions([aten.roll])[aten.roll.default](x, shifts, dims)


def _padded(x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """With no `tensor.pad`. MLIR folds one into a strided insertion, such as a transposed
    convolution's, at the wrong offset."""
    for dim, before, after in zip(reversed(range(x.ndim)), pad[::2], pad[1::2]):
        if before < 0 or after < 0:
            x = aten.slice(x, dim, max(-before, 0), x.shape[dim] + min(after, 0))
        if before > 0 or after > 0:
            shape, start = list(x.shape), max(before, 0)
            shape[dim] += start + max(after, 0)
            x = x.new_full(shape, value).slice_scatter(x, dim, start, start + x.shape[dim])
    return x.clone()


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The fast path of `nn.MultiheadAttention`. A mask's true or nonzero entries are left out."""
    q, k, v = (
        functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2)
        for each in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3))
    )
    scores = q * (width // heads) ** -0.5 @ k.transpose(-1, -2)
    if mask is not None:
        by_key = mask_type == 1 and mask.ndim == 2
        scores = scores.masked_fill((mask[:, None, None] if by_key else mask) != 0, -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (weights.mean(1) if average_attn_weights else weights) if need_weights else None


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any, **named: Any) -> Tensor:
    """The fast path of `nn.TransformerEncoderLayer`."""
    projections, (use_gelu, norm_first, epsilon), weights = rest[:4], rest[4:7], rest[7:15]
    masking = dict(zip(("mask", "mask_type"), rest[15:])) | named

    def attend(x: Tensor) -> Tensor:
        return _attention(x, x, x, width, heads, *projections, need_weights=False, **masking)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, *weights[4:6])
        return functional.linear(
            functional.gelu(hidden) if use_gelu else hidden.relu(), *weights[6:]
        )

    for block, (scale, shift) in ((attend, weights[:2]), (feed_forward, weights[2:4])):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, shift, epsilon)
    return x
