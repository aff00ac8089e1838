"""Reads a plugin's ops, types and attributes with their own `parse` methods, which take xDSL's
parser. Regions, locations, aliases and the built-in dialects' attributes come back to plait's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError as XdslParseError
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.mlir_lexer import MLIRTokenKind

from plait.dialects.adoption import xdsl_dense
from plait.dialects.attributes import ElementsAttr, OriginAttr, PositionAttr
from plait.parser.automaton import closing_brace
from plait.parser.source import Misread
from plait.parser.tokens import Token
from plait.support.errors import PlaitError

if TYPE_CHECKING:
    from plait.parser.automaton import Automaton
    from plait.parser.draft import Draft

_BRACKETS = re.compile(r'->|>=|"0x[^"]*+"|"(?:[^"\\\n]++|\\.)*+"|([(<])|([)>])')


class ForeignParser(Parser):
    """There is one for each op, type or attribute that plait's own parser hands over."""

    def __init__(self, automaton: Automaton, name: Token, draft: Draft | None = None) -> None:
        super().__init__(automaton.extensions, "", automaton.source.filename)
        self._automaton, self._name, self._draft = automaton, name, cast("Draft", draft)
        self._text = automaton.source.text
        self.lexer.input = type(self.lexer.input)(self._text, automaton.source.filename)

    def read_attribute(self) -> Attribute:
        with self._reading():
            return self.parse_attribute()

    def read_op(self) -> tuple[Operation, int]:
        """The op, and the offset of what follows it."""
        draft = self._draft
        kind = cast(type[Operation], self._automaton.extensions.op(draft.name))
        with self._reading():
            if self._consume_token().kind == MLIRTokenKind.STRING_LIT:
                op = self._parse_generic_operation(kind)
            elif cast(Any, kind.parse).__func__ is cast(Any, Operation.parse).__func__:
                raise draft.error("can only be written in generic form")
            else:
                op = kind.parse(self)
                op.location = self.parse_optional_location() or op.location
            written = cast(Attribute, op.location)
        origin = written.data if isinstance(written, OriginAttr) else None
        op.location = cast(Any, PositionAttr(self._automaton.source.location(self._name, origin)))
        return op, self.pos

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._automaton.depth += 1
        try:
            self._resume_from(self._name.start_pos)
            yield
        except XdslParseError as error:
            raise Misread(error.msg, Token("", "", error.span.start)) from None
        except (Misread, PlaitError):
            raise
        except VerifyException as error:
            raise Misread(f"'{self._name}' does not verify: {error.args[0]}", self._name) from None
        except Exception as error:
            message = f"cannot read '{self._name}': {type(error).__name__}: {error}"
            raise Misread(message, self._name) from error
        finally:
            self._automaton.depth -= 1

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        name = operand.span.text + (f"#{operand.index}" if operand.index else "")
        return self._draft.scope.use(Token("VALUE", name, operand.span.start), type)

    def _parse_optional_operand_without_type(self) -> SSAValue | None:
        operand = self.parse_optional_unresolved_operand()
        return operand and self.resolve_operand(operand, None)

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        if self._current_token.kind != MLIRTokenKind.L_BRACE:
            return None
        start = self.pos
        stop = min(closing_brace(self._text, start + 1, len(self._text)) + 1, len(self._text))
        written = self._automaton.read("region", start, stop)
        if arguments is None:
            self._draft.add_generic_region(written)
        else:
            named = [(Token("VALUE", a.name.text, a.name.start), a.type) for a in arguments]
            self._draft.add_region(written, named)
        self._resume_from(stop)
        return self._draft.regions.pop()

    def parse_optional_location(self) -> Any:
        if self._current_token.text != "loc":
            return None
        start = self.pos
        return self._hand_back(start, self._closing(start))

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        if self._automaton.extensions.dialect(attr_or_dialect_name.partition(".")[0]):
            return super()._parse_extended_type_or_attribute(attr_or_dialect_name, is_type)
        start = self._text.rfind("#!"[is_type] + attr_or_dialect_name, 0, self.pos)
        stop = start + 1 + len(attr_or_dialect_name)
        has_body = self._text.startswith("<", stop)
        return self._hand_back(start, self._closing(stop) if has_body else stop)

    def _parse_optional_builtin_parametrized_attr(self) -> Attribute | None:
        if self._current_token.text not in ("dense", "dense_resource"):
            return super()._parse_optional_builtin_parametrized_attr()
        start = self.pos
        self._resume_from(self._closing(start))
        self.parse_punctuation(":")
        self.parse_type()
        return self._hand_back(start, self.pos)

    def _closing(self, start: int) -> int:
        """The offset after the first bracket from `start` on has closed."""
        depth = 0
        for match in _BRACKETS.finditer(self._text, start):
            if match.lastindex and (depth := depth + (1 if match[1] else -1)) <= 0:
                return match.end()
        return len(self._text)

    def _hand_back(self, start: int, stop: int) -> Attribute:
        attribute: Attribute = self._automaton.read("lone_attribute", start, stop)
        self._resume_from(stop)
        inline = isinstance(attribute, ElementsAttr) and attribute.data.resource is None
        return xdsl_dense(cast(ElementsAttr, attribute).data) if inline else attribute
