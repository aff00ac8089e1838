"""What a call does around compiled code: it checks arrays, stages them, and hands results back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from plait.runtime import buffers
from plait.support.arguments import Parameter, accept
from plait.support.errors import CallError
from plait.support.fixed_point import fixed_format

Shape = tuple[int, ...]

Run = Callable[[list[Any], list[Any]], None]
"""Runs the code on plain arguments and results, and puts in each result that is None."""


class Arrays(Protocol):
    """What can be done with the arrays of one place, the host or a card."""

    def accept(self, parameters: Sequence[Parameter], args: Sequence[Any], /) -> list[Any]: ...

    def is_writable(self, array: Any, /) -> bool: ...

    def is_plain(self, array: Any, /) -> bool:
        """Whether compiled code can take it as one pointer."""
        ...

    def overlap(self, a: Any, b: Any, /) -> bool: ...

    def empty(self, shape: Shape, dtype: np.dtype, /) -> Any: ...

    def assign(self, destination: Any, source: Any, /) -> None: ...

    def extend(self, array: Any, spare: int, /) -> None:
        """Shift each integer left by so many bits, and back."""
        ...


class _OnHost:
    accept = staticmethod(accept)
    is_plain = staticmethod(buffers.is_plain)
    overlap = staticmethod(buffers.overlap)
    empty = staticmethod(buffers.empty)

    def is_writable(self, array: np.ndarray) -> bool:
        return array.flags.writeable

    def assign(self, destination: np.ndarray, source: np.ndarray) -> None:
        destination[...] = source

    def extend(self, array: np.ndarray, spare: int) -> None:
        array <<= spare
        array >>= spare


ON_HOST: Arrays = _OnHost()


class Signature:
    """The code takes a pointer for each parameter, the sizes of the parameters' dynamic
    dimensions, and a pointer for each result of static shape. For each other result it returns a
    block that it allocated, and the sizes of that result's dynamic dimensions.
    """

    def __init__(
        self,
        parameters: Sequence[Parameter],
        results: Sequence[Parameter],
        written: Collection[int],
    ) -> None:
        self.parameters, self.results = tuple(parameters), tuple(results)
        self.written = sorted(written)
        self.outs = [
            _destination(result, f"out[{position}]" if len(results) > 1 else "out")
            for position, result in enumerate(results)
        ]
        self.dynamic_axes = [
            (position, axis)
            for position, parameter in enumerate(parameters)
            for axis, size in enumerate(parameter.shape)
            if size is None
        ]
        self.returned_words = sum(1 + r.shape.count(None) for r in results if None in r.shape)
        self.static_results: list[tuple[int, Any, np.dtype]] = [
            (n, r.shape, r.dtype) for n, r in enumerate(results) if None not in r.shape
        ]
        self.extended_arguments = _to_extend((n, parameters[n]) for n in self.written)
        self.extended_results = _to_extend(enumerate(results))
        self.is_direct = not (self.extended_results or any(p.has_spare_bits for p in parameters))
        """Whether the values in its arrays need neither checking nor mending."""

    def call(self, args: Sequence[Any], out: Any, place: Arrays, run: Run) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        arrays = place.accept(self.parameters, args)
        for position in self.written:
            self._require_writable(position, arrays, place)
        if out is None:
            results = self._run(arrays, [None] * len(self.results), place, run)
        else:
            results = listed(out)
            self._run_into(arrays, self._accept_out(results, place), place, run)
        return packed(results)

    def sizes(self, arrays: Sequence[Any]) -> list[int]:
        return [arrays[position].shape[axis] for position, axis in self.dynamic_axes]

    def returned(self, words: Iterable[int]) -> Iterator[tuple[int, int, Shape, np.dtype]]:
        """The position, address, shape and dtype of each dynamic result."""
        left = iter(words)
        for position, result in enumerate(self.results):
            if None in result.shape:
                address = next(left)
                shape = tuple(next(left) if size is None else size for size in result.shape)
                yield position, address, shape, result.dtype

    def _require_writable(self, position: int, arrays: list[Any], place: Arrays) -> None:
        parameter, array = self.parameters[position], arrays[position]
        if not place.is_writable(array):
            raise parameter.refusal("is written by the program, but the array is read-only")
        for index, other in enumerate(arrays):
            if index != position and place.overlap(array, other):
                name = self.parameters[index].name
                raise parameter.refusal(f"is written by the program, and overlaps '{name}'")

    def _accept_out(self, given: list[Any], place: Arrays) -> list[Any]:
        if len(given) != len(self.results):
            count = len(self.results)
            raise CallError(f"'out' must have {count} array{'s' * (count != 1)}, not {len(given)}")
        outs = place.accept(self.outs, given)
        for parameter, array in zip(self.outs, outs):
            if not place.is_writable(array):
                raise parameter.refusal("is read-only")
        for (first, a), (second, b) in combinations(zip(self.outs, outs), 2):
            if place.overlap(a, b):
                raise second.refusal(f"overlaps '{first.name}'")
        return outs

    def _run_into(self, arrays: list[Any], outs: list[Any], place: Arrays, run: Run) -> None:
        results: list[Any] = [None] * len(outs)
        for position, _, _ in self.static_results:
            out = outs[position]
            if place.is_plain(out) and not any(place.overlap(out, a) for a in arrays):
                results[position] = out
        self._run(arrays, results, place, run)
        for out, result in zip(outs, results):
            if out.shape != result.shape:
                raise CallError(f"'out' must have shape {result.shape}, not {out.shape}")
        for out, result in zip(outs, results):
            if out is not result:
                place.assign(out, result)

    def _run(self, arrays: list[Any], results: list[Any], place: Arrays, run: Run) -> list[Any]:
        """Fill in the results. A static one that is given is written in place."""
        plain = arrays.copy()
        for position, array in enumerate(arrays):
            if not place.is_plain(array):
                plain[position] = place.empty(array.shape, array.dtype)
                place.assign(plain[position], array)
        for position, shape, dtype in self.static_results:
            if results[position] is None:
                results[position] = place.empty(shape, dtype)
        try:
            run(plain, results)
        finally:
            for position, spare in self.extended_arguments:
                place.extend(plain[position], spare)
        for position, spare in self.extended_results:
            place.extend(results[position], spare)
        for position in self.written:
            if plain[position] is not arrays[position]:
                place.assign(arrays[position], plain[position])
        return results


def listed(out: Any) -> list[Any]:
    """The arrays in a call's `out`."""
    return list(out) if isinstance(out, tuple | list) else [out]


def packed(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def _to_extend(parameters: Iterable[tuple[int, Parameter]]) -> list[tuple[int, int]]:
    """Those whose spare bits must be filled as the type says, and how many they have. Compiled
    code knows only signless integers: it ignores those bits in a load, and stores the sign in
    them, or zeros for an i1."""
    return [
        (position, 8 * parameter.dtype.itemsize - held.width)
        for position, parameter in parameters
        if (held := fixed_format(parameter.element))
        and parameter.has_spare_bits
        and (not held.signed or held.width == 1)
    ]


def _destination(result: Parameter, name: str) -> Parameter:
    """What `out` must be. Its old contents need not be in an odd-width integer's range."""
    element = result.element
    if result.has_spare_bits:
        element = f"{'u' * (result.dtype.kind == 'u')}i{8 * result.dtype.itemsize}"
    return replace(result, name=name, kind="memref", element=element)
