"""More workloads for a card, beside the main table's large and even ones."""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import workloads
from benchmarks.other_shapes import first_layer, group_norm, max_pool, pointwise
from benchmarks.workloads import WORKLOADS, Workload, data, kernel, product, weights

_single, _half = partial(kernel, "cuda"), partial(kernel, "cuda", dtype=torch.float16)
_half_product = partial(product, "cuda", dtype=torch.float16)


def gated(x: Tensor, gate: Tensor) -> Tensor:
    return F.silu(gate) * x


def column_sums(x: Tensor) -> Tensor:
    return x.sum(dim=0)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def feed_forward(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return x + F.linear(F.relu(F.linear(x, up)), down)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous()


GPU_SHAPES: dict[str, Workload] = {
    "cuda_matmul_f16_1024": _half_product(1024, 1024, 1024),
    "cuda_matmul_f16_shallow": _half_product(16384, 3072, 768),
    "cuda_matmul_f16_ragged": _half_product(5000, 3000, 2200),
    "cuda_matmul_f16_odd": _half_product(2001, 2003, 1997),
    "cuda_matmul_f16_skinny": _half_product(16, 4096, 8192),
    "cuda_bmm_f16": _half_product(256, 512, 512, 64),
    "cuda_matmul_f32_1024": product("cuda", 1024, 1024, 1024),
    "cuda_matmul_f32_odd": product("cuda", 2001, 2003, 1997),
    "cuda_matmul_f32_skinny": product("cuda", 16, 4096, 4096),
    "cuda_linear_batch1": _half(F.linear, data(1, 8192), weights(8192, 8192)),
    "cuda_wide_attention": _half(workloads.attention, *[data(32, 4096, 128)] * 3),
    "cuda_short_attention": _half(workloads.attention, *[data(384, 197, 64)] * 3),
    "cuda_conv_stride2": _half(
        workloads.conv_stride2, data(64, 128, 56, 56), weights(256, 128, 3, 3)
    ),
    "cuda_conv1x1": _half(pointwise, data(64, 512, 28, 28), weights(128, 512, 1, 1), data(128)),
    "cuda_conv3x3_f32": _single(
        workloads.conv3x3_relu, data(32, 64, 56, 56), weights(64, 64, 3, 3), data(64)
    ),
    "cuda_softmax_short": _single(workloads.softmax, data(1_000_000, 37)),
    "cuda_softmax_long": _single(workloads.softmax, data(256, 128_000)),
    "cuda_softmax_f16": _half(workloads.softmax, data(65536, 1024)),
    "cuda_layernorm_f16": _half(workloads.layernorm, data(65536, 768), data(768), data(768)),
    "cuda_group_norm": _single(group_norm, data(16, 320, 64, 64), data(320), data(320)),
    "cuda_maxpool": _single(max_pool, data(64, 64, 112, 112)),
    "cuda_sum_sin": _single(workloads.sum_sin, weights(16384, 4096)),
    "cuda_column_sums": _single(column_sums, data(16384, 4096)),
    "cuda_gated": _half(gated, data(8192, 11008), data(8192, 11008)),
    "cuda_harris": _single(workloads.harris, data(6144, 8192)),
    **{
        f"cuda_{name}": replace(each, devices=("cuda",))
        for name, each in WORKLOADS.items()
        if len(each.devices) > 1
    },
}

UNSEEN_GPU_SHAPES: dict[str, Workload] = {
    "cuda_matmul_f16_deep": _half_product(768, 1280, 10240),
    "cuda_feed_forward": _half(
        feed_forward, data(6000, 1024), weights(4096, 1024), weights(1024, 4096)
    ),
    "cuda_bmm_f32": product("cuda", 96, 300, 260, 180),
    "cuda_odd_attention": _half(workloads.attention, *[data(48, 1500, 80)] * 3),
    "cuda_conv3x3_deep": _half(
        workloads.conv3x3_relu, data(48, 256, 14, 14), weights(256, 256, 3, 3), data(256)
    ),
    "cuda_conv5x5_rgb": _single(first_layer, data(32, 3, 224, 224), weights(32, 3, 5, 5), data(32)),
    "cuda_rms_norm": _single(rms_norm, data(20000, 2560), data(2560)),
    "cuda_softmax_odd": _single(workloads.softmax, data(100_000, 333)),
    "cuda_channels_last": _single(channels_last, data(32, 96, 100, 100)),
    "cuda_avgpool_odd": _single(workloads.avgpool, data(50, 70, 75, 75)),
}
"""Nothing in the scheduler is to be written or changed for these."""
