"""Finds the arguments for `plait run`: those on the command line, or seeded ones."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from plait.cli.array_files import is_archive, load, load_members
from plait.dialects.scalars import is_float
from plait.support.arguments import Parameter, accept
from plait.support.diagnostics import Diagnostic, note
from plait.support.errors import CallError
from plait.support.fixed_point import integer_format

INTEGER_RANGES = ((1, 7), (0, 1), (1, 100))
"""For generated integers, in the order to try them. The first suits trip counts, divisors and most
indices; the second, the smallest tables; the third, values that must differ from each other."""

MEMORY_SHARE = 8
"""Generated inputs get one such part of the memory: there are copies and results to hold too."""


def given(parameters: Sequence[Parameter], words: Sequence[str]) -> list[np.ndarray]:
    """The arguments that one .npz file, or a .npy file or a number for each, stands for."""
    values: Sequence[np.ndarray | float]
    if len(words) == 1 and is_archive(words[0]):
        members = load_members(words[0], partial(_keys, parameters, words[0]))
        origins, values = [f"'{key}' in '{words[0]}'" for key in members], list(members.values())
    elif archive := next(filter(is_archive, words), None):
        raise CallError(f"'{archive}' must be the only input: a .npz file holds every argument")
    elif len(words) != len(parameters):
        wanted = f"{len(parameters)} input{'s' * (len(parameters) != 1)}"
        raise CallError(f"expected {wanted}, but got {len(words)}", notes=[_signature(parameters)])
    else:
        origins, values = [f"'{word}'" for word in words], list(map(_value, words))
    return list(map(_argument, parameters, values, origins))


def _signature(parameters: Sequence[Parameter]) -> Diagnostic:
    listed = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in parameters)
    return note(f"the function takes ({listed})")


def _keys(parameters: Sequence[Parameter], path: str, present: list[str]) -> list[str]:
    """The arguments' keys, all by one way of naming them."""
    numbered = [[f"{stem}{n}" for n in range(len(parameters))] for stem in ("arg", "arr_")]
    namings = [[parameter.name for parameter in parameters], *numbered]
    keys = max(namings, key=lambda naming: len(set(naming) & set(present)))
    for parameter, key in zip(parameters, keys):
        if key not in present:
            notes = [
                note(f"it holds {', '.join(map(repr, present)) or 'nothing'}"),
                note("keys are the arguments' names, or arg0, arg1 ..., or arr_0, arr_1 ..."),
                _signature(parameters),
            ]
            raise CallError(f"'{path}' has no '{key}' for argument '{parameter.name}'", notes=notes)
    return keys


def _value(word: str) -> np.ndarray | float:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    for read in (partial(int, base=0), int, float):
        with suppress(ValueError):
            return read(word)
    return load(word)


def _argument(parameter: Parameter, value: np.ndarray | float, origin: str) -> np.ndarray:
    if isinstance(value, np.ndarray):
        value = _unpacked(parameter, value)
    if not isinstance(value, np.ndarray) and not parameter.shape:
        parameter = replace(parameter, kind="scalar")
    try:
        return accept([parameter], [value])[0]
    except CallError as error:
        raise CallError(error.diagnostic.message, notes=[note(f"it is given {origin}")]) from None


def _unpacked(parameter: Parameter, array: np.ndarray) -> np.ndarray | float:
    """Undo what saving does to an argument. No array's values are changed."""
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if parameter.element == "bf16":
        # NumPy saves bf16 as opaque pairs of bytes, and plait as f32.
        if array.dtype == np.dtype("V2"):
            return array.view(parameter.dtype)
        if array.dtype == np.float32 and not (array.view(np.uint32) & 0xFFFF).any():
            return array.astype(parameter.dtype)
    # A Python number is saved with 64 bits, whatever it was meant for.
    saved_number = not array.shape and array.dtype in (np.int64, np.float64)
    return array.item() if saved_number and parameter.kind == "scalar" else array


def generated(
    parameters: Sequence[Parameter], seed: int, size: int
) -> Iterator[tuple[list[np.ndarray], str]]:
    """Sets of arguments to try in turn, each with its description.

    Floats are standard normal, and fixed-point numbers uniform over their whole range.
    """
    shapes = [tuple(size if n is None else n for n in p.shape) for p in parameters]
    dynamic = any(None in parameter.shape for parameter in parameters)
    # NumPy limits the other sizes of an empty array too.
    counts = [math.prod(max(n, 1) for n in shape) for shape in shapes]
    needed = sum(count * p.dtype.itemsize for count, p in zip(counts, parameters))
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MEMORY_SHARE
    if needed > limit:
        advice = note(f"{'lower --size, or ' * dynamic}give inputs as .npy or .npz files")
        message = f"generated inputs would be too large: the limit here is {limit >> 20} MiB"
        raise CallError(message, notes=[_signature(parameters), advice])
    integers = any(
        p.dtype.kind in "iu" and not integer_format(p.element).fraction for p in parameters
    )
    for least, most in INTEGER_RANGES if integers else INTEGER_RANGES[:1]:
        random = np.random.default_rng(seed)
        arrays = [_random(random, p, shape, least, most) for p, shape in zip(parameters, shapes)]
        sizes = f", dynamic sizes {size}" * dynamic
        yield arrays, f"seed {seed}{sizes}" + f", integers {least} to {most}" * integers


def _random(
    random: np.random.Generator, parameter: Parameter, shape: tuple[int, ...], least: int, most: int
) -> np.ndarray:
    if is_float(parameter.element):
        drawn = random.standard_normal(shape, "f8" if parameter.element == "f64" else "f4")
    elif parameter.element == "i1":
        drawn = random.integers(0, 1, shape, np.int8, endpoint=True)
    elif (held := integer_format(parameter.element)).fraction:
        drawn = random.integers(held.least, held.most, shape, held.storage, endpoint=True)
    else:
        drawn = random.integers(
            min(least, held.most), min(most, held.most), shape, np.int8, endpoint=True
        )
    return np.asarray(drawn, parameter.dtype)
