"""Zero over zero is a NaN, also in lanes that LLVM can prove to be zero."""

import numpy as np
import pytest
from backend import HASWELL, ICELAKE, build, skip_unless_runnable

DTYPES = {"f32": "float32", "f64": "float64"}


def with_known_zeros(element, lanes, result):
    """`%x` and `%y` have one lane from memory, and then zeros. `result` defines `%r`."""
    memref, vector = f"memref<{lanes}x{element}>", f"vector<{lanes}x{element}>"
    first = [0, *range(lanes + 1, 2 * lanes)]
    return f"""func.func @main(%a: {memref}, %b: {memref}, %out: {memref}) {{
      %c0 = arith.constant 0 : index
      %zeros = arith.constant dense<0.0> : {vector}
      %u = vector.load %a[%c0] : {memref}, {vector}
      %v = vector.load %b[%c0] : {memref}, {vector}
      %x = vector.shuffle %u, %zeros {first} : {vector}, {vector}
      %y = vector.shuffle %v, %zeros {first} : {vector}, {vector}
      {result.format(vector=vector, mask=f"vector<{lanes}xi1>")}
      vector.store %r, %out[%c0] : {memref}, {vector}
      return
    }}"""


def guarded_quotient(x, y):
    return np.where(x == y, x, x / y)


RESULTS = {
    guarded_quotient: """%q = arith.divf %x, %y : {vector}
      %same = arith.cmpf oeq, %x, %y : {vector}
      %r = arith.select %same, %x, %q : {mask}, {vector}""",
    np.divide: "%r = arith.divf %x, %y : {vector}",
    np.fmod: "%r = arith.remf %x, %y : {vector}",
    np.arctan2: "%r = math.atan2 %x, %y : {vector}",
}


@pytest.mark.parametrize("target", [HASWELL, ICELAKE])
@pytest.mark.parametrize(("element", "lanes"), [("f32", 4), ("f32", 16), ("f64", 2), ("f64", 4)])
@pytest.mark.parametrize("function", RESULTS, ids=lambda function: function.__name__)
def test_each_kind_of_division(function, element, lanes, target):
    skip_unless_runnable(target)
    shape, text = f"{lanes}x{element}", with_known_zeros(element, lanes, RESULTS[function])
    a, b, out = np.zeros((3, lanes), DTYPES[element])
    a[0], b[0] = 3, 2
    build(text, f"{shape} {shape} memref:{shape}", "", target)(a, b, out)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(out, function(a, b), rtol=1e-6)
