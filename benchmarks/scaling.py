"""How the time and memory of parsing and compiling grow when a program is ten times as large."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

_CHILD = """
import json, re, sys, time
from pathlib import Path
import plait

def held(key):
    return 1024 * int(re.search(key + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

plait.compile(Path(sys.argv[1]))
Path("/proc/self/clear_refs").write_text("5")
before, start = held("VmRSS"), time.perf_counter()
plait.compile(Path(sys.argv[2]))
print(json.dumps([time.perf_counter() - start, held("VmHWM") - before]))
"""


def scalar_ops(count: int) -> str:
    """One loop with a long body."""
    forms = ["arith.mulf {x}, {y}", "arith.addf {x}, {y}", "arith.subf {x}, {y}", "math.absf {x}"]
    body = [
        f"%v{n + 1} = {forms[n % 4].format(x=f'%v{n}', y=f'%v{max(n - 3, 0)}')} : f32"
        for n in range(count)
    ]
    return "\n".join(
        [
            "func.func @main(%a: memref<64xf32>) { affine.for %i = 0 to 64 {",
            "%v0 = affine.load %a[%i] : memref<64xf32>",
            *body,
            f"affine.store %v{count}, %a[%i] : memref<64xf32> }} return }}",
        ]
    )


def _layer(n: int, rows: int, size: int, out: int) -> str:
    x, w, y = (f"tensor<{a}x{b}xf32>" for a, b in [(rows, size), (size, out), (rows, out)])
    return f"""%e{n} = tensor.empty() : {y}
%z{n} = linalg.fill ins(%zero : f32) outs(%e{n} : {y}) -> {y}
%p{n} = linalg.matmul ins(%x{n}, %w{n} : {x}, {w}) outs(%z{n} : {y}) -> {y}
%x{n + 1} = math.tanh %p{n} : {y}"""


def _model(sizes: list[int], rows: int = 16) -> str:
    """Dense layers, with their weights as an export writes them."""
    first, last = (f"tensor<{rows}x{size}xf32>" for size in (sizes[0], sizes[-1]))
    lines = [f"func.func @main(%x0: {first}) -> {last} {{", "%zero = arith.constant 0.0 : f32"]
    weights, random = [], np.random.default_rng(0)
    for n, (size, out) in enumerate(pairwise(sizes)):
        lines += [f"%w{n} = arith.constant dense_resource<w{n}> : tensor<{size}x{out}xf32>"]
        lines += [_layer(n, rows, size, out)]
        weights += [f'w{n}: "0x04000000{random.random(size * out, np.float32).tobytes().hex()}"']
    lines += [f"return %x{len(weights)} : {last} }}", "{-# dialect_resources: { builtin: {"]
    return "\n".join([*lines, ",\n".join(weights), "} } #-}", ""])


def stages(count: int) -> str:
    """The layers' sizes are random, so that hardly any code is shared."""
    return _model(np.random.default_rng(0).integers(32, 256, count // 2 + 1).tolist())


def megabytes(count: int) -> str:
    return _model([1000, 250 * count])


KINDS = {
    "ops": ("Ops in a function", scalar_ops, 500),
    "stages": ("Stages in a model", stages, 30),
    "weights": ("MB of weights", megabytes, 40),
}


def cost(text: str) -> list[float]:
    """Seconds, and the peak's growth in bytes, in a process that has compiled another program."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "program.mlir")).write_text(text)
        first = Path(__file__).parents[1] / "examples" / "matmul.mlir"
        command = [sys.executable, "-c", _CHILD, first, path]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PLAIT_CACHE": "off"}))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"default: {' '.join(KINDS)}")
    parser.add_argument("--turns", type=int, default=5, help="each figure is their median")
    options = parser.parse_args()
    print("| What grows | From, to | Seconds | Ratio | Peak growth, MB | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in options.kinds or KINDS:
        label, make, usual = KINDS[kind]
        texts = make(usual), make(10 * usual)
        turns = [[*map(cost, texts)] for _ in range(options.turns)]
        (time, memory), (longer, more) = np.median(turns, axis=0)
        print(
            f"| {label} | {usual:,}, {10 * usual:,} | {time:.2f}, {longer:.2f} | "
            f"{longer / time:.1f} | {memory / 1e6:.0f}, {more / 1e6:.0f} | {more / memory:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
