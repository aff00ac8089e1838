"""Completes `grammar.lark` from the syntax table, and builds the LALR(1) parser."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token
from lark.lexer import PatternRE, PatternStr, TerminalDef

from plait.dialects.syntax.formats import Element
from plait.dialects.syntax.table import DIALECT_SYNTAX, SYNTAX, full_name, is_op, syntax_of

UNKNOWN_OP = "UNKNOWN_OP"
"""The type of a name that is no op's. No rule takes it."""


def build_parser(reader: object, **options: Any) -> Lark:
    """A parser that calls the reader's methods as it reduces, and builds no tree."""
    text, terminals = _complete_grammar()

    def retype_custom(token: Token) -> Token:
        name = full_name(token.value)
        syntax = syntax_of(name) if is_op(name) else None
        token.type = terminals[id(syntax)] if syntax else UNKNOWN_OP
        return token

    def retype_generic(token: Token) -> Token:
        if not is_op(token[1:-1]):
            token.type = UNKNOWN_OP
        return token

    return Lark(
        text,
        parser="lalr",
        lexer="contextual",
        transformer=reader,
        lexer_callbacks={"OPNAME": retype_custom, "GENERIC_NAME": retype_generic},
        edit_terminals=_bound_keyword,
        g_regex_flags=re.ASCII,
        **options,
    )


@cache
def _complete_grammar() -> tuple[str, dict[int, str]]:
    """The grammar, and the terminal that starts each row of the table, by the row's identity.

    Formats that differ only in what their parts mean are one shape, and share a rule.
    """
    shapes: dict[str, str] = {}
    optionals: dict[str, str] = {}

    def spell(element: Element) -> str:
        if element.role != "optional":
            return element.rule
        return optionals.setdefault(element.rule, f"optional_{len(optionals)}")

    terminals = {}
    for syntax in (*SYNTAX.values(), *DIALECT_SYNTAX.values()):
        if id(syntax) not in terminals:
            body = syntax.shape or " ".join(map(spell, syntax.format))
            terminals[id(syntax)] = shapes.setdefault(body, f"SHAPE_{len(shapes)}")
    lines = [
        files("plait.parser").joinpath("grammar.lark").read_text(encoding="utf-8"),
        f"%declare {' '.join(shapes.values())}",
        "custom: " + " | ".join(f"{terminal} {body}" for body, terminal in shapes.items()),
        *(f"{rule}: {body} | -> absent" for body, rule in optionals.items()),
    ]
    return "\n".join(lines), terminals


def _bound_keyword(terminal: TerminalDef) -> None:
    pattern = terminal.pattern
    if isinstance(pattern, PatternStr) and pattern.value.isidentifier():
        terminal.pattern = PatternRE(rf"{pattern.value}(?![\w$.])", raw=f'"{pattern.value}"')
        terminal.priority = 1
