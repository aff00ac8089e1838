"""Draws a network: a few layers on an image of batch, channels, height and width.

Every layer is continuous in its input, so that results which were rounded differently stay close.
"""

from functools import partial
from random import Random

import torch
import torch.nn.functional as F
from torch import nn

_CHANNELS = 1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 40, 64, 96
_SIDES = 1, 2, 3, 5, 7, 8, 9, 13, 14, 16, 17, 28, 31, 32, 33, 56, 64, 65, 100, 130, 257
_MOST = 600_000
"""Elements of an image."""


class Call(nn.Module):
    """A function of the image, with its other arguments."""

    def __init__(self, function, *arguments, **keywords):
        super().__init__()
        self.name = function.__name__
        self.call = partial(function, **keywords)
        self.arguments = arguments

    def forward(self, x):
        return self.call(x, *self.arguments)

    def __repr__(self):
        return f"{self.name}{(*self.arguments, self.call.keywords)}"


class Joined(nn.Module):
    """Joins a layer's result with its input, in whichever way their shapes allow."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        y = self.layer(x)
        if all(own == 1 or own == size for own, size in zip(y.shape, x.shape)):
            return x + y if y.shape == x.shape else x * y.sigmoid()
        return torch.cat([x, y], 1)


def _groups(random, channels):
    return random.choice([n for n in (1, 1, 2, 4, 8, channels) if channels % n == 0])


def convolution(random, shape):
    groups = _groups(random, shape[1])
    outputs = groups * random.choice(_CHANNELS if groups < 8 else (1, 1, 2, 3))
    size = random.choice([(1, 1), (3, 3), (3, 3), (2, 2), (5, 5), (1, 7), (3, 1), (4, 4)])
    padding = tuple(random.choice([0, n // 2, n // 2, n - 1]) for n in size)
    stride, dilation = random.choice([1, 1, 2, 3, (1, 2)]), random.choice([1, 1, 1, 2])
    bias = random.random() < 0.7
    return nn.Conv2d(shape[1], outputs, size, stride, padding, dilation, groups, bias)


def transposed_convolution(random, shape):
    size, stride = random.choice([(2, 2), (4, 2), (3, 2), (3, 1), (3, 3), (5, 2), (1, 2), (4, 3)])
    padding, extra = random.randrange(size), random.randrange(stride)
    return nn.ConvTranspose2d(shape[1], random.choice(_CHANNELS), size, stride, padding, extra)


def pooling(random, shape):
    size = random.choice([2, 3, 3, 5])
    window = size, random.choice([1, 2, size]), random.randint(0, size // 2)
    result = random.choice([1, 1, 2, 3, 7])
    return random.choice(
        [nn.MaxPool2d(*window), nn.AvgPool2d(*window), nn.AdaptiveAvgPool2d(result)]
    )


def resizing(random, shape):
    mode = random.choice(["nearest", "bilinear"])
    if random.random() < 0.5:
        return nn.Upsample(scale_factor=random.choice([2, 3, 0.5]), mode=mode)
    return nn.Upsample([random.choice(_SIDES) for _ in range(2)], mode=mode)


def normalization(random, shape):
    return random.choice(
        [
            nn.BatchNorm2d(shape[1]),
            nn.GroupNorm(_groups(random, shape[1]), shape[1], eps=0.1),
            nn.LayerNorm(shape[random.randint(1, 3) :], eps=0.1),
            nn.Softmax(random.randrange(4)),
            nn.LogSoftmax(random.randrange(4)),
        ]
    )


def activation(random, shape):
    kinds = nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.Hardswish, nn.ELU, nn.Softplus, nn.Mish
    return random.choice(kinds)()


def reduction(random, shape):
    if random.random() < 0.2:
        return Call(torch.cumsum, random.randrange(4))
    axes = sorted(random.sample(range(4), random.randint(1, 3)))
    return Call(random.choice([torch.mean, torch.amax, torch.amin]), axes, keepdim=True)


def attend(x):
    return (x @ x.mT / x.shape[-1]).softmax(-1) @ x


def product(random, shape):
    return random.choice([nn.Linear(shape[3], random.choice(_SIDES)), Call(attend)])


def sliced(x, axis, start, step):
    return x[(slice(None),) * axis + (slice(start, None, step),)]


def movement(random, shape):
    axis, sides = random.randrange(4), [random.randint(0, 3) for _ in range(4)]
    return random.choice(
        [
            Call(torch.permute, random.sample(range(4), 4)),
            Call(torch.reshape, random.sample(shape, 4)),
            Call(torch.flip, [axis]),
            Call(torch.roll, random.randint(1, 5), axis),
            Call(sliced, axis, random.randint(0, 2), random.randint(1, 3)),
            Call(F.pad, sides, random.choice(["constant", "reflect", "replicate"])),
            nn.PixelShuffle(2),
        ]
    )


_KINDS = {
    convolution: 4,
    transposed_convolution: 2,
    pooling: 2,
    resizing: 1,
    normalization: 2,
    activation: 3,
    reduction: 1,
    product: 2,
    movement: 3,
}


@torch.no_grad()
def generate(seed):
    """A network and its input."""
    random, shape = Random(seed), ()
    torch.manual_seed(seed)
    while not shape or torch.Size(shape).numel() > _MOST // 2:
        shape = random.choice([1, 1, 2, 3]), random.choice(_CHANNELS), *random.choices(_SIDES, k=2)
    x = y = torch.randn(shape)
    network, depth = nn.Sequential(), random.randint(1, 4)
    while len(network) < depth:
        [kind] = random.choices(list(_KINDS), _KINDS.values())
        layer = kind(random, tuple(y.shape))
        layer = (Joined(layer) if random.random() < 0.2 else layer).eval()
        try:
            elements = layer(y).numel()
        except (RuntimeError, ValueError):
            continue  # It does not fit this shape.
        if 0 < elements <= _MOST:
            y = network.append(layer)[-1](y)
    return network.eval(), x
