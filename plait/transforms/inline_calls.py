"""Replaces each call with a copy of the function that it calls."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from plait.dialects.base import clone, location_of, set_name, unsupported
from plait.dialects.builder import Builder
from plait.dialects.func import is_private
from plait.dialects.gpu import is_kernel, name_of
from plait.dialects.sched import is_directive
from plait.dialects.shapes import is_ranked
from plait.dialects.structure import body_of, data, inner_ops, producer, symbol, terminator
from plait.support.diagnostics import nearest, note
from plait.support.errors import VerifyError
from plait.support.names import Names
from plait.transforms.patterns import OpPattern, Replacement, apply_patterns

_REFERENCES = {"func.call": "callee", "func.constant": "value"}
MOST_COPIED = 1_000_000
"""How many ops inlining may copy into one function. Each level of calls can double them."""


def inline_calls(module: Operation, entry: str | None = None) -> None:
    """Inline every call in `entry` and erase the other functions, or else inline in them all
    and erase the private ones that were called. Then, as upstream, calls that cannot be
    inlined stay.

    A tensor or memref whose name is taken in the caller gets a suffix: `conv`, then `conv_1`.
    """
    functions = {data(op, "sym_name"): op for op in inner_ops(module) if op.name == "func.func"}
    if entry is not None and entry not in functions:
        message = f"there is no function @{entry}"
        raise VerifyError(message, location_of(module), nearest(entry, functions))
    if entry is not None and not functions[entry].regions[0].blocks:
        raise VerifyError(f"@{entry} is only declared", location_of(functions[entry]))

    if entry is None:
        spent = set(filter(is_private, called_functions(module)))
        stuck = _beyond_inlining(functions)
        _check_calls(functions, functions.keys() - stuck, stuck)
        for caller in functions.values():
            _inline_into(caller, functions, stuck)
        spent.difference_update(called_functions(module))
        kept = [name for name, function in functions.items() if function not in spent]
    else:
        _check_calls(functions, kept := [entry])
        _inline_into(functions[entry], functions)
    for name in functions.keys() - kept:
        functions[name].detach()
        functions[name].erase()


def inline_in_kernels(holder: Operation) -> None:
    """Inline every call in the kernels of a `gpu.module`, and erase its other functions."""
    functions = {name_of(op): op for op in inner_ops(holder) if op.name.endswith(".func")}
    kernels = [name for name, op in functions.items() if is_kernel(op)]
    _check_calls(functions, kernels)
    for kernel in kernels:
        _inline_into(functions[kernel], functions)
    for name in functions.keys() - kernels:
        functions[name].detach()
        functions[name].erase()


def called_functions(module: Operation) -> list[Operation]:
    names = references_in(module)
    return [
        op for op in inner_ops(module) if op.name == "func.func" and data(op, "sym_name") in names
    ]


def references_in(root: Operation) -> dict[str, Operation]:
    """The functions that are named inside it, each with an op that names it."""
    return {symbol(op, _REFERENCES[op.name]): op for op in root.walk() if op.name in _REFERENCES}


def _check_calls(
    functions: dict[str, Operation], callers: Iterable[str], left: Container[str] = ()
) -> None:
    """Refuse what cannot be inlined, before anything has changed."""
    calls: dict[str, dict[str, Operation]] = {}
    pending = list(callers)
    while pending:
        if (caller := pending.pop()) in calls:
            continue
        found = references_in(functions[caller]).items()
        calls[caller] = {name: call for name, call in found if name not in left}
        for name, call in calls[caller].items():
            if not functions[name].regions[0].blocks:
                raise unsupported(call, f"@{name} is only declared")
            if directive := next(filter(is_directive, inner_ops(functions[name])), None):
                raise VerifyError(
                    f"cannot schedule inside @{name}, which is inlined where it is called",
                    location_of(directive),
                    [note("move the directive to the function that is compiled")],
                )
            pending.append(name)
    try:
        callees_first = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        path = " calls ".join(f"@{name}" for name in cycle)
        raise unsupported(calls[cycle[-2]][cycle[-1]], f"it is recursive ({path})") from None
    if any(calls.values()):
        _check_growth({name: functions[name] for name in callees_first})


def _check_growth(callees_first: dict[str, Operation]) -> None:
    sizes: dict[str, int] = {}
    for name, function in callees_first.items():
        own = copied = 0
        for op in function.walk():
            own += 1
            if op.name in _REFERENCES:
                copied += sizes.get(symbol(op, _REFERENCES[op.name]), 0)
                if copied > MOST_COPIED:
                    raise unsupported(op, f"inlining would copy more than {MOST_COPIED:,} ops")
        sizes[name] = own + copied


def _beyond_inlining(functions: dict[str, Operation]) -> set[str]:
    """The functions that are only declared, or can reach themselves."""
    calls = {name: references_in(function) for name, function in functions.items()}
    stuck = {name for name, function in functions.items() if not function.regions[0].blocks}
    while True:
        try:
            TopologicalSorter({n: calls[n].keys() - stuck for n in calls.keys() - stuck}).prepare()
        except CycleError as error:
            stuck.update(error.args[1])
        else:
            return stuck


def _named_buffers(op: Operation) -> Iterator[tuple[SSAValue, str]]:
    results = (result for inner in op.walk() for result in inner.results)
    return ((value, value.name_hint) for value in results if value.name_hint and is_ranked(value))


def _inline_into(
    caller: Operation, functions: dict[str, Operation], left: Container[str] | None = None
) -> None:
    """With `left`, the calls of those functions stay, and so do those of an unknown one."""
    if not caller.regions[0].blocks:
        return
    names = Names(name for _, name in _named_buffers(caller))
    names.reserve(argument.name_hint for argument in body_of(caller).args)

    def inline(call: Operation, build: Builder) -> Replacement:
        arguments = list(call.operands)
        direct = call.name == "func.call"
        if (reference := call if direct else producer(arguments.pop(0), "func.constant")) is None:
            if left is not None:
                return None
            raise unsupported(call, "its callee is not known until run time")
        if (callee := symbol(reference, _REFERENCES[reference.name])) in (left or ()):
            return None
        body = body_of(functions[callee])
        values: dict[SSAValue, SSAValue] = dict(zip(body.args, arguments))
        for op in list(body.ops)[:-1]:
            for value, name in _named_buffers(build.insert(clone(op, values))):
                set_name(value, names.claim(name))
        return [values[result] for result in terminator(body).operands]

    def erase_reference(op: Operation, _: Builder) -> Replacement:
        if op.results[0].first_use is None:
            return [None]
        if left is None:
            raise unsupported(op, "a function can only be called, not used as a value")
        return None

    apply_patterns(caller, [OpPattern({"func.call", "func.call_indirect"}, inline)])
    apply_patterns(caller, [OpPattern({"func.constant"}, erase_reference)])


@dataclass(frozen=True)
class InlineCalls(ModulePass):
    """Inline calls, and erase the private functions that are no longer called."""

    name = "inline"
    entry: str | None = None
    """Keep only this function, and refuse a call that cannot be inlined."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        inline_calls(op, self.entry)
