"""The attributes that plait adds to xDSL's builtin ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn, TypeVar

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import BuiltinAttribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from plait.support.diagnostics import Location, note
from plait.support.errors import VerifyError
from plait.support.fixed_point import Format
from plait.support.origins import Origin

T = TypeVar("T")
ELIDED = "__elided__"


class _ReadByLark(Data[T]):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> NoReturn:
        parser.raise_error(f"{cls.name} is read by plait.parse")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class PositionAttr(_ReadByLark[Location]):
    """An op's place in the text that it was read from, with that line for diagnostics."""

    name = "plait.position"


@irdl_attr_definition
class OriginAttr(_ReadByLark[Origin]):
    """`loc(…)`, where it is an attribute's value."""

    name = "plait.origin"


@irdl_attr_definition
class OpaqueType(_ReadByLark[str], TypeAttribute, BuiltinAttribute):
    """A type of a dialect that is not registered, as its text."""

    name = "plait.opaque"

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(self.data)


@irdl_attr_definition
class KeywordAttr(_ReadByLark[tuple[str, str]], BuiltinAttribute):
    """A dialect's attribute as (mnemonic, body): `#arith.fastmath<nnan,ninf>` is
    `("arith.fastmath", "nnan,ninf")`."""

    name = "plait.keyword"

    def print_builtin(self, printer: Printer) -> None:
        """Messages show types by xDSL's printer, and a memref's type may hold one of these."""
        mnemonic, body = self.data
        bare = not body and "." in mnemonic
        printer.print_string(f"#{mnemonic}" if bare else f"#{mnemonic}<{body}>")


@irdl_attr_definition
class FixedType(_ReadByLark[Format], TypeAttribute):
    """`!fixed.signed<48, 14>`. With no fraction, the type is the builtin `si48` instead."""

    name = "fixed.type"

    @property
    def bitwidth(self) -> int:
        return self.data.width

    def __str__(self) -> str:
        return str(self.data)


@irdl_attr_definition
class AsyncTokenType(ParametrizedAttribute, TypeAttribute):
    name = "gpu.async.token"


TOKEN = AsyncTokenType()


@dataclass(frozen=True, eq=False)
class Elements:
    """Constant data. It belongs to the attribute, so modules share no table of resources."""

    type: ShapedType
    array: np.ndarray
    """Read-only, in the type's shape. A splat is a broadcast view of one element."""
    resource: str | None = None
    """The key, if it is written as `dense_resource<key>`."""

    def __str__(self) -> str:
        return f"{self.resource or '...'} : {self.type}"


class Elided(Elements):
    """A constant that was printed without its data. Whatever asks for that gets an error."""

    def __init__(self, type: ShapedType, location: Location) -> None:
        vars(self).update(type=type, resource=ELIDED, _location=location)

    def __getattr__(self, name: str) -> NoReturn:
        if name != "array":
            raise AttributeError(name)
        advice = note("print the program again without --mlir-elide-elementsattrs-if-larger")
        raise VerifyError("this constant's data was elided", self._location, [advice])


@irdl_attr_definition
class ElementsAttr(_ReadByLark[Elements]):
    """`dense<…>` or `dense_resource<…>`."""

    name = "plait.elements"
