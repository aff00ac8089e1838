"""Runs the parser's steps: text to written ops, those to a module, and the verifier."""

from __future__ import annotations

import re
from functools import cache
from os import PathLike
from pathlib import Path

from lark import Lark, Token, UnexpectedInput

from plait.dialects.module import Module
from plait.dialects.verify import MAX_NESTING
from plait.dialects.verify import verify as verify_module
from plait.parser.builder import build_module
from plait.parser.expectations import syntax_error
from plait.parser.grammar import build_parser
from plait.parser.reader import Reader, WrittenOp
from plait.parser.source import Misread, Source
from plait.support.diagnostics import Location
from plait.support.errors import ParseError
from plait.support.text import Text

_READER = Reader()
_NESTING = {**dict.fromkeys("([{<", 1), **dict.fromkeys(")]}>", -1)}
_BYTECODE = re.compile(r"ML[^\0-\x7f]R")


def parse(text: str, filename: str = "<string>", *, verify: bool = True) -> Module:
    """Raises `ParseError` or `VerifyError`, with a position in this text."""
    if _BYTECODE.match(text):
        message = "this is MLIR bytecode: convert it to text with mlir-opt"
        raise ParseError(message, Location(filename, 1, 1))
    source = Source(text.removeprefix("\N{BYTE ORDER MARK}"), filename)
    try:
        module = build_module(_read(source), source)
    except Misread as misread:
        raise source.locate(misread) from None
    if verify:
        verify_module(module)
    return module


def parse_file(path: str | PathLike[str], *, verify: bool = True) -> Module:
    text = Text.of(Path(path))
    return parse(text.decoded(), text.filename, verify=verify)


@cache
def _lark() -> Lark:
    return build_parser(_READER)


def _read(source: Source) -> list[WrittenOp]:
    parser = _lark().parse_interactive(source.text)
    state, depth, token = parser.parser_state, 0, None
    _READER.begin(source.text)
    try:
        for token in parser.lexer_thread.lex(state):
            depth += _NESTING.get(token.value, 0) if len(token) == 1 else 0
            if depth > MAX_NESTING:
                raise Misread(
                    f"regions and brackets are nested more than {MAX_NESTING} deep", token
                )
            state.feed_token(token)
        return state.feed_token(Token("$END", "", token.end_pos if token else 0), True)
    except UnexpectedInput as error:
        raise syntax_error(source, error.pos_in_stream or 0, parser.accepts(), _lark()) from None
    finally:
        _READER.begin("")
