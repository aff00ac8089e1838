"""Functions, globals, and the boundary between a program and its Python caller."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import location_of, unsupported
from plait.dialects.gpu import launched, space_of
from plait.dialects.limits import check_sizes
from plait.dialects.loop import is_loop_level
from plait.dialects.scalars import numpy_type, scalar_name
from plait.dialects.shapes import element_name
from plait.dialects.structure import inner_ops
from plait.interpreter import numbers
from plait.interpreter.arrays import MemRef, array_of
from plait.interpreter.gpu import Kernel
from plait.interpreter.machine import Frame, Plan, attribute, rule
from plait.interpreter.memref import allocate
from plait.support.arguments import Parameter, accept
from plait.support.diagnostics import nearest, note
from plait.support.errors import CallError, VerifyError

_SYMBOL_USES = {"func.call": "callee", "func.constant": "value", "memref.get_global": "name"}


def interpret(module: builtin.ModuleOp, entry: str = "main") -> Interpreted:
    """A function of a verified module, as a Python callable. Raises `VerifyError` for an op that
    cannot be run."""
    return Interpreted(module, entry)


class Interpreted:
    """A callable program. Its mutable globals keep their contents from one call to the next."""

    def __init__(self, module: builtin.ModuleOp, entry: str) -> None:
        defined = _definitions(module)
        functions = [name for name, op in defined.items() if op.name == "func.func"]
        if entry not in functions:
            raise VerifyError(f"there is no function '{entry}'", notes=nearest(entry, functions))
        function = defined[entry]
        if is_loop_level(function):
            message = f"cannot interpret @{entry}: it is in the loop dialect"
            advice = note("interpret the program that it was made from")
            raise VerifyError(message, location_of(function), [advice])
        try:
            with np.errstate(all="ignore"):
                self._symbols = _link(defined, entry, {})
        except RecursionError:
            raise unsupported(function, "it is nested too deeply") from None
        self._body: Plan = self._symbols[entry]
        self._arguments = function.regions[0].block.args
        self.parameters = [_parameter(function, n, arg) for n, arg in enumerate(self._arguments)]

    def __call__(self, *args: Any) -> np.ndarray | tuple[np.ndarray, ...] | None:
        arrays = accept(self.parameters, args)
        memrefs = {n: arrays[n] for n, p in enumerate(self.parameters) if p.kind == "memref"}
        values = [self._bind(n, array, memrefs) for n, array in enumerate(arrays)]
        staged = {n: np.array(a) for n, a in memrefs.items() if values[n].array is not a}
        try:
            with np.errstate(all="ignore"):
                results = self._body(Frame(self._symbols), values)
                copies = tuple(np.array(array_of(result), order="C") for result in results)
        except RecursionError:
            raise CallError("calls are nested too deeply") from None
        except MemoryError:
            raise CallError("out of memory") from None
        finally:
            for n, before in staged.items():
                # Writing back only what changed keeps the writes of an overlapping argument.
                if (changed := _bits(values[n].array) != _bits(before)).any():
                    np.copyto(memrefs[n], values[n].array, where=changed)
        return copies[0] if len(copies) == 1 else copies or None

    def _bind(self, number: int, array: np.ndarray, memrefs: dict[int, np.ndarray]) -> Any:
        parameter, declared = self.parameters[number], self._arguments[number].type
        if parameter.kind == "scalar":
            return array[()]
        if parameter.kind == "tensor":
            shared = any(np.may_share_memory(array, other) for other in memrefs.values())
            return array.copy() if shared else array
        owner = f"argument '{parameter.name}'"
        assert isinstance(declared, builtin.MemRefType)
        if array.flags.c_contiguous and isinstance(declared.layout, builtin.NoneAttr):
            return MemRef(array, array.reshape(-1), owner)
        copy = allocate(declared, array.shape, array.dtype)
        copy.array[...] = array
        copy.storage.flags.writeable = array.flags.writeable
        return MemRef(copy.array, copy.storage, owner)


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}")


def _parameter(function: Operation, number: int, argument: SSAValue) -> Parameter:
    name, declared = argument.name_hint or f"arg{number}", argument.type
    shaped = isinstance(declared, builtin.TensorType | builtin.MemRefType)
    element = scalar_name(declared.element_type if shaped else declared)
    if element is None:
        raise unsupported(function, f"its argument '{name}' has the type {declared}")
    if not shaped:
        return Parameter(name, "scalar", element, numpy_type(element), ())
    kind = "tensor" if isinstance(declared, builtin.TensorType) else "memref"
    shape = tuple(None if n == builtin.DYNAMIC_INDEX else n for n in declared.get_shape())
    return Parameter(name, kind, element, numpy_type(element), shape)


def _definitions(module: Operation) -> dict[str, Operation]:
    names = ((op.get_attr_or_prop("sym_name"), op) for op in inner_ops(module))
    return {name.data: op for name, op in names if isinstance(name, builtin.StringAttr)}


def _link(defined: dict[str, Operation], entry: str, symbols: dict[str, Any]) -> dict[str, Any]:
    """Plan the functions, and allocate the globals, that the entry can reach.

    A `gpu.module` has a table of symbols of its own.
    """
    pending = [(entry, defined[entry])]
    while pending:
        name, user = pending.pop()
        if name in symbols:
            continue
        op = defined.get(name)
        if op is not None and op.name == "memref.global" and _has_storage(op):
            symbols[name] = _global(name, op)
        elif op is not None and op.name in ("func.func", "gpu.func") and op.regions[0].blocks:
            check_sizes(op)
            symbols[name] = Kernel(op) if op.name == "gpu.func" else Plan.of(op.regions[0])
            for module, kernel in (launched(u) for u in op.walk() if u.name == "gpu.launch_func"):
                _link(_definitions(defined[module]), kernel, symbols.setdefault(module, {}))
            pending += [(_symbol(use), use) for use in op.walk() if use.name in _SYMBOL_USES]
        else:
            raise VerifyError(f"'@{name}' is declared, but not defined", location_of(user))
    return symbols


def _symbol(op: Operation) -> str:
    return attribute(op, _SYMBOL_USES[op.name]).root_reference.data


def _has_storage(op: Operation) -> bool:
    """Workgroup memory has no initial value, so declaring it is enough."""
    return "initial_value" in op.properties or space_of(op.properties["type"]) == "workgroup"


def _global(name: str, op: Operation) -> MemRef:
    declared, initial = attribute(op, "type"), attribute(op, "initial_value")
    if (element := scalar_name(declared.element_type)) is None:
        raise unsupported(op, f"plait does not compute with {declared}")
    memref = allocate(declared, declared.get_shape(), numpy_type(element))
    if isinstance(initial, ElementsAttr):
        memref.array[...] = initial.data.array
    memref.storage.flags.writeable = "constant" not in op.properties
    return MemRef(memref.array, memref.storage, f"the global '@{name}'")


@rule("func.constant memref.get_global")
def _lookup(op: Operation, frame: Frame) -> Any:
    return frame.symbols[_symbol(op)]


@rule("func.call")
def _call(op: Operation, frame: Frame, *arguments: Any) -> list[Any]:
    return _call_indirect(op, frame, _lookup(op, frame), *arguments)


@rule("func.call_indirect")
def _call_indirect(op: Operation, frame: Frame, callee: Plan, *arguments: Any) -> list[Any]:
    return callee(replace(frame, values={}, position=None), arguments)


def evaluate(op: Operation, operands: Sequence[float]) -> list[Any] | None:
    """An elementwise op's results on one number for each operand, or None if it fails on them."""
    values = [numbers.constant(n, element_name(value)) for n, value in zip(operands, op.operands)]
    try:
        with np.errstate(all="ignore"):
            results = Plan(op.operands, [op], op.results)(Frame({}), values)
    except CallError:
        return None
    return [np.asarray(result)[()] for result in results]
