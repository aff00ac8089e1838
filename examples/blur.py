"""A 3x3 box blur, written with the te builder and scheduled by hand.

python examples/blur.py
"""

import numpy as np

import plait
from plait import te

HEIGHT, WIDTH = 1024, 1536

# What to compute: a mean along the rows, and then one down the columns.
image = te.placeholder((HEIGHT + 2, WIDTH + 2), name="image")
across = te.compute(
    (HEIGHT + 2, WIDTH),
    lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) / 3,
    name="across",
)
blur = te.compute(
    (HEIGHT, WIDTH),
    lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) / 3,
    name="blur",
)
module = te.module([image], [blur])

# How to compute it: tile by tile, so that `across` never leaves the cache.
schedule = plait.Schedule(module)
(tile_row, tile_column), (_, x) = schedule.tile(["blur.y", "blur.x"], [32, 256])
schedule.compute_at("across", tile_column)
schedule.vectorize(x)
schedule.vectorize("across.x")
schedule.parallel(tile_row)
print(schedule)

# auto=False compiles this schedule and adds nothing to it.
kernel = plait.compile(schedule, auto=False)
print("storage for 'across':", kernel.report.buffers["across"])

# A schedule never changes the result, not even in its last bit.
pixels = np.random.default_rng(0).random((HEIGHT + 2, WIDTH + 2), np.float32)
unscheduled = plait.compile(module, auto=False)
print("same bits as unscheduled:", np.array_equal(kernel(pixels), unscheduled(pixels)))
