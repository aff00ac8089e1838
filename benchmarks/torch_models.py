"""Times whole models through `torch.compile(…, backend="plait", fullgraph=True)` beside eager.

    python -m benchmarks.torch_models [MODEL ...]

It needs the `torch` extra and `transformers`, and downloads four pretrained models.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from transformers import AutoModel

from benchmarks.timing import in_turns

TOLERANCE = 1e-3
"""On the largest difference from eager's result, over that result's RMS."""


class Pretrained(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(name)
        self.model.config.use_cache = False

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).last_hidden_state


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.LSTMCell(128, 512), nn.GRUCell(512, 256)

    def forward(self, x: Tensor) -> Tensor:
        state, top = None, None
        for step in x:
            state = self.first(step, state)
            top = self.second(state[0], top)
        return top


def _text(name: str, length: int) -> tuple[nn.Module, Tensor]:
    return Pretrained(name), torch.randint(1000, 20_000, (1, length))


def _image(name: str) -> tuple[nn.Module, Tensor]:
    return Pretrained(name), torch.randn(1, 3, 224, 224)


MODELS: dict[str, Callable[[], tuple[nn.Module, Tensor]]] = {
    "all-MiniLM-L6-v2": partial(_text, "sentence-transformers/all-MiniLM-L6-v2", 128),
    "resnet-50": partial(_image, "microsoft/resnet-50"),
    "distilgpt2": partial(_text, "distilbert/distilgpt2", 64),
    "dinov2-small": partial(_image, "facebook/dinov2-small"),
    "lstm-gru": lambda: (Recurrent(), torch.randn(8, 32, 128)),
}


@torch.no_grad()
def measure(name: str) -> bool:
    torch.manual_seed(0)
    model, x = MODELS[name]()
    expected, calls = model.eval()(x), {"eager": partial(model, x)}
    error, start = 0.0, time.perf_counter()
    for label, options in {
        "default": {},
        "frozen": {"freeze": True, "numerics": "relaxed"},
    }.items():
        calls[label] = partial(
            torch.compile(model, backend="plait", fullgraph=True, options=options), x
        )
        error = max(
            error,
            ((calls[label]() - expected).abs().max() / expected.square().mean().sqrt()).item(),
        )
    compiling = (time.perf_counter() - start) / 2
    times = "".join(f"{1e3 * seconds:10.1f}" for seconds in in_turns(calls).values())
    print(f"{name:20}{times}{compiling:12.0f}{error:10.0e}", flush=True)
    torch.compiler.reset()
    return error < TOLERANCE


if __name__ == "__main__":
    print(f"{'ms':20}{'eager':>10}{'default':>10}{'frozen':>10}{'compile, s':>12}{'error':>10}")
    sys.exit(not all([measure(name) for name in sys.argv[1:] or MODELS]))
