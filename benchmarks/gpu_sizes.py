"""What a product on a card loses when the call decides its sizes. Each ratio is to cuBLAS."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

import plait
from benchmarks.timing import in_turns, turn_on_a_card
from plait import te

SIZE = 4096


def product(element: str, sizes: Sequence[Any]) -> plait.Kernel:
    m, n, depth = sizes
    a, b = te.placeholder((m, depth), element, "a"), te.placeholder((n, depth), element, "b")
    k = te.reduce_axis((0, depth), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(a[i, k].astype("f32") * b[j, k].astype("f32"), k))
    y = te.compute((m, n), lambda i, j: c[i, j].astype(element))
    return plait.compile(te.module([a, b], [y]), target="cuda", numerics="relaxed")


def main() -> None:
    print("| Type | Constant sizes | The rows from the call | All three from the call |")
    print("|---|--:|--:|--:|")
    for element, dtype in ("f16", torch.float16), ("f32", torch.float32):
        a, b = torch.randn(2, SIZE, SIZE, device="cuda", dtype=dtype)
        peer, ratios = partial(torch.matmul, a, b.t()), []
        for free in ("", "m", "mnk"):
            ours = partial(
                product(element, [te.var(n) if n in free else SIZE for n in "mnk"]), a, b
            )
            torch.testing.assert_close(torch.from_dlpack(ours()), peer(), rtol=2e-3, atol=2e-2)
            seconds = in_turns({"plait": ours, "peer": peer}, turn=turn_on_a_card)
            ratios.append(f"{seconds['peer'] / seconds['plait']:.2f}")
        print(f"| {element} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
