"""Reads strings, numbers and constant data from their tokens."""

from __future__ import annotations

import binascii
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from plait.dialects.attributes import FixedType
from plait.dialects.scalars import scalar_type
from plait.dialects.syntax.literals import storage_type
from plait.parser.source import Misread, shorten
from plait.parser.tokens import Blob, Token

_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_INDEX_RANGE = builtin.IntegerType(64, builtin.Signedness.SIGNED)
_FLOAT = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?")
_INTEGER = re.compile(r"-?(?:(0x[0-9A-Fa-f]{1,1000})|\d{1,1000})")


def read_string(token: Token, skip: int = 0) -> str:
    """The text of a string or a bare name, after a sigil of `skip` characters."""
    if token[skip] != '"':
        return token[skip:]

    def unescape(match: re.Match[bytes]) -> bytes:
        if match[1]:
            return binascii.unhexlify(match[1])
        if match[2] not in _ESCAPES:
            raise Misread("unknown escape in a string", token)
        return _ESCAPES[match[2]]

    raw = token[skip + 1 : -1].encode(errors="replace")
    return re.sub(rb"\\(?:([0-9A-Fa-f]{2})|(.))", unescape, raw).decode(errors="surrogateescape")


def read_integer(token: Token) -> int:
    """A size, position or coefficient. It cannot be -2**63, which marks dynamic sizes."""
    value = _integer(token, token)
    if abs(value) >= 2**63:
        raise Misread(f"{shorten(token)} does not fit in 64 bits", token)
    return value


def read_number(token: Token, type: Attribute | None) -> Attribute:
    type = type or (builtin.f64 if "." in token else builtin.i64)
    if isinstance(type, builtin.IntegerType | builtin.IndexType):
        return builtin.IntegerAttr(_integer_of(type, token, token), type)
    if not isinstance(type, builtin.AnyFloat):
        raise Misread(f"a number cannot have the type {type}", token)
    return builtin.FloatAttr(float(_numbers([token], type, token)[0]), type)


def read_row(token: Token, element: Attribute) -> np.ndarray:
    return _numbers(_items(token), element, token)


def read_blob(token: Blob, start: int = 0, stop: int | None = None) -> bytes:
    """A range of the bytes of `"0x…"`."""
    try:
        return binascii.unhexlify(token.digits[2 * start : stop and 2 * stop])
    except ValueError:
        raise Misread("expected pairs of hexadecimal digits after '0x'", token) from None


def read_dense(data: Token | list[Any] | None, type: Attribute, at: Token) -> np.ndarray:
    """The array of `dense<data> : type`."""
    shape, element = constant_layout(type, at)
    if data is None:
        if math.prod(shape):
            raise Misread(f"expected the elements of {type}", at)
        array = np.zeros(1, _storage(element, at))
    elif isinstance(data, list):
        items: list[str] = []
        if (written := _gather(data, items, at)) != shape:
            raise Misread(
                f"the elements have the shape {list(written)}, but the type is {type}", at
            )
        array = _numbers(items, element, at)
    elif isinstance(data, Blob):
        array = _unpack(read_blob(data), math.prod(shape), element, data)
    elif len(array := read_row(data, element)) > 1:
        raise Misread("expected '[' before a list of elements", data)
    return _shaped(array, shape, at)


def read_resource(blob: bytes, type: Attribute, key: Token) -> np.ndarray:
    shape, element = constant_layout(type, key)
    dtype = _storage(element, key)
    if len(blob) != (needed := math.prod(shape) * dtype.itemsize):
        raise Misread(f"the resource {key} has {len(blob)} bytes, but {type} needs {needed}", key)
    return _shaped(_from_bytes(blob, element, dtype), shape, key)


def constant_layout(type: Attribute, at: Token) -> tuple[tuple[int, ...], Attribute]:
    if not isinstance(type, builtin.TensorType | builtin.VectorType | builtin.MemRefType):
        raise Misread(f"constant elements need a ranked tensor or vector type, not {type}", at)
    if builtin.DYNAMIC_INDEX in type.get_shape():
        raise Misread(f"constant elements need a static shape, not {type}", at)
    return type.get_shape(), type.element_type


def _shaped(flat: np.ndarray, shape: tuple[int, ...], at: Token) -> np.ndarray:
    try:
        return np.broadcast_to(flat.reshape(() if flat.size == 1 else shape), shape)
    except ValueError:
        raise Misread("the constant has too many elements or axes", at) from None


def _storage(element: Attribute, at: Token) -> np.dtype:
    dtype = storage_type(element)
    if dtype is None:
        raise Misread(f"constants of type {element} are not supported", at)
    return dtype


def _items(row: Token) -> list[str]:
    return re.sub(r"//.*", "", row).replace(",", " ").split()


def _gather(nested: list[Any], items: list[str], at: Token) -> tuple[int, ...]:
    """Appends the items of a nested list, and gives its shape."""
    if nested and isinstance(nested[0], Token):
        items += (row := _items(nested[0]))
        return (len(row),)
    shapes = {_gather(inner, items, at) for inner in nested}
    if len(shapes) > 1:
        raise Misread("the rows of the constant differ in shape", at)
    return (len(nested), *(shapes.pop() if shapes else ()))


def _integer(text: str, at: Token) -> int:
    match = _INTEGER.fullmatch(text)
    if not match:
        raise Misread(f"expected an integer, found '{shorten(text)}'", at)
    return int(text, 16 if match[1] else 10)


def _integer_of(type: builtin.IntegerType | builtin.IndexType, text: str, at: Token) -> int:
    """A signless integer may be written as unsigned, and is held as signed."""
    if text in ("true", "false") and type == builtin.i1:
        return -(text == "true")
    value = _integer(text, at)
    held = (type if isinstance(type, builtin.IntegerType) else _INDEX_RANGE).normalized_value(value)
    if held is None:
        raise Misread(f"{shorten(text)} does not fit in {type}", at)
    return held


def _numbers(items: list[str], element: Attribute, at: Token) -> np.ndarray:
    dtype = _storage(element, at)
    if isinstance(element, FixedType):  # Its elements are written as raw integers.
        element = scalar_type(replace(element.data, fraction=0).name)
    if isinstance(element, builtin.IntegerType | builtin.IndexType):
        return np.array([_integer_of(element, item, at) for item in items], dtype)
    patterns = {n: item for n, item in enumerate(items) if not _FLOAT.fullmatch(item)}
    with np.errstate(over="ignore"):
        decimals = [0.0 if n in patterns else float(item) for n, item in enumerate(items)]
        array = np.array(decimals).astype(dtype)
    bits = array.view(f"u{dtype.itemsize}")
    for n, item in patterns.items():
        if not item.startswith("0x"):
            found = shorten(item)
            raise Misread(f"expected a float such as 1.0 or 0x3F800000, found '{found}'", at)
        if (pattern := _integer(item, at)) >> 8 * dtype.itemsize:
            raise Misread(f"{shorten(item)} has more bits than {element}", at)
        bits[n] = pattern
    return array


def _unpack(blob: bytes, count: int, element: Attribute, at: Token) -> np.ndarray:
    """The elements of a hexadecimal string, or just one if it is a splat."""
    dtype = _storage(element, at)
    if dtype == np.bool_ and blob in (b"\x00", b"\xff"):
        return np.array([blob != b"\x00"])
    width = getattr(element, "bitwidth", 64)
    size = -(-width // 8)
    needed = -(-count // 8) if dtype == np.bool_ else count * size
    if len(blob) != needed and (dtype == np.bool_ or len(blob) != size):
        raise Misread(f"the constant has {len(blob)} bytes, but its type needs {needed}", at)
    octets = np.frombuffer(blob, np.uint8)
    if dtype == np.bool_:
        return np.unpackbits(octets, count=count, bitorder="little").view(np.bool_)
    if size < dtype.itemsize:
        blob = np.pad(octets.reshape(-1, size), ((0, 0), (0, dtype.itemsize - size))).tobytes()
    return _from_bytes(blob, element, dtype)


def _from_bytes(blob: bytes, element: Attribute, dtype: np.dtype) -> np.ndarray:
    if dtype == np.bool_:
        return np.frombuffer(blob, np.uint8) != 0
    array = np.frombuffer(blob, dtype)
    spare = 8 * dtype.itemsize - getattr(element, "bitwidth", 64)
    return array << spare >> spare if spare else array
