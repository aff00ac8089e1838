"""Runs the LALR(1) tables over a text, with a lexer for each state, and calls the reader's methods.

A plugin's op has a syntax of its own, which cannot be read before its operands' types are known.
So its name is one token that covers the rest of the region, and the builder comes back for that.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from plait.dialects.extensions import Extensions
from plait.dialects.syntax.table import full_name, is_op, syntax_of
from plait.dialects.verify import MAX_NESTING
from plait.parser.expectations import syntax_error
from plait.parser.grammar import complete_grammar
from plait.parser.reader import Reader
from plait.parser.source import Misread, Source
from plait.parser.tables import END, PLACEHOLDER, tables
from plait.parser.tokens import Blob, Token
from plait.support.errors import ParseError

FOREIGN = "FOREIGN"
_UNKNOWN = "NO_TERMINAL"
"""The type of what no rule takes: a name that is no op's, or text that is no terminal."""

_SPACE = r"(?:\s++|//[^\r\n]*+)*+"
_BRACES = re.compile(r'"0x[^"]*+"|"(?:[^"\\\n]++|\\.)*+"|//[^\r\n]*+|(\{)|(\})')


class Automaton:
    def __init__(self, source: Source, extensions: Extensions) -> None:
        self.source, self.extensions = source, extensions
        self.reader = reader = Reader(source.text, extensions, self)
        self.depth = 0
        """How many regions are around what is being read."""
        self._rules = [
            (size, symbol, getattr(reader, method, None), plan, collapses)
            for size, symbol, method, plan, collapses in tables().rules
        ]
        self._op_types: dict[str, str] = {}

    def read(self, start: str, position: int, stop: int) -> Any:
        """What the reader makes of the text between two offsets."""
        table, text, rules = tables(), self.source.text, self._rules
        actions, lexer_of, kept, nesting = table.actions, table.lexer_of, table.kept, table.nesting
        state, last = table.starts[start]
        states, values, depth, matchers = [state], list[Any](), 0, _matchers()
        while True:
            lexer = lexer_of[state]
            match: Any = (matchers[lexer] or _compile(lexer))(text, position, stop)
            kind, token, position = match.lastgroup, None, match.end()
            if kind == "BLOB":
                if not (position := text.find('"', position, stop) + 1):
                    raise self._error(states, match.start(kind))
                token = self.source.blob(match.start(kind), position)
            elif kind in kept:
                word = match[kind]
                if kind == "OPNAME" or kind == "GENERIC_NAME":
                    kind = self._op_types.get(word) or self._op_type(word, match.start(kind))
                token = str.__new__(Token, word)
                token.type, token.start_pos = kind, position - len(word)
                if kind == FOREIGN:
                    position = closing_brace(text, position, stop) if depth else stop
                    token = Deferred(token, position)
            elif kind == _UNKNOWN and position == stop:
                kind = END
            if kind in nesting and (depth := depth + nesting[kind]) + self.depth > MAX_NESTING:
                message = f"regions and brackets are nested more than {MAX_NESTING} deep"
                raise Misread(message, Token(kind, "", position - 1))

            while (action := actions[state].get(kind)) is not None and action < 0:
                size, symbol, method, plan, collapses = rules[~action]
                if size:
                    parts = values[-size:]
                    del values[-size:], states[-size:]
                else:
                    parts = []
                if plan is not None:
                    written, parts = parts, []
                    for index, spliced in plan:
                        if not spliced:
                            parts.append(None if index == PLACEHOLDER else written[index])
                        elif parts:
                            parts += written[index]
                        else:
                            parts = written[index]
                if collapses and len(parts) == 1:
                    values.append(parts[0])
                else:
                    values.append(method(parts) if method else parts)
                state = actions[states[-1]][symbol]
                states.append(state)
                if state == last and kind == END:
                    return values[0]
            if action is None:
                offset = match.pos if kind == END else match.start(match.lastgroup)
                raise self._error(states, offset)
            states.append(state := action)
            values.append(token)

    def _op_type(self, word: str, offset: int) -> str:
        generic = word[0] == '"'
        name = word[1:-1] if generic else full_name(word)
        if is_op(name):
            syntax = syntax_of(name)
            kind = complete_grammar()[1][id(syntax)] if syntax else _UNKNOWN
            kind = "GENERIC_NAME" if generic else kind
        else:
            with self.source.blaming(offset):
                registered = self.extensions.op(name)
            allowed = generic and self.extensions.allow_unregistered and _is_op_name(name)
            kind = FOREIGN if registered else "GENERIC_NAME" if allowed else _UNKNOWN
        self._op_types[word] = kind
        return kind

    def _error(self, states: list[int], offset: int) -> ParseError:
        table = tables()
        terminals = (name for name in table.actions[states[-1]] if name in table.spellings)
        expected = {name for name in terminals if _accepts(list(states), name)}
        return syntax_error(self.source, offset, expected, self.extensions)


class Deferred:
    """A plugin's op, and all that follows it up to an offset."""

    def __init__(self, name: Token, stop: int) -> None:
        self.name, self.stop = name, stop


def closing_brace(text: str, position: int, stop: int) -> int:
    """The offset of the first `}` that closes nothing after `position`, or else `stop`."""
    depth = 0
    for match in _BRACES.finditer(text, position, stop):
        if match.lastindex and (depth := depth + (1 if match[1] else -1)) < 0:
            return match.start()
    return stop


def _is_op_name(name: str) -> bool:
    return bool(name) and name.isascii() and name.isprintable() and "\\" not in name


def _accepts(states: list[int], terminal: str) -> bool:
    """LALR(1) may reduce on a terminal that it then refuses."""
    table = tables()
    lasts = {last for _, last in table.starts.values()}
    while (action := table.actions[states[-1]].get(terminal)) is not None and action < 0:
        size, symbol, *_ = table.rules[~action]
        del states[len(states) - size :]
        states.append(table.actions[states[-1]][symbol])
        if states[-1] in lasts:
            return terminal == END
    return action is not None


@cache
def _matchers() -> list[Callable[..., Any] | None]:
    return [None] * len(tables().lexers)


def _compile(lexer: int) -> Callable[..., Any]:
    """A short file needs few of the lexers, and compiling them all takes a second."""
    table = tables()
    # `str.find` reaches a blob's end many times sooner than a pattern does.
    patterns = {**table.patterns, "BLOB": Blob.OPENING}
    groups = [f"(?P<{name}>{patterns[name]})" for name in table.lexers[lexer]]
    pattern = f"{_SPACE}(?:{'|'.join([*groups, f'(?P<{_UNKNOWN}>)'])})"
    _matchers()[lexer] = match = re.compile(pattern, re.ASCII).match
    return match
