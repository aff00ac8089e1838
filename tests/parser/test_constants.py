"""Constant data is read to the bit, and printed so that it reads back."""

import ml_dtypes
import numpy as np
import pytest

from plait.parser import parse
from plait.support.errors import ParseError

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def constant(literal, appendix=""):
    return parse(f"module attributes {{value = {literal}}} {{}}\n{appendix}")


def array_of(module):
    return module.attributes["value"].data.array


def resources(**blobs):
    entries = ", ".join(f'{key}: "0x{blob}"' for key, blob in blobs.items())
    return f"{{-# dialect_resources: {{ builtin: {{ {entries} }} }} #-}}"


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("dense<1.5> : tensor<2x2xf32>", np.full((2, 2), 1.5, np.float32)),
        ("dense<7> : tensor<index>", np.array(7, np.int64)),
        ("dense<[[1, 2], [3, 255]]> : tensor<2x2xi8>", np.array([[1, 2], [3, -1]], np.int8)),
        ("dense<[1, // one\n -2]> : vector<2xi32>", np.array([1, -2], np.int32)),
        ("dense<[true, 0, 1]> : tensor<3xi1>", np.array([True, False, True])),
        ("dense<0xFF800000> : tensor<2xf32>", np.full(2, -np.inf, np.float32)),
        ("dense<[0x7C00, -0.0, 1.0e9]> : tensor<3xf16>", np.array([np.inf, -0.0, np.inf], "f2")),
        ("dense<[0x3F80, 0.1]> : tensor<2xbf16>", np.array([1, 0.1], ml_dtypes.bfloat16)),
        ("dense<1.003906251> : tensor<bf16>", np.array(1.0078125, ml_dtypes.bfloat16)),
        ('dense<"0x0000803F00000040"> : tensor<2xf32>', np.array([1, 2], np.float32)),
        ('dense<"0x0100"> : tensor<3xi16>', np.ones(3, np.int16)),
        ('dense<"0x0501"> : tensor<9xi1>', np.array([1, 0, 1, 0, 0, 0, 0, 0, 1], bool)),
        ('dense<"0xFF"> : tensor<9xi1>', np.ones(9, bool)),
        ('dense<"0x0F01"> : tensor<2xi4>', np.array([-1, 1], np.int8)),
        ('dense<"0xFFFFFF010000"> : tensor<2xi24>', np.array([-1, 1], np.int32)),
        ("dense<> : tensor<0x3xf32>", np.zeros((0, 3), np.float32)),
        ("dense<[[], []]> : tensor<2x0xi32>", np.zeros((2, 0), np.int32)),
    ],
)
def test_dense(literal, expected):
    module = constant(literal)
    for array in (array_of(module), array_of(parse(str(module)))):
        assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
        assert array.tobytes() == expected.tobytes()
        assert not array.flags.writeable


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("count", [100, 101])
def test_any_float_bits_survive_as_a_list_and_as_a_string(name, count):
    data = np.random.default_rng(0).bytes(count * np.dtype(FLOATS[name]).itemsize)
    printed = str(constant(f'dense<"0x{data.hex()}"> : tensor<{count}x{name}>'))
    assert ("dense<[" in printed) == (count == 100)
    assert array_of(parse(printed)).tobytes() == data


def test_long_masks_are_packed():
    bits = np.random.default_rng(0).integers(0, 2, 203).astype(bool)
    printed = str(constant(f"dense<{bits.astype(int).tolist()}> : tensor<203xi1>"))
    assert len(printed) < 150
    assert np.array_equal(array_of(parse(printed)), bits)


def test_a_huge_splat_is_never_materialised():
    module = constant("dense<1.0> : tensor<1000000x1000000x1000xf32>")
    assert array_of(module).strides == (0, 0, 0)
    assert "dense<1.000000e+00>" in str(module)


def test_a_resource_stays_a_resource():
    module = constant("dense_resource<w> : tensor<1x2xi16>", resources(w="400000000100FEFF"))
    assert array_of(module).tolist() == [[1, -2]]
    assert "dense_resource<w>" in str(module)
    assert array_of(parse(str(module))).tolist() == [[1, -2]]


def test_resources_belong_to_their_module():
    first, second = (
        constant("dense_resource<w> : tensor<i8>", resources(w=f"01000000{n:02}")) for n in (1, 2)
    )
    first.attributes["with"] = second.attributes["value"]
    joined = parse(str(first))
    assert [joined.attributes[key].data.array.item() for key in ("value", "with")] == [1, 2]


@pytest.mark.parametrize(
    ("literal", "appendix", "message"),
    [
        ("dense_resource<w> : tensor<1xi8>", "", "1:43: error: the resource w has no data"),
        ("dense_resource<w> : tensor<2xi16>", resources(w="0400000001"), "has 1 bytes, but .* 4"),
        ("dense_resource<w> : tensor<0xi8>", resources(w="04"), "2:37: .* its alignment"),
        ("dense_resource<w> : tensor<1xi8>", resources(w="04000000F"), "pairs of hexadecimal"),
        ('dense<"0x000000"> : tensor<2xf32>', "", "has 3 bytes, but its type needs 8"),
        ("dense<[1, 2]> : tensor<3xi32>", "", r"have the shape \[2\]"),
        ("dense<[[1], [2, 3]]> : tensor<2x2xi32>", "", "differ in shape"),
        ("dense<1, 2> : tensor<2xi32>", "", r"expected '\['"),
        ("dense<1> : tensor<?xi32>", "", "static shape"),
        ("dense<1> : tensor<2xf32>", "", "expected a float"),
        ("dense<1.0> : tensor<2xi32>", "", "expected an integer"),
        ("dense<256> : tensor<2xi8>", "", "does not fit in i8"),
        ("0x10000 : f16", "", "more bits than f16"),
        ("dense<1> : tensor<9999999999x9999999999xi8>", "", "too many elements"),
    ],
)
def test_bad_data(literal, appendix, message):
    with pytest.raises(ParseError, match=message):
        constant(literal, appendix)
