"""A compiled model holds its weights once."""

import gc
import tracemalloc

import numpy as np
from samples import normal

import plait


def layers(weights):
    n, lines = len(weights[0]), []
    x, w = f"tensor<24x{n}xf32>", f"tensor<{n}x{n}xf32>"
    for k, weight in enumerate(weights):
        lines.append(f'%w{k} = arith.constant dense<"0x{weight.tobytes().hex()}"> : {w}')
        lines.append(
            f"%x{k + 1} = linalg.matmul ins(%x{k}, %w{k} : {x}, {w}) outs(%zero : {x}) -> {x}"
        )
    head = f"func.func @main(%x0: {x}) -> {x} {{\n%zero = arith.constant dense<0.0> : {x}"
    return "\n".join([head, *lines, f"return %x{len(weights)} : {x}", "}"])


def test_neither_the_text_nor_the_unpacked_weights_stay():
    weights = [normal(768, 768) / (100 + k) for k in range(4)]
    x = normal(24, 768)
    plait.compile(layers(weights[:1]))(x)
    tracemalloc.start()
    try:
        kernel = plait.compile(layers(weights))
        y = kernel(x)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 1 <= held / sum(weight.nbytes for weight in weights) < 1.2
    np.testing.assert_allclose(y, np.linalg.multi_dot([x, *weights]), atol=1e-3)
    assert "@w3" in kernel.source("mlir")
