"""Placeholders, stages, their axes and their elements."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from plait.support.diagnostics import note
from plait.te import dtypes
from plait.te.dtypes import INDEX
from plait.te.expr import Constant, Expr, Variable, as_expr, as_index, converted
from plait.te.graph import Node, checked_name, mistake


class Axis(Expr):
    """An index that runs from `start` up to `end`, in a stage or in a reduction."""

    def __init__(self, name: str, start: Expr, end: Expr, reduces: bool = False) -> None:
        super().__init__("axis", (), INDEX)
        self.name, self.start, self.end, self.reduces = name, start, end, reduces
        self.free = start.free | end.free | {self}

    @property
    def var(self) -> Axis:
        """TVM tells an axis from its variable. Here they are one."""
        return self

    def __repr__(self) -> str:
        return self.name


class Stage(Node):
    """One `te.compute`: its results' values at each point of its axes."""

    def __init__(self, name: str, axes: Sequence[Axis], values: Sequence[Expr]) -> None:
        super().__init__([*(axis.end for axis in axes), *values])
        self.name, self.axes, self.values = name, axes, values
        self.free -= frozenset(axes)


class Tensor(Node):
    """A placeholder, or one of a stage's results. Indexing it gives an element."""

    __array_ufunc__ = None

    def __init__(
        self, name: str, extents: Sequence[Expr], dtype: str, stage: Stage | None, position: int = 0
    ) -> None:
        super().__init__([stage] if stage else extents)
        self.name, self.extents, self.dtype = name, extents, dtype
        self.stage, self.position = stage, position

    @property
    def shape(self) -> tuple[Any, ...]:
        """An integer for each static size, and an expression for each dynamic one."""
        return tuple(size.value if isinstance(size, Constant) else size for size in self.extents)

    @property
    def ndim(self) -> int:
        return len(self.extents)

    def __getitem__(self, indices: Any) -> Expr:
        indices = listed(indices)
        if len(indices) != self.ndim:
            wanted = f"{self.ndim} {'index' if self.ndim == 1 else 'indices'}"
            raise mistake(f"'{self.name}' takes {wanted}, but is given {len(indices)}")
        operands = [as_index(index, f"an index of '{self.name}'") for index in indices]
        return Expr("tensor.extract", [self, *operands], self.dtype, may_fail=True)

    def __call__(self, *indices: Any) -> Expr:
        return self[indices]

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, shape={self.shape}, dtype={self.dtype!r})"

    def _misused(self, *_: object) -> NoReturn:
        raise mistake(f"'{self.name}' is a whole tensor: index it, inside te.compute")

    def __eq__(self, other: object) -> bool:
        # Python's own answer, False, would pass for a condition.
        return self._misused() if isinstance(other, Expr | int | float) else self is other

    __hash__ = Node.__hash__
    __iter__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _misused
    __add__ = __sub__ = __mul__ = __truediv__ = _misused
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _misused


def listed(items: Any) -> tuple[Any, ...]:
    return tuple(items) if isinstance(items, tuple | list) else (items,)


def var(name: str = "n", dtype: Any = INDEX) -> Variable:
    """A value known only at the call: a size of an input, or itself one of the module's inputs."""
    return Variable(checked_name(name), dtypes.named(dtype))


size_var = var


def _extents(shape: Any) -> list[Expr]:
    sizes = listed(shape.tolist() if isinstance(shape, np.ndarray) else shape)
    extents = [as_index(size, "a size") for size in sizes]
    for size in extents:
        if isinstance(size, Constant) and size.value < 0:
            raise mistake(f"a size cannot be negative, as {size} is: te.var makes a dynamic one")
        if size.free:
            raise mistake("a tensor's size cannot depend on an axis")
    return extents


def placeholder(shape: Any, dtype: Any = "f32", name: str = "placeholder") -> Tensor:
    """An input tensor."""
    return Tensor(checked_name(name) or "placeholder", _extents(shape), dtypes.named(dtype), None)


def compute(
    shape: Any, fcompute: Callable[..., Any], name: str = "compute", dtype: Any = None
) -> Any:
    """The tensor whose element at each index is `fcompute(*index)`, in `dtype` if one is given.

    If that is a tuple, so is the result. The axes take the names of the function's parameters.
    """
    name, extents = checked_name(name) or "compute", _extents(shape)
    names = _axis_names(fcompute, len(extents), name)
    axes = [Axis(axis, Constant(0, INDEX), extent) for axis, extent in zip(names, extents)]
    returned = fcompute(*axes)
    values = [as_expr(v) if dtype is None else converted(v, dtype) for v in listed(returned)]
    stage = Stage(name, axes, values)
    if not stage.values:
        raise mistake(f"'{name}' computes no value")
    if stage.free:
        stray = min(stage.free, key=lambda node: node.serial)
        if not isinstance(stray, Axis):
            raise mistake(f"'{name}' uses a reducer's accumulator outside its reducer")
        home = "outside a reduction over it" if stray.reduces else "which belongs to another stage"
        made = note(f"'{stray.name}' is made here", stray.location)
        raise mistake(f"'{name}' uses the axis '{stray.name}', {home}", made)
    tensors = [Tensor(name, extents, value.dtype, stage, n) for n, value in enumerate(stage.values)]
    return tuple(tensors) if isinstance(returned, tuple | list) else tensors[0]


def _axis_names(function: Callable[..., Any], rank: int, stage: str) -> list[str]:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise mistake(f"'{stage}' needs a function of its indices, not {function!r}") from None
    try:
        bound = signature.bind(*range(rank)).arguments
    except TypeError:
        raise mistake(f"'{stage}' has {rank} axes, but its function takes {signature}") from None
    named = [name for name, position in bound.items() if isinstance(position, int)]
    return named + [f"i{position}" for position in range(len(named), rank)]
