"""Steps of tensor ops. Each takes a `Writer`, and returns the value that it defines."""

from math import prod

from differential.program import listed

_RANKS = (1, 2, 2, 3, 4)


def _box(w, whole):
    """The sizes of a slice, and its text."""
    offsets, sizes, strides = [], [], []
    for size in whole.shape:
        is_all = size == 0 or w.random.random() < 0.4
        offsets.append(0 if is_all else w.random.randrange(min(size, 4)))
        strides.append(1 if is_all else w.random.choice([1, 1, 2, 3]))
        most = -(-(size - offsets[-1]) // strides[-1])
        sizes.append(size if is_all else w.random.choice([most, w.random.randint(1, most)]))
    return offsets, sizes, strides


def extract_slice(w):
    source = w.source(_RANKS, lambda value: min(value.shape) > 0)
    offsets, sizes, strides = _box(w, source)
    dynamic = [d and n == m for d, n, m in zip(source.dynamic, source.shape, sizes)]
    given = listed([w.dim(source, a) if d else n for a, (n, d) in enumerate(zip(sizes, dynamic))])
    text = f"tensor.extract_slice {source}{offsets} [{given}] {strides} : {source.type} to {{}}"
    return w.define(w.result(source.element, sizes, dynamic), text)


def insert_slice(w):
    whole = w.source(_RANKS, lambda value: min(value.shape) > 0)
    offsets, sizes, strides = _box(w, whole)
    part = w.operand(sizes, whole.element)
    given = listed(
        [w.dim(part, a) if d else n for a, (n, d) in enumerate(zip(sizes, part.dynamic))]
    )
    place = f"{whole}{offsets} [{given}] {strides}"
    return w.define(
        w.like(whole), f"tensor.insert_slice {part} into {place} : {part.type} into {{}}"
    )


def pad(w):
    source = w.source(_RANKS)
    low, high = ([w.random.choice([0, 0, 1, 2]) for _ in source.shape] for _ in range(2))
    made = w.result(source.element, map(sum, zip(low, source.shape, high)), source.dynamic)
    filler = w.any_constant(source.element)
    with w.region(f"{made} = tensor.pad {source} low{low} high{high}"):
        w.block(["index"] * source.rank)
        w.line(f"tensor.yield {filler} : {source.element}")
    w.line(f": {source.type} to {made.type}")
    return made


def concat(w):
    first = w.source(_RANKS)
    axis, shape = w.random.randrange(first.rank), [*first.shape]
    shape[axis] = w.random.choice([shape[axis], w.size(9)])
    second = w.operand(shape, first.element)
    shape[axis] += first.shape[axis]
    made = w.result(first.element, shape, map(max, first.dynamic, second.dynamic))
    types = f"({first.type}, {second.type})"
    return w.define(made, f"tensor.concat dim({axis}) {first}, {second} : {types} -> {{}}")


def _pairing(rank, axis):
    return [[axis, axis + 1] if a == axis else [a] for a in range(rank) if a != axis + 1]


def collapse_shape(w):
    source = w.source((2, 3, 4))
    groups = _pairing(source.rank, w.random.randrange(source.rank - 1))
    shape = [prod(source.shape[a] for a in group) for group in groups]
    dynamic = [any(source.dynamic[a] for a in group) for group in groups]
    text = f"tensor.collapse_shape {source} {groups} : {source.type} into {{}}"
    return w.define(w.result(source.element, shape, dynamic), text)


def expand_shape(w):
    source = w.source((1, 2, 3))
    axis = w.random.randrange(source.rank)
    shape, dynamic = [*source.shape], [*source.dynamic]
    inner = w.random.choice([n for n in range(1, 18) if shape[axis] % n == 0])
    sizes = [w.dim(source, a) if d else shape[a] for a, d in enumerate(dynamic)]
    shape[axis : axis + 1] = shape[axis] // inner, inner
    outer = dynamic[axis] and w.binary("divui", sizes[axis], w.constant(inner), "index")
    sizes[axis : axis + 1] = outer or shape[axis], inner
    dynamic.insert(axis + 1, False)
    form = f"{_pairing(len(shape), axis)} output_shape [{listed(sizes)}]"
    text = f"tensor.expand_shape {source} {form} : {source.type} into {{}}"
    return w.define(w.result(source.element, shape, dynamic), text)


def cast(w):
    source = w.source(_RANKS)
    made = w.result(source.element, source.shape, [w.random.random() < 0.3 for _ in source.shape])
    return w.define(made, f"tensor.cast {source} : {source.type} to {{}}")


STEPS = {
    **{extract_slice: 2, insert_slice: 1, pad: 2, concat: 1},
    **{collapse_shape: 1, expand_shape: 1, cast: 0.5},
}
