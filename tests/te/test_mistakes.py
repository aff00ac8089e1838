"""Each misuse of the builder is a VerifyError at the user's line."""

import math

import numpy as np
import pytest

from plait import te
from plait.support.errors import VerifyError

a = te.placeholder((4, 4), name="a")
small = te.placeholder(4, "int8", name="small")
k, n = te.reduce_axis((0, 4), name="k"), te.var("n")
copy = te.compute((4, 4), lambda i, j: a[i, j], name="copy")
triangle = te.reduce_axis((0, k), name="t")


def rows(i):
    row = te.reduce_axis((0, small[i]), name="row")
    return te.sum(te.max(a[row, k], axis=k), axis=row)


MISTAKES = {
    "'a' takes 2 indices, but is given 1": lambda: a[0],
    "an index of 'a' must be an integer, not f32": lambda: a[0, 0.5],
    "expected an expression or a number, not slice": lambda: a[0, :],
    "'a' is a whole tensor": lambda: a + 1,
    "whole tensor: index it to get": lambda: te.exp(a),
    "'small' is a whole tensor": lambda: te.if_then_else(small == 0, 1, 2),
    "has no truth value": lambda: max(a[0, 0], 0),
    "not a Python number": lambda: math.exp(a[0, 0]),
    "a condition must be a truth value": lambda: te.if_then_else(a[0, 0], 1, 2),
    "'/' on integers is ambiguous": lambda: small[0] / 2,
    "division by zero": lambda: k % 0,
    "'&' needs integers": lambda: a[0, 0] & 1,
    "300 is not a value of type i8": lambda: small[0] + 300,
    "unknown dtype 'float33'": lambda: te.placeholder(1, "float33"),
    "unknown dtype 'complex64'": lambda: a[0, 0].astype(np.complex64),
    "cannot be negative": lambda: te.placeholder((-1, 2)),
    "size cannot depend on an axis": lambda: te.placeholder(k),
    "a name must be a string": lambda: te.placeholder(1, name=3),
    "has 2 axes, but its function takes": lambda: te.compute((2, 2), lambda i: 0),
    "needs a function": lambda: te.compute(2, 0.0),
    "not NoneType": lambda: te.compute(2, lambda i: None),
    "axis 'k', outside a reduction over it": lambda: te.compute(4, lambda i: a[i, k]),
    "axis 'i', which belongs to another stage": lambda: te.compute(
        4, lambda i: te.compute(4, lambda j: a[i, j])[0]
    ),
    "needs its bounds": lambda: te.reduce_axis(4),
    "from te.reduce_axis, not i": lambda: te.compute(4, lambda i: te.max(a[i, i], axis=i)),
    "needs an axis": lambda: te.max(a[0, 0]),
    "lists an axis twice": lambda: te.sum(a[k, k], axis=[k, k]),
    "bounds of 't' depend on 'k'": lambda: te.sum(a[k, triangle], axis=[k, triangle]),
    "needs affine bounds on 'row'": lambda: te.module([a, small], te.compute(4, rows)),
    "has 1 values, for 2 terms": lambda: te.comm_reducer(max, lambda *_: 0)((k, k), k),
    "has the type f32, but the term has i8": lambda: te.comm_reducer(
        lambda total, term: total + 0.5, lambda _: 0
    )(small[k], k),
    "placeholder 'a' is used, but is not an input": lambda: te.module([], [copy]),
    "'n' is neither an input nor a size": lambda: te.module([], te.compute(n, lambda i: i)),
    "'a' is listed twice": lambda: te.module([a, a], [copy]),
    "an input must be a placeholder": lambda: te.module([copy], [copy]),
    "an output must be a tensor": lambda: te.module([a], [a[0, 0]]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake(message):
    with pytest.raises(VerifyError) as caught:
        MISTAKES[message]()
    assert message in caught.value.diagnostic.message
    assert caught.value.diagnostic.location.file == __file__
