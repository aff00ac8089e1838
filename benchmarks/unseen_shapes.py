"""Ten more workloads of other shapes, which no change to the scheduler has been timed on."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.workloads import (
    Workload,
    conv_bn,
    data,
    encoder_layer,
    kernel,
    model_of,
    product,
    row_norm,
    weights,
)


def dilated(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.leaky_relu(F.conv2d(x, weight, bias, padding=2, dilation=2))


def sequence(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.tanh(F.conv1d(x, weight, bias, padding=4))


def halved(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 2)


def gated(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def column_moments(x: Tensor) -> Tensor:
    return (x - x.mean(0)) * torch.rsqrt(x.var(0) + 1e-5)


def bottleneck() -> nn.Module:
    layers = conv_bn(88, 22, 1), nn.ReLU(), conv_bn(22, 22, 3), nn.ReLU(), conv_bn(22, 88, 1)
    return nn.Sequential(*layers, nn.ReLU())


UNSEEN_SHAPES: dict[str, Workload] = {
    "matmul_deep": product("cpu", 67, 131, 9001),
    "bmm_odd": product("cpu", 7, 201, 77, 143),
    "conv_dilated": kernel(
        "cpu",
        dilated,
        *(data(1, 6, 191, 173), weights(14, 6, 3, 3), data(14)),
        flops=2 * 191 * 173 * 14 * 54,
    ),
    "conv1d_batch": kernel(
        "cpu",
        sequence,
        *(data(96, 5, 411), weights(19, 5, 9), data(19)),
        flops=2 * 96 * 411 * 19 * 45,
    ),
    "avgpool_odd": kernel("cpu", halved, data(11, 13, 87, 119)),
    "layernorm_odd": row_norm("cpu", 7001, 211),
    "gated_batch1": kernel(
        "cpu", gated, data(1, 900), weights(2300, 900), weights(2300, 900), flops=4 * 900 * 2300
    ),
    "column_norm": kernel("cpu", column_moments, data(3001, 333)),
    "bottleneck": model_of(bottleneck, data(9, 88, 27, 27), 9 * 729 * 22 * (2 * 88 + 9 * 22)),
    "small_encoder": model_of(
        lambda: encoder_layer(120, 5, 300), data(6, 53, 120), 318 * 120 * (480 + 600 + 2 * 53)
    ),
}
