"""Runs the parser's steps: text to written ops, those to a module, and the verifier."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from os import PathLike
from pathlib import Path

from plait.dialects.extensions import Extensions
from plait.dialects.module import Module
from plait.dialects.verify import verify as verify_module
from plait.parser.abridging import abridged
from plait.parser.automaton import Automaton
from plait.parser.builder import OpBuilder
from plait.parser.source import Misread, Source
from plait.support.diagnostics import Location, note
from plait.support.errors import ParseError, PlaitError
from plait.support.text import Text

_BYTECODE = re.compile(r"ML[^\x00-\x7f]R")


def parse(
    text: str,
    filename: str = "<string>",
    *,
    verify: bool = True,
    extensions: Extensions | None = None,
) -> Module:
    """Raises `ParseError` or `VerifyError`, with a position in this text. Without `extensions`,
    it knows the built-in dialects and those of the installed plugins."""
    if _BYTECODE.match(text):
        raise _bytecode_error(filename)
    source = Source(text.removeprefix("\N{BYTE ORDER MARK}"), filename)
    module = _read(source, extensions)
    if verify:
        verify_module(module)
    return module


def parse_text(text: Text, *, verify: bool = True, extensions: Extensions | None = None) -> Module:
    """`parse` for text that is not decoded yet."""
    short, digits = abridged(text.data)
    source, module = Source(short, text.filename, digits), None
    if digits:
        # An error is reported from the whole text.
        with suppress(PlaitError):
            module = _read(source, extensions)
    if module is None or source.unread:
        whole = text.decoded() if digits else short
        return parse(whole, text.filename, verify=verify, extensions=extensions)
    if verify:
        verify_module(module)
    return module


def _read(source: Source, extensions: Extensions | None) -> Module:
    try:
        return OpBuilder(Automaton(source, extensions or Extensions())).module()
    except Misread as misread:
        raise source.locate(misread) from None


def parse_file(
    path: str | PathLike[str], *, verify: bool = True, extensions: Extensions | None = None
) -> Module:
    return parse_text(Text.of(Path(path)), verify=verify, extensions=extensions)


def _bytecode_error(filename: str) -> ParseError:
    path = "FILE" if filename.startswith("<") else shlex.quote(filename)
    advice = note(f"mlir-opt {path} --mlir-print-debuginfo -o text.mlir")
    message = "this is MLIR bytecode: convert it to text with mlir-opt"
    return ParseError(message, Location(filename, 1, 1), [advice])
