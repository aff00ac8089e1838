"""Random products under random tensor-core schedules, with further directives drawn at any point.

The inputs are small integers, so that every order of the terms gives the same bits.
"""

from contextlib import suppress
from random import Random

import numpy as np

import plait
from fuzz.directives import draw
from fuzz.trial import SCHEDULES_FOR_EACH_PROGRAM, Tally
from plait import te


def _product(random):
    m, n, depth = (random.choice([random.randint(4, 90), 8 * random.randint(1, 12)]) for _ in "mnk")
    turned, half = [random.random() < 0.5 for _ in "ab"], random.choice(["f16", "bf16"])
    a = te.placeholder((depth, m) if turned[0] else (m, depth), half, "a")
    b = te.placeholder((n, depth) if turned[1] else (depth, n), half, "b")
    bias, k = te.placeholder((m,), name="bias"), te.reduce_axis((0, depth), name="k")

    def element(i, j):
        left, right = a[k, i] if turned[0] else a[i, k], b[j, k] if turned[1] else b[k, j]
        return te.sum(left.astype("f32") * right.astype("f32"), axis=k)

    c = te.compute((m, n), element, name="c")
    y = te.compute((m, n), lambda i, j: te.maximum(c[i, j] + bias[i], 0.0), name="y")
    return te.module([a, b, bias], [y]), half


def _steps(random, s, half, warpgroups):
    """Applies one directive after another, and yields between them."""
    pick = random.choice
    unit = (64, pick([8, 16, 24, 32, 64]), 16) if warpgroups else (16, 8, 16)
    own = unit[0] * pick([1, 1, 2]), unit[1] * pick([1, 2, 3])
    yield (found := s.tile(["y.i", "y.j"], [size * pick([1, 2]) for size in own]))
    blocks, tile = found
    yield (warps := s.tile(tile, own)[0])
    for loop, axis in zip([*blocks, *warps], ["block.y", "block.x", "thread.z", "thread.y"]):
        yield s.bind(loop, axis)
    yield s.compute_at("c", warps[1])
    yield (found := s.split("c.k", 16 * pick([1, 2, 3, 4])))
    runs, run = found
    yield s.reorder(runs, "c.i", "c.j")
    yield (found := s.tile(["c.i", "c.j", run], unit))
    repeats, inner = found
    yield s.reorder(repeats[2], *repeats[:2])
    for loop in repeats:
        yield random.random() < 0.85 and s.unroll(loop)
    suffix = ".rs" * (random.random() < 0.3)
    cached = [
        n for n in "ab" if random.random() < 0.8 or (warpgroups and (n, suffix) != ("a", ".rs"))
    ]
    for name in cached:
        yield (cache := s.cache_read(name, runs if random.random() < 0.85 else warps[1], "shared"))
        yield random.random() < 0.2 and s.transform_layout(cache, lambda i, j: (j, i))
    name = f"wgmma.m64n{unit[1]}k16.{half}{suffix}" if warpgroups else f"mma.m16n8k16.{half}"
    yield s.tensorize(inner[0], name)
    yield random.random() < 0.7 and s.pipeline(runs, pick([1, 2, 3]))


def run_product(seed, log=None, schedules=SCHEDULES_FOR_EACH_PROGRAM):
    random, tally = Random(seed), Tally()
    module, half = _product(random)
    numbers, reference = np.random.default_rng(seed), plait.compile(module)
    inputs = [numbers.integers(-4, 5, p.shape).astype(p.dtype) for p in reference.parameters]
    for _ in range(schedules):
        s, warpgroups = plait.Schedule(module, numerics="relaxed"), random.random() < 0.5
        target = f"cuda-sim:{'sm_90a' if warpgroups else 'sm_80'}"
        tally.schedules += 1
        tally.tried["tensorize"] += 1
        try:
            with suppress(plait.ScheduleError):
                for _ in _steps(random, s, half, warpgroups):
                    if random.random() < 0.04:
                        _try_another(random, s)
            for _ in range(random.choice([0, 2, 6])):
                _try_another(random, s)
            if log:
                log(s)
            with suppress(plait.ScheduleError):
                kernel = plait.compile(s, target=target, auto=random.random() < 0.3)
                assert np.array_equal(kernel(*inputs), reference(*inputs)), "the results differ"
                tally.accepted["tensorize"] += "sched.tensorize" in kernel.schedule
        except Exception as error:
            directives = [(d.name, *d.arguments) for d in s._scheduling.directives]
            tally.failures.append(f"seed {seed} on {target}: {error!r} after {directives}")
    return tally


def _try_another(random, s):
    name, arguments = draw(random, s, gpu=True)
    with suppress(plait.ScheduleError):
        getattr(s, name)(*arguments)
