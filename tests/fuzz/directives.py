"""Draws directives for a schedule: plausible ones for the most part, legal or not."""

from plait.dialects.sched import SIGNATURES
from plait.nest.reductions import factors
from plait.nest.tree import Alloc, Loop, walk

_NEED_RELAXED = ("fold_constants", "online_softmax", "skip_zeros", "tensorize")
_LEFT_OUT = ("numerics", "bind", "pipeline", "sequential", "extract_factor", *_NEED_RELAXED)
NAMES = [name for name in SIGNATURES if name not in _LEFT_OUT]
_WEIGHTS = {"split": 2, "reorder": 2, "compute_at": 4, "reuse_at": 3, "vectorize": 2, "parallel": 2}
GPU_NAMES = [*NAMES, "bind", "pipeline"]
_GPU_WEIGHTS = {
    "bind": 16,
    "split": 5,
    "tile": 3,
    "cache_read": 8,
    "cache_write": 3,
    "compute_at": 6,
    "pipeline": 8,
}
_AXES = (
    ["block.x", "block.y", "block.z"],
    ["thread.x", "thread.x", "thread.y", "thread.z", "threads"],
)
_SIZES = [1, 2, 2, 3, 4, 4, 5, 8, 16]
_CONDITIONS = ["extent % 8 == 0", "extent <= 8", "extent >= 3 and extent < 16"]


def draw(random, schedule, gpu=False):
    """A directive's name, and its arguments."""
    names, weights = (GPU_NAMES, _WEIGHTS | _GPU_WEIGHTS) if gpu else (NAMES, _WEIGHTS)
    for stage in schedule._scheduling.program.stages:
        sides = factors(stage)
        if sides and sides[0].reads & sides[1].reads and random.random() < 0.3:
            factor, loops = random.choice(sides), schedule.loops(stage.name)
            own = [loop for axis, loop in zip(stage.axes, loops) if axis in factor.variables]
            return "extract_factor", (stage.name, random.sample(own, len(own)))
    for _ in range(100):
        name = random.choices(names, [weights.get(name, 1) for name in names])[0]
        try:
            arguments = _arguments(random, schedule, name)
        except (IndexError, ValueError):
            continue  # The program has nothing for this directive to name.
        is_shared = gpu and name.startswith("cache") and random.random() < 0.7
        return name, (*arguments, *["shared"] * is_shared)
    return "unroll", ("none",)


def _arguments(random, schedule, name):
    program, pick = schedule._scheduling.program, random.choice
    stages = {stage.name: stage for stage in program.stages if not stage.internal}
    stage = pick(list(stages.values()))
    loops = schedule.loops(stage.name)
    inputs = sorted(stage.reads - (stage.writes if stage.pure else set()))
    temporaries = [b for b in program.buffers.values() if b.role == "temporary" and b.shape]
    readers = [s for s in stages.values() if s is not stage and s.reads & stage.writes]

    def around_a_reader():
        """A loop of a reader, or of one of the stages that the reader is placed in."""
        reader = pick(readers)
        hosts = [s.name for s in program.nests[reader.name].stages if s.name in stages]
        return pick(schedule.loops(reader.name if random.random() < 0.7 else pick(hosts)))

    def adjacent(count):
        start = random.randrange(len(loops) - count + 1)
        return loops[start : start + count]

    match name:
        case "split":
            return pick(loops), pick(_SIZES)
        case "tile":
            return adjacent(2), [pick(_SIZES), pick(_SIZES)]
        case "reorder":
            return tuple(random.sample(loops, pick([2, 2, 3])))
        case "fuse":
            return tuple(adjacent(pick([2, 2, 3])))
        case "skew":
            return *adjacent(2), pick([1, 1, 2, -1])
        case "merge":
            names = list(stages)
            other = names[names.index(stage.name) + 1]
            depth = pick([0, 0, 1])
            return loops[depth], schedule.loops(other)[depth]
        case "fission":
            nest = program.nests[stage.name]
            shared = isinstance(nest, Loop) and len(nest.stages) > 1
            return pick(loops if shared else []), stage.name
        case "peel":
            return pick(loops), pick([0, 1, 2]), pick([0, 1, 3])
        case "specialize":
            dynamic = any(v.startswith("%") for c in stage.domain for v in c.variables)
            return pick(loops[:1] if dynamic else []), pick(_CONDITIONS)
        case "compute_at":
            return stage.name, around_a_reader()
        case "store_at":
            return stage.name, around_a_reader() if random.random() < 0.8 else pick(readers).name
        case "reverse_compute_at":
            return pick(readers).name, pick(loops[:3])
        case "stream_stores":
            return (stage.name,)
        case "inline":
            return (stage.name,) if readers else pick([])
        case "reuse_at" | "cache_read":
            return pick(inputs), pick(loops)
        case "cache_write":
            return stage.name, pick(loops)
        case "fold":
            buffer = pick(temporaries)
            return buffer.name, random.randrange(len(buffer.shape)), pick(_SIZES)
        case "transform_layout":
            buffer = pick(temporaries)
            return buffer.name, _layout(random)
        case "prefetch":
            return pick(inputs), pick(loops), pick([1, 2, 8])
        case "bind" if stage.reduction and random.random() < 0.4:
            return pick(loops[-2:]), pick(_AXES[1])
        case "bind":
            depth = random.randrange(len(loops))
            return loops[depth], pick(_AXES[random.random() < (0.8 if depth else 0.35)])
        case "pipeline":
            around = walk([program.nests[stage.name]])
            caches = (
                path[-2]
                for node, path in around
                if isinstance(node, Alloc) and program.buffers[node.buffer].shared and path[1:]
            )
            return pick([loop.name for loop in caches if isinstance(loop, Loop)]), pick([1, 2, 3])
        case "as_product":
            sides, own = factors(stage) or pick([]), dict(zip(stage.axes, loops))
            groups = (
                [own.get(a, "none") for a in stage.spatial if a not in side.variables]
                for side in sides
            )
            rows, columns = (random.sample(g, random.randint(1, len(g))) for g in groups)
            return stage.name, rows, columns, loops[-len(stage.reduction) :]
        case "rfactor":
            return (pick(loops[-2:] if stage.reduction else []),)
        case "accumulate_in":
            return pick([stage.name] * bool(stage.reduction)), pick(["i64", "i64", "f64"])
    return (pick(loops),)


def _layout(random):
    size = random.choice([2, 3, 4])
    return random.choice(
        [
            lambda *i: i[::-1],
            lambda *i: (i[-1] // size, *i[:-1], i[-1] % size),
            lambda *i: (*i[:-1], i[-1] + size),
            lambda *i: (*i[:-1], i[-1] // size),
        ]
    )
