"""Makes the program of a seed. Each kind of stage reads the last one, and keeps its rank."""

from math import prod

from plait import te

_SIZES = 1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 17, 31, 32, 48, 64, 100, 130
_MOST_POINTS = 10_000_000


def _with(items, place, item):
    return (*items[:place], item, *items[place + 1 :])


def _without(items, place):
    return (*items[:place], *items[place + 1 :])


class Series:
    def __init__(self, random):
        self.random, self.arguments, self.points = random, [], 0
        self.stages = [self.argument([random.choice(_SIZES) for _ in range(random.randint(2, 4))])]
        kinds = {self.weighted: 6, self.paired: 2, self.mapped: 2, self.pooled: 2}
        kinds |= {self.normalized: 1, self.permuted: 1, self.padded: 1}
        for kind in random.choices([*kinds], [*kinds.values()], k=random.randint(2, 5)):
            last = self.stages[-1]
            self.stages.append(kind(last, last.shape, random.randrange(len(last.shape))))

    def argument(self, shape):
        self.arguments.append(te.placeholder(tuple(shape), name=f"in{len(self.arguments)}"))
        return self.arguments[-1]

    def compute(self, shape, value, terms=1):
        self.points += prod(shape) * terms
        return te.compute(tuple(shape), value)

    def earlier_like(self, x):
        return self.random.choice([each for each in self.stages if each.shape == x.shape])

    def window(self, shape, axis):
        """Its terms, their count, the result's shape, and where a point's term lies."""
        size, step = self.random.randint(1, min(3, shape[axis])), self.random.choice((1, 1, 2))
        term = te.reduce_axis((0, size))
        smaller = _with(shape, axis, (shape[axis] - size) // step + 1)
        return term, size, smaller, lambda at: _with(at, axis, at[axis] * step + term)

    def weighted(self, x, shape, axis):
        """A product or a convolution, whose weights may differ along some axes."""
        random = self.random
        axis = random.choice((axis, len(shape) - 1, len(shape) - 1))
        others = _without(range(len(shape)), axis)
        batch = [each for each in others if random.random() < 0.2]
        k, columns, order = (
            te.reduce_axis((0, shape[axis])),
            random.choice(_SIZES),
            random.choice((1, -1)),
        )
        taps, sizes, smaller, moved = [], [], shape, tuple
        if random.random() < 0.35:
            tap, size, smaller, moved = self.window(shape, random.choice(others))
            taps, sizes = [tap], [size]
        w = self.argument(
            [*(shape[each] for each in batch), *sizes, *(shape[axis], columns)[::order]]
        )

        def value(*at):
            weight = w[*(at[each] for each in batch), *taps, *(k, at[axis])[::order]]
            return te.sum(x[_with(moved(at), axis, k)] * weight, axis=[k, *taps])

        return self.compute(_with(smaller, axis, columns), value, shape[axis] * prod(sizes))

    def paired(self, x, shape, axis):
        """A product of two stages, as of attention's queries and keys."""
        y, k = self.earlier_like(x), te.reduce_axis((0, shape[axis]))
        rows = self.random.choice(_without(range(len(shape)), axis))

        def value(*at):
            return te.sum(x[_with(at, axis, k)] * y[_with(_with(at, axis, k), rows, at[axis])], k)

        return self.compute(_with(shape, axis, shape[rows]), value, shape[axis])

    def mapped(self, x, shape, _):
        y = self.earlier_like(x)
        return self.compute(shape, lambda *at: te.tanh(x[at]) + y[at])

    def pooled(self, x, shape, axis):
        term, size, smaller, moved = self.window(shape, axis)
        return self.compute(smaller, lambda *at: te.sum(x[moved(at)], term), size)

    def normalized(self, x, shape, axis):
        k = te.reduce_axis((0, shape[axis]))
        top = self.compute(
            _without(shape, axis), lambda *at: te.max(x[*at[:axis], k, *at[axis:]], k)
        )
        return self.compute(shape, lambda *at: x[at] - top[_without(at, axis)])

    def permuted(self, x, shape, _):
        order = self.random.sample(range(len(shape)), len(shape))
        places = [order.index(axis) for axis in range(len(shape))]
        turned = [shape[axis] for axis in order]
        return self.compute(turned, lambda *at: x[*(at[place] for place in places)] * 2)

    def padded(self, x, shape, axis):
        def value(*at):
            is_inside = (at[axis] >= 1) & (at[axis] <= shape[axis])
            return te.if_then_else(is_inside, x[_with(at, axis, at[axis] - 1)], 0.0)

        return self.compute(_with(shape, axis, shape[axis] + 2), value)


def generate(random):
    """A module, and its arguments' shapes."""
    while (series := Series(random)).points > _MOST_POINTS:
        pass
    shapes = [argument.shape for argument in series.arguments]
    return te.module(series.arguments, series.stages[-1:]), shapes
