"""Times the answer to each directive on a pipeline of ten stages, from a cold start."""

import time
from statistics import median
from typing import Any

import plait
from plait import te


def layer(image: te.Tensor, weight: te.Tensor, number: int) -> te.Tensor:
    """A 3x3 convolution and a ReLU."""
    channels, rows, columns = image.shape
    c, r, s = (te.reduce_axis((0, n), name) for name, n in zip("crs", (channels, 3, 3)))
    conv = te.compute(
        (channels, rows - 2, columns - 2),
        lambda f, y, x: te.sum(image[c, y + r, x + s] * weight[f, c, r, s], axis=[c, r, s]),
        name=f"conv{number}",
    )
    return te.compute(
        conv.shape, lambda f, y, x: te.maximum(conv[f, y, x], 0), name=f"relu{number}"
    )


def main() -> None:
    image = te.placeholder((16, 75, 75), name="image")
    weight, result = te.placeholder((16, 16, 3, 3), name="weight"), image
    for number in range(5):
        result = layer(result, weight, number)
    schedule, times = plait.Schedule(te.module([image, weight], [result])), []

    def do(directive: str, *arguments: object) -> Any:
        start = time.perf_counter()
        made = getattr(schedule, directive)(*arguments)
        times.append(time.perf_counter() - start)
        return made

    # Everything ends up in one nest, so each directive has more to derive and prove than the last.
    (_, tiles), _ = do("tile", ["relu4.y", "relu4.x"], [16, 32])
    do("reorder", "relu4.y.outer", tiles, "relu4.f")
    do("parallel", "relu4.y.outer")
    for number in reversed(range(5)):
        conv = f"conv{number}"
        if number < 4:
            do("compute_at", f"relu{number}", tiles)
        do("compute_at", conv, tiles)
        _, lanes = do("split", f"{conv}.x", 16)
        do("reorder", f"{conv}.c", f"{conv}.r", f"{conv}.s", lanes)
        do("vectorize", lanes)
        do("unroll", f"{conv}.s")
    do("reuse_at", "image", "conv0.y")
    print(f"{len(times)} directives: median {median(times):.3f} s, slowest {max(times):.3f} s")


if __name__ == "__main__":
    main()
