"""Workloads that the scheduler was not developed on: odd sizes, few channels, batch 1 and large."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.workloads import (
    Workload,
    conv_bn,
    data,
    heads_of,
    kernel,
    model_of,
    product,
    softmax,
    weights,
)


def first_layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.silu(F.conv2d(x, weight, bias, padding=2))


def pointwise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.relu6(F.conv2d(x, weight, bias))


def max_pool(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 3, 2, 1)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.silu(F.group_norm(x, 8, weight, bias))


def perceptron() -> nn.Module:
    return nn.Sequential(
        nn.Linear(1001, 1500), nn.ReLU(), nn.Linear(1500, 777), nn.ReLU(), nn.Linear(777, 30)
    )


def separable_net() -> nn.Module:
    layers = [conv_bn(3, 24, 3, 2), nn.ReLU6()]
    for inputs, outputs, stride in [(24, 40, 1), (40, 72, 2), (72, 72, 1), (72, 136, 2)]:
        layers += [conv_bn(inputs, inputs, 3, stride, inputs), nn.ReLU6()]
        layers += [conv_bn(inputs, outputs, 1), nn.ReLU6()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


OTHER_SHAPES: dict[str, Workload] = {
    "matmul_tall": product("cpu", 20_001, 37, 213),
    "bmm_small": product("cpu", 600, 23, 29, 31),
    "conv5x5_rgb": kernel(
        "cpu",
        first_layer,
        *(data(4, 3, 101, 147), weights(10, 3, 5, 5), data(10)),
        flops=2 * 4 * 101 * 147 * 10 * 75,
    ),
    "conv1x1_batch": kernel(
        "cpu",
        pointwise,
        *(data(48, 144, 13, 13), weights(88, 144, 1, 1), data(88)),
        flops=2 * 48 * 169 * 144 * 88,
    ),
    "maxpool_odd": kernel("cpu", max_pool, data(6, 20, 113, 99)),
    "softmax_short": kernel("cpu", softmax, data(60_000, 37)),
    "group_norm": kernel("cpu", group_norm, data(3, 96, 45, 45), data(96), data(96)),
    "odd_attention": heads_of("cpu", 5, 333, torch.float32),
    "mlp_batch1": model_of(perceptron, data(1, 1001), 1001 * 1500 + 1500 * 777 + 777 * 30),
    "separable_net": model_of(separable_net, data(5, 3, 123, 123), 81_000_000),
}
