# pyright: reportMissingImports=false
"""Spells out the fused ops that PyTorch's transformer layers run in inference."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def attention(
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


def encoder_layer(x: Tensor, width: int, heads: int, *rest: Any, **named: Any) -> Tensor:
    """The fast path of `nn.TransformerEncoderLayer`."""
    projections, (use_gelu, norm_first, epsilon), weights = rest[:4], rest[4:7], rest[7:15]
    masking = dict(zip(("mask", "mask_type"), rest[15:])) | named

    def attend(x: Tensor) -> Tensor:
        return attention(x, x, x, width, heads, *projections, need_weights=False, **masking)[0]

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
