"""The C function of an object file: its name, its parameters, and the header that declares it.

Whatever comes from the program is reduced to an identifier, so that no name can end a comment or
add a declaration.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from plait.support.arguments import Parameter
from plait.support.errors import PlaitError
from plait.support.names import Names

NO_MEMORY, BAD_SIZE = -1, -2
"""Statuses. A positive one is a failed run-time check."""

_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl complex concept const const_cast consteval
    constexpr constinit continue decltype default delete do double dynamic_cast else enum errno
    explicit export extern false float for friend goto if inline int linux long main mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public
    register reinterpret_cast requires restrict return short signed sizeof static static_assert
    static_cast stderr stdin stdout struct switch template this thread_local throw true try
    typedef typeid typename typeof union unix unsigned using virtual void volatile wchar_t while
    xor xor_eq
""".split()
"""C's and C++'s keywords, and the lower-case macros that a program is likely to have."""

_FLOATS = {"f32": "float", "f64": "double", "f16": "uint16_t", "bf16": "uint16_t"}


def identifier(text: str) -> str:
    """The nearest name that is free for a program's use."""
    name = re.sub(r"[\W_]+", "_", text, flags=re.ASCII).strip("_")
    is_free = name[:1].isalpha() and name not in _RESERVED and not name.endswith("_t")
    return name if is_free else f"plait_{name}_"


def require_identifier(name: str) -> None:
    is_word = isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
    if not is_word or name in _RESERVED:
        raise PlaitError(f"{name!r} cannot be the name of a C function")


@dataclass(frozen=True)
class CFunction:
    name: str
    parameters: Sequence[Parameter]
    results: Sequence[Parameter]
    written: Collection[int]

    def header(self) -> str:
        rows = self._declarations()
        width = max((len(declaration) for declaration, _ in rows), default=0) + 1
        lines = [
            f"    {declaration + ',' * (n + 1 < len(rows)):{width}} /* {remark} */"
            for n, (declaration, remark) in enumerate(rows)
        ]
        listed = "\n".join(["", *lines, ""]) if rows else "void"
        return _HEADER.format(name=self.name, parameters=listed)

    def _declarations(self) -> list[tuple[str, str]]:
        names, rows = Names([self.name]), list[tuple[str, str]]()
        for position, each in enumerate([*self.parameters, *self.results]):
            is_result, kind = position >= len(self.parameters), _c_type(each)
            name = names.claim(identifier(each.name.lower()))
            axes = [axis for axis, size in enumerate(each.shape) if size is None]
            if is_result and axes:
                rows.append((f"{kind} **{name}", f"out: {each.type}, for the caller to free()"))
            elif is_result or position in self.written:
                rows.append(
                    (f"{kind} *{name}", f"{'out' if is_result else 'in, out'}: {each.type}")
                )
            elif each.kind == "scalar":
                rows.append((f"{kind} {name}", each.type))
            else:
                rows.append((f"const {kind} *{name}", each.type))
            for axis in axes:
                size = names.claim(f"{name}_size{axis}")
                rows.append((f"int64_t {'*' * is_result}{size}", f"its size {axis}"))
        return rows


def _c_type(parameter: Parameter) -> str:
    if parameter.element in _FLOATS:
        return _FLOATS[parameter.element]
    return f"{'u' * (parameter.dtype.kind != 'i')}int{8 * parameter.dtype.itemsize}_t"


_HEADER = """/* Made by plait. Link the object file with -lm -lpthread. */
#ifndef PLAIT_{name}_H
#define PLAIT_{name}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Returns 0, or else the status of a failure. Arrays are dense and row-major, and one that is
   written may overlap no other. Any number of threads may call it at once. */
int {name}({parameters});

/* What a status means. */
const char *{name}_message(int status);

#ifdef __cplusplus
}}
#endif

#endif
"""
