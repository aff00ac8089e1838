"""Writes cnn.mlir: a small image classifier with seeded weights, as torch-mlir exports it.

pip install torch torch-mlir
python examples/export_cnn.py
"""

from pathlib import Path

import torch
from torch import nn
from torch_mlir import fx

HEADER = """\
// A small CNN, written by export_cnn.py. It takes eight 3x32x32 images to ten probabilities each.
//
//   plait run examples/cnn.mlir --check
//   plait compile examples/cnn.mlir --emit schedule
"""


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))


def main() -> None:
    torch.manual_seed(0)
    features = nn.Sequential(block(3, 8), block(8, 16), nn.AvgPool2d(2))
    model = nn.Sequential(features, nn.Flatten(), nn.Linear(16 * 4 * 4, 10), nn.Softmax(dim=1))
    images = torch.randn(8, 3, 32, 32)
    module = fx.export_and_import(model.eval(), images, output_type="linalg-on-tensors")
    Path(__file__).with_name("cnn.mlir").write_text(f"{HEADER}{module}")


if __name__ == "__main__":
    main()
