"""A pass's options are its dataclass's fields. This reads them from text, and describes them.

tile-loops{sizes=4,4 stages={a, b}}     auto-schedule{target=cuda:sm_90 remarks}
"""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import MISSING, Field, fields
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass

from plait.support.diagnostics import nearest, note
from plait.support.errors import PlaitError

_QUOTED = r""""[^"]*"|'[^']*'"""
_OPTION = re.compile(rf"([^\s=]*)(?:=((?:{_QUOTED}|\{{[^}}]*\}}|\S)*))?")
_ITEM = re.compile(rf"(?:{_QUOTED}|[^,\s])+")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Option(NamedTuple):
    name: str
    kind: str
    default: str | None
    """None if it must be given."""
    meaning: str


def configured(kind: type[ModulePass], text: str) -> ModulePass:
    known, types = _fields(kind), get_type_hints(kind)
    given: dict[str, object] = {}
    for match in (match for match in _OPTION.finditer(text) if match[0]):
        if (field := known.get(name := match[1].replace("_", "-"))) is None:
            listed = note(f"its options are {', '.join(known)}" if known else "it has no options")
            message = f"the pass '{kind.name}' has no option '{match[1]}'"
            raise PlaitError(message, notes=[*nearest(name, known), listed])
        try:
            given[field.name] = _value(types[field.name], match[2])
        except ValueError:
            wanted, found = _kind(types[field.name]), f", and not '{match[2]}'" * bool(match[2])
            raise PlaitError(
                f"the option '{name}' of '{kind.name}' takes {wanted}{found}"
            ) from None
    for name, field in known.items():
        if field.name not in given and _default(field) is MISSING:
            if NoneType not in get_args(types[field.name]):
                raise PlaitError(f"the pass '{kind.name}' needs the option '{name}'")
            given[field.name] = None
    try:
        return kind(**given)
    except ValueError as error:
        raise PlaitError(f"wrong options for '{kind.name}': {error}") from None


def _fields(kind: type[ModulePass]) -> dict[str, Field[Any]]:
    return {field.name.replace("_", "-"): field for field in fields(kind) if field.init}


def _default(field: Field[Any]) -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _value(type: Any, text: str | None) -> object:
    origin, parts = get_origin(type), get_args(type)
    if origin in (Union, UnionType):
        for part in parts:
            with suppress(ValueError):
                return _value(part, text)
    elif type is bool:
        if (truth := _TRUTHS.get((text or "true").lower())) is not None:
            return truth
    elif text is not None and origin is tuple:
        return tuple(_value(parts[0], item) for item in _ITEM.findall(text.strip("{}")))
    elif text is not None:
        plain = text[1:-1] if re.fullmatch(_QUOTED, text) else text
        if type in (int, float, str):
            return type(plain)
        if origin is Literal and plain in parts:
            return plain
    raise ValueError


def _kind(type: Any) -> str:
    origin, parts = get_origin(type), get_args(type)
    if origin in (Union, UnionType):
        return " or ".join(_kind(part) for part in parts if part is not NoneType)
    if origin is tuple:
        return f"a list of {_kind(parts[0]).split()[-1]}s"
    if origin is Literal:
        return " or ".join(map(str, parts))
    return {bool: "true or false", int: "an integer", float: "a number"}.get(type, "a string")


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def summary(kind: type[ModulePass]) -> str:
    """The first line of a pass's docstring, or of its module's where it has none."""
    # A dataclass that has no docstring is given its signature as one.
    is_own = kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(")
    documented = kind if is_own else inspect.getmodule(kind)
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def options_of(kind: type[ModulePass]) -> list[Option]:
    types, meanings = get_type_hints(kind), dict(_field_docstrings(kind))
    defaults = {name: _default(field) for name, field in _fields(kind).items()}
    return [
        Option(
            name,
            _kind(types[field.name]),
            None if defaults[name] is MISSING else _text(defaults[name]),
            meanings.get(field.name, ""),
        )
        for name, field in _fields(kind).items()
    ]


def _field_docstrings(kind: type) -> Iterator[tuple[str, str]]:
    for base in reversed(kind.__mro__):
        with suppress(OSError, TypeError):
            definition: Any = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        yield name, " ".join(text.split())
