"""Says in words what the grammar expected, where the text departs from it."""

from __future__ import annotations

import re

from plait.dialects.extensions import Extensions
from plait.dialects.syntax.table import is_op
from plait.parser.source import Source, shorten
from plait.parser.tables import tables
from plait.support.diagnostics import Diagnostic, nearest, note
from plait.support.errors import ParseError

_WORDS = {
    "$END": "the end of the file",
    "ALIAS": "an alias",
    "ALIAS_DEFINITION": "an alias definition",
    "BLOB": "a hexadecimal string",
    "BODY": "'>'",
    "BOOLEAN": "a boolean",
    "CLOSE_ANGLE": "'>'",
    "EXTREME": "'min' or 'max'",
    "LABEL": "a block label",
    "LAUNCH_NAME": "'module' or 'function'",
    "MNEMONIC": "a dialect's attribute",
    "NAME": "a name",
    "NATURAL": "a number",
    "NUMBER": "a number",
    "NUMBERS": "a number",
    "OPEN_ANGLE": "'<'",
    "RELATION": "a comparison",
    "ROUNDING": "a rounding mode",
    "SIZES": "sizes such as '4x?x'",
    "STRING": "a string",
    "SYMBOL": "a symbol such as @name",
    "TIMES": "an operator",
    "VALUE": "a value such as %name",
    "VISIBILITY": "a visibility",
}
_TYPE = "SCALAR_TYPE SIMPLE_SHAPED TYPE_ALIAS DIALECT_TYPE FIXED_TYPE SHAPED COMPLEX TUPLE LPAR"
_CONSTANT = "DENSE RESOURCE ALIAS NUMBER BOOLEAN STRING"
_ATTRIBUTE = "UNIT ARRAY STRIDED LOC AFFINE_MAP AFFINE_SET MNEMONIC SYMBOL LSQB LBRACE"
_PHRASES = {
    "an attribute": f"{_ATTRIBUTE} {_CONSTANT} {_TYPE}".split(),
    "a constant": _CONSTANT.split(),
    "a type": _TYPE.split(),
    "an operation": ["OPNAME", "RESULTS", "GENERIC_NAME", "LOC"],
}
"""Phrases that stand for several terminals, when the first of them is expected."""

_WORD = re.compile(r'"[^"\n]{0,200}"|[%@#!^]?[\w$.]{1,200}|->|\S')
_OP_NAME = re.compile(r'"([^"]*)"|([A-Za-z_].*)')


def syntax_error(source: Source, offset: int, expected: set[str], known: Extensions) -> ParseError:
    match = _WORD.match(source.text, offset)
    found = match[0] if match and not source.text.startswith("//", offset) else ""
    if "OPNAME" in expected and (named := _OP_NAME.fullmatch(found)):
        name = named[1] or named[2] or ""
        if not is_op(name):
            return source.error(f"unknown op '{name}'", offset, _advice(name, known, not named[2]))
        if named[2]:
            return source.error(f"'{name}' can only be written in generic form", offset)
    if found == '"' and expected & {"STRING", "BLOB", "GENERIC_NAME"}:
        return source.error("the string has no closing quote, or cannot stand here", offset)
    shown = ascii(shorten(found)) if found else "the end of the file"
    return source.error(f"expected {_alternatives(expected)}, found {shown}", offset)


def _advice(name: str, known: Extensions, generic: bool) -> list[Diagnostic]:
    notes = nearest(name, known.op_names())
    notes += [note(problem.message) for problem in known.plugins.problems] if known.plugins else []
    if generic and not known.allow_unregistered:
        notes.append(note("--allow-unregistered-dialect keeps it as it is written"))
    elif known.allow_unregistered and not generic:
        notes.append(note("an unregistered op can only be written in generic form"))
    return notes


def _alternatives(expected: set[str]) -> str:
    terminals, phrases = set(expected), set()
    for phrase, covered in _PHRASES.items():
        if covered[0] in terminals:
            phrases.add(phrase)
            terminals.difference_update(covered)
    for name in terminals:
        phrases.add(_WORDS.get(name) or tables().spellings[name].replace('"', "'"))
    *others, last = sorted(phrases)
    return f"{', '.join(others)} or {last}" if others else last
