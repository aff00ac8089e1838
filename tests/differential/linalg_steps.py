"""Steps of linalg ops. Each takes a `Writer`, and returns the value that it defines."""

from math import prod

from differential.program import listed
from differential.scalars import any_element, is_float, joins
from differential.writer import MOST_ELEMENTS, axes_of


def _named(axes):
    return [f"d{axis}" for axis in axes]


def _some(random, things):
    things = [*things]
    return random.sample(things, random.randint(0, len(things)))


def _others(w, source):
    """Up to two more operands, which may be broadcast or transposed, and their indices."""
    whole = [*range(source.rank)]
    maps = [w.random.choice([whole, _some(w.random, whole)]) for _ in range(w.random.randrange(3))]
    return [w.operand([source.shape[a] for a in axes]) for axes in maps], [*map(_named, maps)]


def elementwise(w, source=None, element=None):
    """With an element type, the result has the source's shape."""
    source, random = source or w.source(), w.random
    order = [*range(source.rank)]
    if element is None and random.random() < 0.2:
        random.shuffle(order)
    element = element or random.choice([source.element, source.element, any_element(random)])
    others, maps = _others(w, source)

    def body(leaves):
        axes = _some(random, order)[: random.random() < 0.3]
        indices = [(w.let(f"linalg.index {axis} : index"), "index") for axis in axes]
        return w.expression([*leaves[:-1], *indices], element, random.randint(1, 3))

    output = w.empty(element, [(source, axis) for axis in order])
    maps = [_named(range(source.rank)), *maps, _named(order)]
    return w.generic([source, *others], output, maps, source.rank, body)


def _mapped(w, source, element, function):
    maps, output = [_named(range(source.rank))] * 2, w.empty(element, axes_of(source))
    return w.generic([source], output, maps, source.rank, lambda leaves: function(leaves[0][0]))


def _converted(w, source, element):
    return _mapped(w, source, element, lambda value: w.cast(value, source.element, element))


def _whole(w, source):
    """Small whole numbers, NaN and infinities. A sum of their products is exact, so it has the same
    bits with an FMA or without, and in the interpreter's f64."""
    if (element := source.element) not in ("f32", "f64"):
        return source

    def rounded(value):
        value = w.let(f"math.roundeven {value} : {element}")
        size, limit = w.let(f"math.absf {value} : {element}"), w.constant(32, element)
        is_small = w.let(f"arith.cmpf ult, {size}, {limit} : {element}")
        infinite = w.binary("divf", value, w.constant(0, element), element)
        return w.let(f"arith.select {is_small}, {value}, {infinite} : {element}")

    return _mapped(w, source, element, rounded)


def reduction(w):
    source, random = w.source((1, 2, 2, 3, 4)), w.random
    kept = sorted(_some(random, range(source.rank))[: source.rank - 1])
    element = random.choice([source.element, any_element(random)])
    others, maps = _others(w, source)

    def body(leaves):
        term = w.expression(leaves[:-1], element, random.randrange(2))
        if is_float(element) and "mulf" in w.lines[-1]:
            term = w.let(f"math.absf {term} : {element}")  # plait would fuse a sum of products.
        operands = random.sample([leaves[-1][0], term], 2)
        return w.binary(random.choice(joins(element)), *operands, element)

    output = w.initial(element, [(source, axis) for axis in kept])
    maps = [_named(range(source.rank)), *maps, _named(kept)]
    return w.generic([source, *others], output, maps, source.rank, body)


def _factors(w, first, shape):
    first = _converted(w, first, "i32") if first.element == "index" else first
    return _whole(w, first), _whole(w, w.operand(shape, first.element))


def product(w):
    source = w.source((1, 2, 2, 2, 3))
    batch, op = source.shape[:-2], ["dot", "matmul", "batch_matmul"][source.rank - 1]
    columns = [w.size(20 * MOST_ELEMENTS // max(prod(source.shape), 1))] * (source.rank > 1)
    if columns and w.random.random() < 0.15:
        columns, op = [], op.replace("matmul", "matvec")
    left, right = _factors(w, source, [*batch, source.shape[-1], *columns])
    sizes = [*axes_of(left)[:-1], *axes_of(right)[right.rank - len(columns) :]]
    return w.structured(op, [left, right], w.initial(left.element, sizes, _whole))


def window(w):
    """A convolution or a pooling, with the channels first or last."""
    random, source = w.random, w.source((4,), lambda value: min(value.shape) > 0)
    is_last = random.random() < 0.5
    spatial, channel = (source.shape[1:3], 3) if is_last else (source.shape[2:], 1)
    strides, dilations = ([random.choice([1, 1, 2, 3]) for _ in spatial] for _ in range(2))
    taps = [random.randint(1, min((n - 1) // d + 1, 3)) for n, d in zip(spatial, dilations)]
    outs = [(n - d * (t - 1) - 1) // s + 1 for n, d, t, s in zip(spatial, dilations, taps, strides)]
    kind, count = random.choice(["conv", "conv", "depthwise", "max", "sum"]), source.shape[channel]
    if kind == "conv":
        filters = w.size(33)
        op = "conv_2d_nhwc_hwcf" if is_last else "conv_2d_nchw_fchw"
        inputs = _factors(
            w, source, [*taps, count, filters] if is_last else [filters, count, *taps]
        )
        channels = inputs[1], 3 * is_last
    elif kind == "depthwise":
        op = "depthwise_conv_2d_nhwc_hwc" if is_last else "depthwise_conv_2d_nchw_chw"
        inputs = _factors(w, source, [*taps, count] if is_last else [count, *taps])
        channels = source, channel
    else:
        source = _converted(w, source, "i8") if source.element in ("index", "i1") else source
        op, channels = f"pooling_{'nhwc' if is_last else 'nchw'}_{kind}", (source, channel)
        inputs = source, w.empty(source.element, taps)
    sizes = [(source, 0), *([*outs, channels] if is_last else [channels, *outs])]
    steps = {"strides": strides, "dilations": dilations}
    attributes = listed(f"{name} = dense<{each}> : tensor<2xi64>" for name, each in steps.items())
    return w.structured(
        f"{op} {{{attributes}}}", inputs, w.initial(inputs[0].element, sizes, _whole)
    )


def transpose(w):
    source = w.source((2, 3, 4))
    order = w.random.sample(range(source.rank), source.rank)
    output = w.empty(source.element, [(source, axis) for axis in order])
    return w.structured("transpose", [source], output, f" permutation = {order}")


def broadcast(w):
    source = w.source((0, 1, 2, 3))
    sizes, at = axes_of(source), w.random.randint(0, source.rank)
    sizes.insert(at, w.size(MOST_ELEMENTS // max(prod(source.shape), 1)))
    return w.structured(
        "broadcast", [source], w.empty(source.element, sizes), f" dimensions = [{at}]"
    )


def gather(w):
    table, positions = w.source((1, 2, 3), lambda value: min(value.shape) > 0), w.source()

    def body(leaves):
        axes = [(w.let(f"linalg.index {a} : index"), "index") for a in range(positions.rank)]
        raw = [
            w.expression([leaves[0], *axes], "index", w.random.randrange(2)) for _ in table.shape
        ]
        indices = [w.binary("remui", each, w.dim(table, a), "index") for a, each in enumerate(raw)]
        return w.let(f"tensor.extract {table}[{listed(indices)}] : {table.type}")

    output, maps = w.empty(table.element, axes_of(positions)), [_named(range(positions.rank))] * 2
    return w.generic([positions], output, maps, positions.rank, body)


STEPS = {
    **{elementwise: 8, reduction: 4, product: 3, window: 2},
    **{transpose: 1, broadcast: 1, gather: 1},
}
