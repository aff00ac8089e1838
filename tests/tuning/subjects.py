"""Small programs to tune, and a machine that runs its jobs in this process."""

import numpy as np

import plait
from plait import te
from plait.records.division import Division
from plait.targets import resolve
from plait.tuning import session
from plait.tuning.machines import Fleet
from plait.tuning.sandbox import Failed


def layer(x, w, name, axis="k"):
    k = te.reduce_axis((0, w.shape[0]), name=axis)
    shape = x.shape[0], w.shape[1]
    product = te.compute(shape, lambda i, j: te.sum(x[i, k] * w[k, j], axis=k), name=name)
    return te.compute(shape, lambda i, j: te.maximum(product[i, j], 0.0), name=f"{name}_relu")


def dense(rows=24):
    x, w = te.placeholder((rows, 40), name="x"), te.placeholder((40, 48), name="w")
    return str(te.module([x, w], [layer(x, w, "fc")]))


def blur():
    image = te.placeholder((66, 130), name="image")
    across = te.compute(
        (66, 128), lambda y, x: te.sin(image[y, x]) * te.exp(image[y, x + 2]), name="across"
    )
    down = te.compute((64, 128), lambda y, x: across[y, x] + across[y + 2, x], name="down")
    return str(te.module([image], [down]))


LOOPS = """
func.func @main(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %n: index) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %x = affine.load %a[%j, %i] : memref<?x?xf32>
      %y = affine.load %b[%j, %i] : memref<?x?xf32>
      %z = arith.addf %x, %y : f32
      affine.store %z, %a[%j, %i] : memref<?x?xf32>
    }
  }
  return
}
"""


def studies(source, target="cpu", inputs=None, numerics=None):
    start, machine = plait.Schedule(source, numerics=numerics)._scheduling, resolve(target)
    fleet = Fleet([], machine, "a kind")
    return list(session._studies(Division(start, machine), start, fleet, inputs, 32))


def arguments(kernel):
    random = np.random.default_rng(1)
    return [random.standard_normal(p.shape).astype(p.dtype) for p in kernel.parameters]


def assert_same_bits(kernel, source):
    plain = plait.compile(source, auto=False)
    inputs = arguments(plain)
    assert np.asarray(kernel(*inputs)).tobytes() == np.asarray(plain(*inputs)).tobytes()


class Inline:
    """A machine and its one slot. `instead` has functions to run in the place of some jobs."""

    def __init__(self, name="here", **instead):
        self.name, self.instead, self.calls = name, instead, []

    def slots(self):
        return [self]

    def call(self, limit, function, *arguments):
        self.calls.append(function.__name__)
        try:
            return self.instead.get(function.__name__, function)(*arguments)
        except plait.PlaitError as error:
            raise Failed("refused", error.diagnostic.message) from None

    def close(self):
        pass
