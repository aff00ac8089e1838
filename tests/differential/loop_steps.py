"""Steps of scf and affine ops. Each takes a `Writer`, and returns what it defines or updates."""

from contextlib import ExitStack
from math import prod

from differential.linalg_steps import elementwise
from differential.program import listed

_MOST_TRIPS = 300
"""The interpreter takes explicit loops one trip at a time."""


def _yield_changed(w, source):
    made = elementwise(w, source, source.element)
    w.line(f"scf.yield {made} : {made.type}")


def repeat(w):
    source = w.source()
    made, carried = w.like(source), w.like(source)
    start, end, step = (w.constant(w.random.randint(*span)) for span in ((0, 1), (0, 5), (1, 2)))
    head = f"{made} = scf.for {w.name()} = {start} to {end} step {step}"
    with w.region(f"{head} iter_args({carried} = {source}) -> {made.type}"):
        _yield_changed(w, carried)
    return made


def branch(w):
    source, flag = w.source(), w.operand(())
    value = w.let(f"tensor.extract {flag}[] : {flag.type}")
    test, made = w.test(value, w.any_constant(flag.element), flag.element), w.like(source)
    with w.region(f"{made} = scf.if {test} -> {made.type}"):
        _yield_changed(w, source)
    with w.region("else"):
        w.line(f"scf.yield {source} : {source.type}")
    return made


def _is_small(value):
    return prod(value.shape) <= _MOST_TRIPS


def scan(w):
    """Inserts into a carried tensor, one element in each trip."""
    source = w.source((1,), _is_small)
    made, carried, element, index = w.like(source), w.like(source), source.element, w.name()
    one = w.constant(1)
    head = f"{made} = scf.for {index} = {one} to {w.dim(source, 0)} step {one}"
    with w.region(f"{head} iter_args({carried} = {source}) -> {made.type}"):
        before = w.binary("subi", index, one, "index")
        places = [(w.random.choice([source, carried]), at) for at in (before, index)]
        leaves = [(w.let(f"tensor.extract {t}[{at}] : {t.type}"), element) for t, at in places]
        value, at = w.expression(leaves, element), w.random.choice([index, before])
        changed = w.let(f"tensor.insert {value} into {carried}[{at}] : {made.type}")
        w.line(f"scf.yield {changed} : {made.type}")
    return made


def sweep(w):
    """Affine loops that update a memref in place, from its neighbours and from a tensor."""
    source, random = w.source((1, 2, 2, 3), _is_small), w.random
    grid = w.argument(source.shape, source.element, "memref")
    margins, indices = [random.randrange(2) for _ in grid.shape], [w.name() for _ in grid.shape]
    ends = [w.dim(grid, axis) for axis in range(grid.rank)]

    def near():
        return listed(f"{i} + {random.randint(-m, m)}" for i, m in zip(indices, margins))

    with ExitStack() as nest:
        outer = None
        for axis in random.sample(range(grid.rank), grid.rank):
            start, end = (
                margins[axis],
                f"affine_map<()[n] -> (n - {margins[axis]})>()[{ends[axis]}]",
            )
            if outer and random.random() < 0.25:
                start = f"affine_map<(d) -> (d + {start})>({outer})"
            outer, step = indices[axis], random.choice([1, 1, 1, 2])
            nest.enter_context(w.region(f"affine.for {outer} = {start} to {end} step {step}"))
        if random.random() < 0.3:
            rule = random.choice(["d mod 3 == 0", "d - 2 >= 0", "4 - d floordiv 2 >= 0"])
            nest.enter_context(w.region(f"affine.if affine_set<(d) : ({rule})>({outer})"))
        for _ in range(random.randint(1, 2)):
            loads = [f"affine.load {grid}[{near()}] : {grid.type}" for _ in range(2)]
            loads.append(f"tensor.extract {source}[{listed(indices)}] : {source.type}")
            value = w.expression([(w.let(load), grid.element) for load in loads], grid.element)
            w.line(f"affine.store {value}, {grid}[{near()}] : {grid.type}")
    return grid


STEPS = {repeat: 1, branch: 1, scan: 1, sweep: 2}
