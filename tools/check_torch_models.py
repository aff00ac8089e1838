"""Exports small PyTorch models with torch-mlir, compiles them, and compares with PyTorch.

    python tools/check_torch_models.py [MODEL ...]

Each model is compiled under both numerics. Its error is the largest difference from PyTorch's
float64 result, over that result's RMS. Under strict it must also give the bits of `auto=False`.
This needs `pip install torch torch-mlir`.
"""

from __future__ import annotations

import copy
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_mlir import fx

import plait

TOLERANCE = 1e-4


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.stage(*n) for n in [(3, 8), (8, 16), (16, 32)])
        self.transposed = nn.ConvTranspose2d(32, 16, 2, stride=2)
        self.up = nn.ModuleList([self.stage(32, 16), self.stage(24, 8)])
        self.head = nn.Conv2d(8, 2, 1)

    @staticmethod
    def stage(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return nn.Sequential(convolution, nn.GroupNorm(2, outputs), nn.LeakyReLU(0.1))

    def forward(self, x: Tensor) -> Tensor:
        full = self.down[0](x)
        half = self.down[1](F.max_pool2d(full, 2))
        x = self.down[2](F.avg_pool2d(half, 2))
        x = self.up[0](torch.cat([half, self.transposed(x)], 1))
        x = F.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([full, x], 1)))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(10, 24), nn.GRUCell(24, 17)

    def forward(self, x: Tensor) -> Tensor:
        state, top, tops = None, None, []
        for step in x.unbind(1):
            state = self.lstm(step, state)
            top = self.gru(state[0], top)
            tops.append(top)
        return torch.stack(tops, 1)


class EfficientNetBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.expand = nn.Sequential(
            *(nn.Conv2d(12, 48, 1), nn.BatchNorm2d(48), nn.SiLU()),
            *(nn.Conv2d(48, 48, 5, padding=2, groups=48), nn.BatchNorm2d(48), nn.SiLU()),
        )
        self.excite = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(48, 3, 1), nn.SiLU(), nn.Conv2d(3, 48, 1)
        )
        self.project = nn.Conv2d(48, 12, 1)

    def forward(self, x: Tensor) -> Tensor:
        wide = self.expand(x)
        return x + self.project(wide * self.excite(wide).sigmoid())


def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """Attention over (batch, position, head, feature), with the heads joined again."""
    scores = torch.einsum("bihd,bjhd->bhij", q, k) * q.shape[-1] ** -0.5
    if causal:
        at = torch.arange(q.shape[1])
        scores = scores.masked_fill(at[:, None] < at, -torch.inf)
    return (scores.softmax(-1) @ v.transpose(1, 2)).transpose(1, 2).flatten(2)


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 32, 4, stride=4)
        self.token = nn.Parameter(torch.randn(1, 1, 32))
        self.positions = nn.Parameter(torch.randn(1, 17, 32))
        self.qkv = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 96))
        self.mlp = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))
        self.head = nn.Linear(32, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        x = x + attend(*self.qkv(x).unflatten(2, (3, 4, 8)).unbind(2))
        return self.head((x + self.mlp(x))[:, 0])


class ConvNeXtBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 24, 2, stride=2)
        self.depthwise = nn.Conv2d(24, 24, 7, padding=3, groups=24)
        self.mlp = nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 96), nn.GELU(), nn.Linear(96, 24))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        return x + self.mlp(self.depthwise(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class LlamaBlock(nn.Module):
    """RMS norm, rotary embedding, two query heads for each key head, and a gated MLP."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 32), nn.RMSNorm(32, eps=1e-3)
        self.qkv, self.up, self.down = nn.Linear(32, 64), nn.Linear(32, 112), nn.Linear(56, 32)
        self.frequencies = nn.Parameter(100 ** -(torch.arange(8) % 4 / 4))

    def rotate(self, x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[1])[:, None, None] * self.frequencies
        return x * angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angles.sin()

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (8, 8)).split([4, 2, 2], 2)
        k, v = self.rotate(k).repeat_interleave(2, 2), v.repeat_interleave(2, 2)
        x = x + attend(self.rotate(q), k, v, causal=True)
        gate, value = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


class WaveNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv1d(8, 16, 2, dilation=2**n) for n in range(4))

    def forward(self, x: Tensor) -> Tensor:
        for n, layer in enumerate(self.layers):
            value, gate = layer(F.pad(x, (2**n, 0))).chunk(2, 1)
            x = x + value.tanh() * gate.sigmoid()
        return x


def shuffle_net() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(12, 24, 1, groups=3), nn.ReLU(), nn.ChannelShuffle(3)),
        *(nn.Conv2d(24, 24, 3, 2, 1, groups=24), nn.InstanceNorm2d(24, affine=True)),
        *(nn.Conv2d(24, 12, 3, padding=1, groups=2), nn.Hardswish(), nn.PixelShuffle(2)),
    )


def video_net() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv3d(2, 8, 3, padding=1), nn.BatchNorm3d(8), nn.ELU(), nn.MaxPool3d(2)),
        *(nn.Conv3d(8, 6, (1, 3, 3), stride=(1, 2, 2)), nn.Flatten(), nn.Linear(72, 5)),
    )


MODELS: dict[str, Callable[[], tuple[nn.Module, Tensor]]] = {
    "unet": lambda: (UNet(), torch.randn(1, 3, 24, 20)),
    "lstm_gru": lambda: (Recurrent(), torch.randn(3, 4, 10)),
    "efficientnet": lambda: (EfficientNetBlock(), torch.randn(2, 12, 14, 14)),
    "vit": lambda: (VisionTransformer(), torch.randn(2, 3, 16, 16)),
    "convnext": lambda: (ConvNeXtBlock(), torch.randn(2, 3, 28, 28)),
    "llama": lambda: (LlamaBlock(), torch.randint(50, (2, 13))),
    "wavenet": lambda: (WaveNet(), torch.randn(2, 8, 101)),
    "shufflenet": lambda: (shuffle_net(), torch.randn(2, 12, 15, 15)),
    "video": lambda: (video_net(), torch.randn(2, 2, 6, 12, 12)),
}


@torch.no_grad()
def check(name: str) -> bool:
    """Print a row for each numerics, and say whether both are right."""
    torch.manual_seed(0)
    model, x = MODELS[name]()
    text = str(fx.export_and_import(model.eval(), x, output_type="linalg-on-tensors"))
    expected = copy.deepcopy(model).double()(x.double() if x.is_floating_point() else x).numpy()
    unscheduled = plait.compile(text, auto=False)(x.numpy())
    passed = True
    for numerics in ("strict", "relaxed"):
        start = time.perf_counter()
        kernel = plait.compile(text, numerics=numerics)
        seconds = time.perf_counter() - start
        result = kernel(x.numpy())
        error = np.abs(result - expected).max() / np.sqrt(np.square(expected).mean())
        verdict = "ok" if error < TOLERANCE else "WRONG"
        if numerics == "strict" and result.tobytes() != unscheduled.tobytes():
            verdict = "DIFFERS from auto=False"
        print(f"{name:14}{numerics:9}error {error:.1e}  compiled in {seconds:4.1f} s  {verdict}")
        passed &= verdict == "ok"
    return passed


if __name__ == "__main__":
    names = sys.argv[1:] or list(MODELS)
    if unknown := set(names) - set(MODELS):
        sys.exit(f"no model is called {min(unknown)}; there are {', '.join(MODELS)}")
    verdicts = [check(name) for name in names]
    sys.exit(not all(verdicts))
