"""What a call accepts, and how it names what it refuses."""

import numpy as np
import pytest

from plait.dialects.scalars import numpy_type
from plait.support.arguments import Parameter, accept
from plait.support.errors import CallError

pytestmark = pytest.mark.filterwarnings("error")


def parameter(element, shape=None, kind="tensor"):
    kind = "scalar" if shape is None else kind
    return Parameter("x", kind, element, numpy_type(element), shape or ())


class WithArray:
    def __init__(self, array):
        self.__array__ = array.__array__


class WithDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnADevice:
    def __dlpack__(self, **options):
        raise BufferError("the data is on a device")


@pytest.mark.parametrize("wrap", [np.asarray, WithArray, WithDLPack])
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_arrays_are_not_copied(wrap, kind):
    array = np.ones((4, 6), np.float32)[:, ::2]
    [accepted] = accept([parameter("f32", (None, 3), kind)], [wrap(array)])
    assert np.shares_memory(accepted, array)


@pytest.mark.parametrize(
    "element, value",
    [
        *[("f32", 2), ("f32", np.inf), ("bf16", 1.5), ("f16", np.float16(2)), ("i1", True)],
        *[("i1", 0), ("i5", -16), ("index", 2**63 - 1), ("i32", np.array(3, np.int32))],
    ],
)
def test_scalars_become_arrays_of_their_type(element, value):
    [array] = accept([parameter(element)], [value])
    assert (array.shape, array.dtype, array.item()) == ((), numpy_type(element), value)


@pytest.mark.parametrize(
    "wanted, value, message",
    [
        (parameter("f32", (2,)), np.ones(2), "must have dtype float32, not float64"),
        (parameter("f32", (2,)), np.ones(2, ">f4"), "must have dtype float32, not >f4"),
        (parameter("f64", (None, 3)), np.ones((3, 2)), r"shape \(\?, 3\), not \(3, 2\)"),
        (parameter("f64", (None,)), np.ones((1, 1)), "must have shape"),
        (parameter("f64", (2,)), [1.0, 2.0], "must be an array, not list"),
        (parameter("f64", (2,)), OnADevice(), "on the host: the data is on a device"),
        (parameter("i5", (2,)), np.int8([3, 16]), "between -16 and 15, but holds 16"),
        (parameter("i8"), 128, "between -128 and 127"),
        (parameter("i1"), 2, "between 0 and 1"),
        (parameter("i32"), 1.0, "must be an integer"),
        (parameter("f16"), 1e5, "too large for f16"),
        (parameter("f64"), 10**400, "too large for f64"),
        (parameter("f32"), "1", "must be a number, not str"),
        (parameter("f32"), np.ones(1, np.float32), "must have shape"),
    ],
)
def test_refusals_name_the_argument(wanted, value, message):
    with pytest.raises(CallError, match=f"argument 'x' .*{message}"):
        accept([wanted], [value])


def test_a_wrong_count_names_what_is_missing():
    with pytest.raises(CallError, match=r"expected 1 argument \('x'\), but got 0: missing 'x'"):
        accept([parameter("f32")], [])
    with pytest.raises(CallError, match="expected 0 arguments, but got 1"):
        accept([], [1])
